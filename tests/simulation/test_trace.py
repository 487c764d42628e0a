"""Traces as people and spreadsheets save them."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from queen.supervisor.simulation.trace import Job, TraceError, parse_trace, read_trace
from tests.support.case import Case

JOBS = [Job(0.5, "high", 2), Job(1.25, "default", 0.1)]
QUEUES = ("high", "default")


class TraceTests(Case):
    def read(self, content):
        path = self.folder() / "trace.csv"
        path.write_bytes(content)
        return read_trace(path, QUEUES)

    def test_each_way_of_saving_gives_the_same_jobs(self):
        for content in (
            b"arrival,queue,runtime\n0.5,high,2\n1.25,default,0.1",
            b'\xef\xbb\xbf"Queue", Runtime, Arrival,note\r\ndefault, .1, 1.25,x\r\n,,,\r\n"high",2,5e-1,\r\n',
            b"Jobs in March\n\narrival;queue;runtime\n0,5;high;2\n1,25;default;0,1\n",
            b"arrival\tqueue\truntime\r0.5\thigh \t2\r1.25\tdefault\t0.1\r",
        ):
            self.assertEqual(self.read(content), JOBS)

    def test_dates_and_unix_times_count_from_the_earliest(self):
        for late, early in (
            ("1790000001.25", "1790000000.5"),
            ("1790000001250", "1790000000500"),
            ("1790000001250000", "1790000000500000"),
            ("2027-02-01T00:00:00.25Z", "2027-02-01T00:59:59.5+01:00"),
            ("2027-02-01 00:00:00.25", "2027-01-31 23:59:59.500"),
            ("2027-02-01 00:00:00.25 UTC", "2027-01-31 23:59:59.5+00"),
        ):
            jobs = parse_trace(f"arrival,queue,runtime\n{late},default,0.1\n{early},high,2", QUEUES)
            self.assertEqual(jobs, [Job(0, "high", 2), Job(0.75, "default", 0.1)])

    def test_times_that_cannot_be_compared_are_refused(self):
        for second, words in (("2027-02-01T00:00", "no zone"), ("1970-01-01T00:00Z", "more than a year")):
            text = f"arrival,queue,runtime\n2027-02-01T00:00Z,high,1\n{second},high,1"
            self.assertRegex(
                str(self.assertRaises(TraceError, parse_trace, text, QUEUES)), f"line 3: .*{words}"
            )

    def test_a_spreadsheets_days_are_not_taken_for_seconds(self):
        text = "arrival,queue,runtime\n46389.5869,high,1\n46389.5878,high,1"
        self.assertIn("spreadsheet's days", str(self.assertRaises(TraceError, parse_trace, text, QUEUES)))

    def test_a_bad_row_is_refused_with_its_line(self):
        for row, words in {
            b"1,high": "it has 2 cells",
            b"1,5,high,2": "it has 4 cells",
            b"1,low,2": "no pool serves the queue 'low'",
            b"soon,high,2": "arrival 'soon' is not a number",
            b"1,high,-2": "runtime -2 is not between",
            b"nan,high,2": "arrival nan is not between",
            b"1790000000,high,2": "is a Unix time, and the first was seconds from the start",
            b"20270131140509,high,2": "nor a Unix time",
            b"1.79E+09,high,2": "has lost its last digits",
            b"2027-01-31,high,2": "nor a time such as",
            b"01/02/2027 14:05,high,2": "nor a time such as",
        }.items():
            error = self.assertRaises(TraceError, self.read, b"arrival,queue,runtime\n\n0,high,1\n" + row)
            self.assertRegex(str(error), f"trace.csv: line 4: .*{words}")

    def test_a_point_that_may_mark_thousands_is_refused(self):
        self.assertEqual(self.read(b"arrival;queue;runtime\n1.200;high;2\n"), [Job(1.2, "high", 2)])
        error = self.assertRaises(TraceError, self.read, b"arrival;queue;runtime\n1.200;high;2,5\n")
        self.assertIn("line 2: arrival '1.200'", str(error))

    def test_a_file_with_no_header_or_no_jobs_is_refused(self):
        self.assertIn("no header", str(self.assertRaises(TraceError, self.read, b"0,high,1\n")))
        self.assertIn("no jobs", str(self.assertRaises(TraceError, self.read, b"arrival,queue,runtime\n")))

    @given(st.lists(st.sampled_from(["1", "-", ".", "e9", ",", ",high,", '"', "\n", "\r", "\0", " "])))
    def test_any_text_is_refused_or_gives_ordered_jobs(self, pieces):
        with contextlib.suppress(TraceError):
            jobs = parse_trace("arrival,queue,runtime\n" + "".join(pieces), QUEUES)
            self.assertEqual(jobs, sorted(jobs, key=lambda job: job.arrival))
            self.assertTrue(all(job.arrival >= 0 <= job.runtime for job in jobs))
