"""No event that the history should keep can pass it by."""

import re
from typing import get_args

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.causes import cause_of
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.events import Deploy, Kept, refusal_of
from tests.test_architecture import SOURCE


class CauseTests(SynchronousTestCase):
    def test_each_kept_event_has_a_cause(self):
        for event in get_args(Kept):
            self.assertIsNotNone(cause_of(Note("info", event, "", {"cause": "job"})), event)
        self.assertIsNone(cause_of(Note("info", "exit", "", {"cause": "planned"})))

    def test_every_sort_of_deploy_is_kept_whether_accepted_or_refused(self):
        for deploy in get_args(Deploy):
            self.assertEqual(cause_of(Note("info", deploy, "")).kind, "deploy")
            self.assertEqual(cause_of(Note("error", refusal_of(deploy), "")).code, "deploy_refused")

    def test_none_is_written_straight_to_the_log_where_the_recorder_would_miss_it(self):
        logged = {
            name for path in SOURCE.rglob("*.py") for name in re.findall(r'event="(\w+)"', path.read_text())
        }
        self.assertIn("config_warning", logged)
        self.assertEqual(logged & set(get_args(Kept)), set())
