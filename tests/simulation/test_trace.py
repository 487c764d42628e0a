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

    def test_a_bad_row_is_refused_with_its_line(self):
        for row, words in {
            b"1,high": "it has 2 cells",
            b"1,5,high,2": "it has 4 cells",
            b"1,low,2": "no pool serves the queue 'low'",
            b"soon,high,2": "arrival 'soon' is not a number",
            b"1,high,-2": "runtime -2 is not between",
            b"nan,high,2": "arrival nan is not between",
            b"1790000000,high,2": "count from the start",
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
