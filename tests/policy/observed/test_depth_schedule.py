"""How often a depth is read when the broker is slow."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.observed.depth_schedule import DepthSchedule
from queen.supervisor.policy.timing import TICK

QUEUE = QueueId("jobs", "orders", "queen", "shop")
TICKS = 400


def reads_of_a_busy_queue(latency):
    schedule, began = DepthSchedule(), []
    for now in (tick * TICK for tick in range(TICKS)):
        if began and now - began[-1] >= latency:
            schedule.record_answer(QUEUE)
        if schedule.regular([QUEUE], 3, now) or schedule.early([QUEUE], 3, now):
            began.append(now)
    return len(began)


class PaceTests(SynchronousTestCase):
    def test_answers_within_a_tick_put_off_nothing(self):
        self.assertEqual(reads_of_a_busy_queue(0.25), TICKS)

    def test_slow_reads_hold_a_place_for_about_a_third_of_the_time_at_most(self):
        for latency in (0.3, 0.6, 1, 2, 3):
            self.assertLess(reads_of_a_busy_queue(latency) * latency / (TICKS * TICK), 0.35, latency)

    def test_a_push_to_a_quiet_queue_is_read_at_once_however_slow_the_last_poll(self):
        schedule = DepthSchedule()
        for now in (0, 1):
            schedule.regular([QUEUE], 3, now)
        schedule.record_answer(QUEUE)
        self.assertEqual(schedule.early([QUEUE], 3, 1.1), [])
        schedule.record_push(QUEUE)
        self.assertEqual(schedule.early([QUEUE], 3, 1.1), [QUEUE])

    def test_the_slowest_broker_is_still_read(self):
        self.assertEqual(reads_of_a_busy_queue(30), 3)
