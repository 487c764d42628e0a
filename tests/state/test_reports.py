"""A worker's report, as the policy gets it."""

import json

from hypothesis import given
from hypothesis import strategies as st

from queen.supervisor.policy.observations import Details, Report
from queen.supervisor.state.reports import Reports, parse_report
from queen.supervisor.state.worker_files import WorkerFiles
from tests.policy.rig import configured, waiting
from tests.state.case import StateCase
from tests.support.values import damaged

WORDS = st.sampled_from([b"busy", b"idle", b"1", b"-1", b"2.5", b"nan", b"1e999", b"\xff", b"\n"])
DETAILS = {"v": 1, "failed": 2, "jobs": [{"name": "a", "try": 2}], "queues": {"q": [1, 2, 0, 0.5]}}


class ReportTests(StateCase):
    def setUp(self):
        super().setUp()
        self.files = WorkerFiles(self.directory, "ab" * 16)
        self.reports = Reports(self.files)

    def error_shown(self, error):
        self.reports.hide_secrets_of(configured(waiting(env={"DB": "pg://app:hunter2hunter2@db/shop"})))
        details = {"v": 1, "failures": [{"error": error}], "kinds": [{"name": "a", "error": error}]}
        self.write(self.files.report_path(1), b"idle 1 1 0\n" + json.dumps(details).encode() + b"\n")
        details = self.reports.read(1).details
        self.assertEqual(details.failures[0].error, details.kinds[0].error)
        return details.kinds[0].error

    def test_a_shorter_line_over_a_longer_one(self):
        self.assertEqual(parse_report(b"busy 8.5 17 15.25 300\n00\n"), Report("busy", 8.5, 17, 15.25, 300))
        self.assertEqual(parse_report(b'idle 1 0 0\n{"v":1,"later":[]}\n"failed":3}\n').details, Details(1))

    @given(st.lists(WORDS, max_size=6).map(b" ".join) | st.binary())
    def test_any_line_is_ignored_or_sane(self, content):
        if report := parse_report(content):
            self.assertTrue(0 <= report.since + report.jobs + report.worked + (report.timeout or 0) < 1e16)

    @given(damaged(DETAILS))
    def test_a_bad_second_line_does_not_cost_the_first(self, details):
        report = parse_report(b"busy 1 2 3\n" + json.dumps(details).encode())
        self.assertEqual(report[:4], ("busy", 1, 2, 3))
        self.assertTrue(report.details is None or 0 <= report.details.failed < 1e15)

    def test_a_torn_write_is_no_report(self):
        self.write(self.files.report_path(1), b"busy 1 0 0\n")
        self.assertEqual(self.reports.read(1), Report("busy", 1))
        self.write(self.files.report_path(1), b"")
        self.assertIsNone(self.reports.read(1))

    def test_an_error_of_several_lines_is_shown_on_one(self):
        self.assertEqual(self.error_shown("refused\n\tIs it running?\n"), "refused Is it running?")

    def test_a_long_error_with_no_spaces_keeps_its_beginning(self):
        self.assertEqual(
            self.error_shown("ValueError: " + "接続" * 400), "ValueError: " + "接続" * 144 + " ..."
        )
        self.assertIn('{"a":1}' * 30, self.error_shown("ValueError: " + '{"a":1}' * 400))

    def test_an_error_loses_the_configuration_s_secrets_even_where_it_was_cut_inside_one(self):
        self.assertEqual(self.error_shown("bad password hunter2hunter2"), "bad password [redacted]")
        self.assertNotIn("hunter", self.error_shown(("x " * 145 + "hunter2hunter2")[:300]))
        self.assertLess(len(self.error_shown("x " * 2500)), 310)
