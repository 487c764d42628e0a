import math

from queen.supervisor.worker import rules
from tests.support.case import Case


class VerdictTests(Case):
    def test_after_a_failure(self):
        for attempt, tries, status in [
            (2, 3, "retry"),
            (3, 3, "dlq"),
            (1000, 0, "retry"),
            (None, 0, "retry"),
            (None, 3, "failed"),
            (None, 1, "dlq"),
        ]:
            self.assertEqual(rules.verdict_after_running("oops", attempt, tries), (status, "oops"))

    def test_only_a_job_past_its_tries_is_not_run(self):
        self.assertEqual(rules.verdict_before_running(4, 3).status, "dlq")
        for attempt, tries in [(3, 3), (1000, 0), (None, 1)]:
            self.assertIsNone(rules.verdict_before_running(attempt, tries))


class PaceTests(Case):
    def test_polls_lengthen_with_idleness_up_to_a_second(self):
        waits = [rules.polls(("q",), idle_for)[0][1] for idle_for in (None, 6, 15, 30, 3600)]
        self.assertEqual(waits, [0.2, 0.2, 0.5, 1, 1])

    def test_an_empty_urgent_queue_does_not_slow_a_busy_one(self):
        self.assertEqual(rules.polls(("high", "low"), None), [("high", 0), ("low", 0)])
        self.assertEqual(rules.polls(("high", "low"), 3600), [("high", 0.4), ("low", 0)])

    def test_retries_slow_down_and_honour_retry_after(self):
        self.assertEqual([rules.retry_pause(n, None, 1) for n in (1, 2, 7, 10**6)], [0.05, 0.1, 2, 2])
        self.assertEqual([rules.retry_pause(1, asked, 0) for asked in (5, 3600)], [5, 30])

    def test_lifetimes_are_staggered(self):
        self.assertEqual([rules.lifetime(100, 0), round(rules.lifetime(100, 1))], [100, 110])
        self.assertEqual(rules.lifetime(0, 0.5), math.inf)
