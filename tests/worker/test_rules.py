import math

from queen.supervisor.worker import rules
from tests.support.case import Case


class PaceTests(Case):
    def test_polls_lengthen_with_idleness_up_to_a_second(self):
        waits = [rules.polls(("q",), idle_for, 0.001)[0][1] for idle_for in (None, 6, 15, 30, 3600)]
        self.assertEqual(waits, [0, 0.2, 0.5, 1, 1])

    def test_a_broker_that_is_not_known_to_be_quick_gets_more_time_to_grant_a_lease(self):
        waits = [rules.polls(("q",), 0, grant)[0][1] for grant in (None, 0.1, 0.25, math.inf)]
        self.assertEqual(waits, [0.7, 0.7, 0, 0])

    def test_a_pops_deadline_holds_the_wait_and_the_brokers_reserve(self):
        for wait in (0.2, 0.4, 0.7, 1):
            deadline = rules.pop_deadline(wait)
            self.assertAlmostEqual(deadline - min(0.25, deadline / 4) - 0.05, wait)

    def test_an_empty_urgent_queue_does_not_slow_a_busy_one(self):
        self.assertEqual(rules.polls(("high", "low"), None, None), [("high", 0), ("low", 0)])
        self.assertEqual(rules.polls(("high", "low"), 3600, None), [("high", 0.4), ("low", 0)])

    def test_the_default_backoff_grows_to_a_limit_and_a_list_repeats_its_last_delay(self):
        self.assertEqual([rules.backoff(None, n, 0) for n in (1, 2, 3, 10**6)], [4, 8, 16, 300])
        self.assertEqual(rules.backoff(None, 2, 1), 10)
        self.assertEqual([rules.backoff((1, 30), n, 1) for n in (1, 2, 3)], [1, 30, 30])

    def test_retries_slow_down_and_honour_retry_after(self):
        self.assertEqual([rules.retry_pause(n, None, 1) for n in (1, 2, 7, 10**6)], [0.05, 0.1, 2, 2])
        self.assertEqual([rules.retry_pause(1, asked, 0) for asked in (5, 3600)], [5, 30])

    def test_lifetimes_are_staggered(self):
        self.assertEqual([rules.lifetime(100, 0), round(rules.lifetime(100, 1))], [100, 110])
        self.assertEqual(rules.lifetime(0, 0.5), math.inf)
