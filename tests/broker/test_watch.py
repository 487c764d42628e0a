"""The parked fetch, on a fake clock."""

import contextlib
import json

from hypothesis import given
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker.client import BrokerError, Rejected
from queen.supervisor.broker.http import Answer, TooLarge, Unanswered
from queen.supervisor.broker.room import Room
from queen.supervisor.broker.watch import MOST_ENTRIES, PAST_THE_END, Watch, fair_selection, parse_fetch
from queen.supervisor.config.model import Connection
from tests.support.values import damaged


class WatchTests(SynchronousTestCase):
    """The test case stands in for the broker."""

    connection = Connection(urls=("http://queen.test",))

    def setUp(self):
        self.reactor, self.asked, self.woken = Clock(), [], []
        callbacks = self.woken.extend, lambda: self.woken.append("somewhere")
        self.awaited = set()
        self.watch = Watch(self, "queen", Room(lambda: 0), *callbacks, lambda: self.awaited)
        self.addCleanup(self.watch.stop)
        self.watch.follow("orders", ["a", "b"])
        self.wait(0.1)

    def ask(self, request):
        self.asked.append((request, Deferred()))
        return self.asked[-1][1]

    def wait(self, seconds):
        self.reactor.pump([0.05] * round(seconds / 0.05))

    def offsets(self):
        return [entry["offset"] for entry in json.loads(self.asked[-1][0].body)["entries"]]

    def answer(self, *marks, error=None):
        request, waiting = self.asked[-1]
        body = {"entries": [{"highWatermark": mark, "error": error} for mark in marks]}
        waiting.callback(request.parse(Answer(200, json.dumps(body).encode())))
        self.wait(0.1)

    def armed(self):
        self.assertEqual(self.offsets(), [PAST_THE_END] * 2)
        self.answer(4, 0, error="OFFSET_OUT_OF_RANGE")
        self.woken.clear()

    def refuse(self, cause):
        self.asked[-1][1].errback(BrokerError({0: cause}))

    def parked_for(self):
        return json.loads(self.asked[-1][0].body)["maxWaitMs"] / 1000

    def read_depth(self, seconds):
        read = Deferred()
        done = Deferred.fromCoroutine(self.watch.beside(read))
        self.wait(seconds)
        read.callback("depth")
        self.assertEqual(self.successResultOf(done), "depth")

    def parked_long(self):
        self.armed()
        self.read_depth(0)
        self.wait(1)
        self.answer(4, 0)
        self.assertEqual(self.parked_for(), 20)

    def test_a_queue_whose_workers_wait_to_be_woken_takes_no_rest(self):
        self.awaited.add("orders")
        self.armed()
        self.answer(5, 1)
        self.assertEqual((self.woken, self.offsets()), (["orders"] * 2, [5, 1]))

    def test_a_broker_that_does_not_park_is_still_asked_only_once_a_second(self):
        self.awaited.add("orders")
        self.armed()
        for _ in range(2000):
            request, waiting = self.asked[-1]
            if not waiting.called:
                waiting.callback(request.parse(Answer(200, b'{"entries":[{"highWatermark":4},{}]}')))
            self.reactor.advance(0.005)
        self.assertLess(len(self.asked), 20)

    def test_a_long_park_needs_a_prompt_read_beside_a_brief_one(self):
        self.read_depth(0)
        self.armed()
        self.read_depth(0.2)
        self.wait(0.8)
        self.answer(4, 0)
        self.assertEqual(self.parked_for(), 1)

    def test_a_long_park_is_earned_again_after_a_rest(self):
        self.parked_long()
        self.answer(5, 0)
        self.wait(1.1)
        self.assertEqual(self.parked_for(), 1)

    def test_a_depth_read_that_waits_is_given_the_place(self):
        self.parked_long()
        _, parked = self.asked[-1]
        self.read_depth(0.7)
        self.assertEqual((parked.called, self.parked_for()), (True, 0))

    def test_an_overdue_park_gives_way_to_glances_that_see_pushes_and_later_returns(self):
        self.armed()
        self.wait(1.7)
        parks = []
        for _ in range(9):
            parks.append(self.parked_for())
            self.answer(5, 0)
            self.wait(1.1)
        self.assertEqual((parks, self.parked_for(), self.woken), ([0] * 9, 1, ["orders"]))

    def test_busy_ends_the_parking(self):
        self.armed()
        self.refuse(Rejected(503, "busy"))
        self.wait(5.1)
        self.answer(4, 0, error="OFFSET_OUT_OF_RANGE")
        self.assertEqual((self.offsets(), self.parked_for()), ([4, 0], 0))

    def test_growth_wakes_the_queue_and_the_watch_rests_before_it_parks_again(self):
        self.armed()
        self.assertEqual(self.offsets(), [4, 0])
        self.answer(4, 3)
        self.assertEqual((self.woken, len(self.asked)), (["orders"], 2))
        self.wait(1.1)
        self.assertEqual(self.offsets(), [4, 3])

    def test_an_early_empty_answer_means_a_push_elsewhere_and_a_late_one_nothing(self):
        self.armed()
        self.wait(1)
        self.answer(4, 0)
        self.assertEqual(self.woken, [])
        self.answer(4, 0)
        self.assertEqual(self.woken, ["somewhere"])

    def test_a_missing_queue_is_probed_again_later_or_when_it_is_seen(self):
        self.answer(0, 0, error="UNKNOWN_TOPIC_OR_PARTITION")
        self.wait(25)
        self.assertEqual(len(self.asked), 1)
        self.watch.exists("orders")
        self.wait(0.2)
        self.assertEqual(len(self.asked), 2)

    def test_an_oversized_answer_counts_as_growth(self):
        self.armed()
        self.refuse(TooLarge())
        self.assertEqual(self.woken, ["orders"])

    def test_a_failure_is_retried_and_a_refusal_is_final(self):
        self.refuse(Rejected(503))
        self.wait(5.1)
        self.assertEqual(len(self.asked), 2)
        self.refuse(Rejected(404))
        self.wait(60)
        self.assertEqual(len(self.asked), 2)

    def test_every_queue_has_a_place_when_not_all_partitions_fit(self):
        chosen = fair_selection({"huge": list(map(str, range(5000))), "small": ["only"]})
        self.assertEqual((len(chosen), chosen[1]), (MOST_ENTRIES, ("small", "only")))

    @given(damaged({"entries": [{"highWatermark": 1, "error": None}]}))
    def test_any_answer_is_refused_or_has_one_entry_for_each_partition(self, body):
        with contextlib.suppress(Unanswered):
            [entry] = parse_fetch(1, Answer(200, json.dumps(body).encode()))
            self.assertIsInstance(entry.high_watermark, int)
