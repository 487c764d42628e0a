"""`control.json`, from both ends."""

import contextlib
import json
import time

from hypothesis import given

from queen.supervisor.state import control_file
from queen.supervisor.state.control_file import Dropped
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.locks import ControlLock
from tests.state.case import StateCase, example
from tests.support.values import damaged

REQUEST = example("control")
NOW = REQUEST["requested_at_epoch"]


def check(request, last_nonce=None, now=NOW):
    return control_file.check(json.dumps(request).encode(), REQUEST["instance_id"], last_nonce, now)


class ControlFileTests(StateCase):
    def test_the_example_is_applied(self):
        self.assertEqual(check(REQUEST), ("pause", REQUEST["nonce"]))

    def test_each_refusal_says_why(self):
        for words, arguments in {
            "expired": (REQUEST, None, NOW + 3601),
            "future": (REQUEST, None, NOW - 6),
            "repeats": (REQUEST, REQUEST["nonce"]),
            "another instance": (REQUEST | {"instance_id": "0" * 32},),
            "command": (REQUEST | {"command": "reload"},),
            "nonce": (REQUEST | {"nonce": "a\n"},),
            "times": (REQUEST | {"expires_at_epoch": NOW - 1},),
        }.items():
            self.assertIn(words, str(self.assertRaises(Dropped, check, *arguments)))

    @given(damaged(REQUEST))
    def test_a_damaged_request_is_dropped_or_still_means_the_same(self, request):
        with contextlib.suppress(Dropped):
            self.assertEqual((check(request)[0], request["instance_id"]), ("pause", REQUEST["instance_id"]))

    def test_what_cannot_be_read_is_removed_all_the_same(self):
        for content, mode in ((b"x" * 16385, 0o600), (b"", 0o600), (REQUEST, 0o644)):
            path = self.write("control.json", content, mode)
            self.assertRaises(Dropped, control_file.take, self.directory)
            self.assertFalse(path.exists())

    def test_the_master_does_not_wait_for_a_sender_s_lock(self):
        self.write("control.json", b"{}")
        with ControlLock(self.directory, 0):
            self.assertIsNone(control_file.take(self.directory))
        self.assertEqual(control_file.take(self.directory), b"{}")

    def test_a_sender_needs_a_live_master_and_no_pending_request(self):
        def refusal(instance=None):
            send = control_file.send
            return str(self.assertRaises(StateError, send, self.directory, "pause", instance, time.time()))

        self.pose_as_upstream()
        self.assertIn("not other", refusal("other"))
        self.write("control.json", REQUEST)
        self.assertIn("still pending", refusal())
        self.lock.close()
        self.assertIn("no live master", refusal())
