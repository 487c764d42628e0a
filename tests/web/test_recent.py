from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.values import ALL
from queen.supervisor.web.recent import Recent

A, B = ("shop", "a"), ("shop", "b")


def lane(queue="a", supervisor="shop", **keys):
    counts = {"depth": 0, "running": 0, "busy": 0, "draining": 0, "desired": 0, "jobs": None}
    rest = {"removed": False, "reporting": True, "oldest_wait_seconds": 0}
    return {"supervisor": supervisor, "queue": queue, **counts, **rest, **keys}


def status(*lanes):
    pools = [{"name": name, "connection": "queen", "consumer_group": "g"} for name in ("shop", "twin")]
    return {"pool_status": list(lanes), "configuration": {"supervisors": pools}}


class RecentTests(SynchronousTestCase):
    def setUp(self):
        self.recent = Recent()

    def series(self, key, *names):
        series = self.recent.series(key, 103)
        return [series[name] for name in names]

    def test_a_queue_and_the_sum_of_all(self):
        first = lane(depth=7, running=3, busy=2, draining=1, desired=4, jobs=10, succeeded=10, failed=0)
        plain, twin = lane("b", depth=1, running=1, jobs=0), lane(supervisor="twin", depth=7)
        self.recent.record(status(first, plain, twin), 100)
        self.recent.record(
            status(first | {"jobs": 19, "succeeded": 15, "failed": 4}, plain | {"jobs": 2}, twin), 102
        )
        self.assertEqual(self.series(A, "age", "depth", "busy", "idle"), [[3, 1], [7, 7], [2, 2], [1, 1]])
        outcomes = "succeeded", "failed", "finished"
        self.assertEqual(self.series(A, *outcomes), [[None, 2.5], [None, 2], [None, None]])
        # Jobs whose outcome is not reported count as neither.
        self.assertEqual(self.series(B, *outcomes), [[None, None], [None, None], [None, 1]])
        self.assertEqual(self.series(ALL, *outcomes), [[None, 2.5], [None, 2], [None, 1]])
        # The twin pool serves the same jobs, so they count once.
        self.assertEqual(self.series(ALL, "depth", "idle"), [[8, 8], [2, 2]])

    def test_one_unknown_depth_leaves_a_gap_in_the_total(self):
        self.recent.record(status(lane(depth=500), lane("b")), 100)
        unread = lane(depth=None, oldest_wait_seconds=None, running=2, reporting=False)
        self.recent.record(status(unread, lane("b")), 101)
        self.assertEqual(self.series(ALL, "depth", "wait"), [[500, None], [0, None]])
        self.assertEqual(self.series(A, "busy", "idle", "running"), [[0, None], [0, None], [None, 2]])

    def test_the_rate_is_of_the_last_ten_seconds_and_survives_a_new_count(self):
        for second in range(31):
            self.recent.record(status(lane(jobs=100 * min(second, 20) + second)), second)
        self.assertEqual(self.recent.rates[A], {"jobs": 1})
        self.recent.record(status(lane(jobs=0)), 31)
        self.assertEqual(self.recent.rates, {A: {}})
        self.recent.record(status(lane(jobs=4)), 32)
        self.assertEqual(self.recent.rates[A], {"jobs": 4})

    def test_five_minutes_are_kept(self):
        for second in range(405):
            self.recent.record(status(lane(desired=second)), second)
        self.assertEqual(self.recent.series(A, 404)["desired"], list(range(104, 405)))
        # Asked about the past, it has no more to give: the rest is gone, not hidden.
        self.assertEqual(len(self.recent.series(A, 0)["age"]), 301)

    def test_there_is_a_point_for_every_second_and_no_more(self):
        for quarter in range(13):
            self.recent.record(status(lane(desired=quarter)), quarter / 4)
        self.assertEqual(self.recent.series(A, 3)["desired"], [0, 4, 8, 12])

    def test_queues_come_and_go(self):
        self.recent.record(status(lane(depth=1)), 0)
        self.recent.record(status(lane(depth=2), lane("b", depth=5)), 1)
        self.recent.record(status(lane("b", depth=6)), 2)
        late = self.recent.series(B, 2)
        self.assertEqual((late["age"], late["depth"]), ([1, 0], [5, 6]))
        self.assertEqual(self.recent.series(A, 2)["age"], [])
        self.assertEqual(self.recent.depths(B, 1), [6])
