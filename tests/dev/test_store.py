"""The development broker's rules, with the time as an argument."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.dev.errors import Refusal
from queen.supervisor.dev.store import MESSAGE_OVERHEAD_BYTES, Store
from queen.supervisor.dev.wire import QUEUE_MODE, Ack, Pop, PushItem


def ids(deliveries):
    return [delivery.transaction_id for delivery in deliveries]


def ack_for(delivery, status="completed"):
    return Ack(delivery.transaction_id, delivery.partition_id, status, delivery.lease_id)


class StoreCase(SynchronousTestCase):
    def setUp(self):
        self.store = Store()
        self.now = 0

    def push(self, *names):
        """Each name is a transaction id, and its first letter is its partition."""
        return [self.store.push(PushItem("q", Raw(b"0"), name[0], name), self.now)[1] for name in names]

    def pop(self, group="g", from_oldest=True, batch=1, **options):
        mode = "all" if from_oldest else "new"
        pop = Pop("q", consumer_group=group, subscription_mode=mode, batch=batch, **options)
        return self.store.pop(pop, self.now)

    def ack(self, delivery, status="completed", group="g"):
        return self.store.acknowledge(group, [ack_for(delivery, status)], self.now)[0]

    def depth(self, group="g"):
        return self.store.depth("q", group, self.now, 1000)


class DeliveryTests(StoreCase):
    def test_a_partition_has_one_lease_and_partitions_take_turns(self):
        self.push("a1", "a2", "b1", "c1")
        [first] = self.pop()
        self.assertEqual(self.pop(partition="a"), [])
        self.ack(first)
        self.assertEqual([ids(self.pop()) for _ in range(4)], [["b1"], ["c1"], ["a2"], []])

    def test_one_lease_covers_several_partitions_and_ends_in_each_at_its_last_message(self):
        self.push("a1", "a2", "b1", "b2", "c1")
        a1, a2, b1 = self.pop(batch=3, partitions=64)
        self.assertEqual([self.ack(a1).lease_released, self.ack(a2).lease_released], [False, True])
        self.assertEqual(len(self.store.extend(b1.lease_id, 1, self.now).cursors), 1)
        self.assertEqual(ids(self.pop(batch=9, partitions=64)), ["c1"])

    def test_only_a_named_groups_first_pop_can_skip_the_backlog(self):
        self.push("a1")
        self.assertEqual(self.depth().pending, 1)
        self.assertEqual(self.pop(from_oldest=False) + self.pop(from_oldest=True), [])
        self.assertEqual(ids(self.pop(group=QUEUE_MODE, from_oldest=False)), ["a1"])
        self.push("b1")
        self.assertEqual(ids(self.pop(from_oldest=False)), ["b1"])

    def test_duplicates_are_per_partition_and_lapse_after_an_hour(self):
        self.assertEqual(self.push("a1", "a1"), [True, False])
        self.assertTrue(self.store.push(PushItem("q", Raw(b"0"), "b", "a1"), self.now)[1])
        self.now = 3600
        self.assertEqual(self.push("a1"), [True])
        self.ack(self.pop(partition="a")[0])
        self.assertEqual(self.depth().pending, 2)

    def test_an_expired_lease_redelivers_and_refuses_its_holder(self):
        self.push("a1")
        [first] = self.pop(lease_seconds=10)
        self.assertEqual(self.store.extend(first.lease_id, 1, now=5).expires_at, 10)
        self.store.extend(first.lease_id, 15, now=5)
        self.now = 19
        self.assertEqual(self.pop(), [])
        self.now = 20
        self.assertEqual(self.pop()[0].delivery_attempt, 2)
        self.assertEqual(self.ack(first).error, "invalid or expired lease")
        self.assertIsNone(self.store.extend(first.lease_id, 1, self.now))

    def test_the_default_lease_depends_on_what_made_the_queue(self):
        self.push("a1")
        self.assertEqual(self.store.extend(self.pop()[0].lease_id, 1, self.now).expires_at, 60)
        self.store.configure("other", {})
        self.assertEqual(self.store.queues["other"].options.lease_time, 300)

    def test_auto_ack_commits_on_delivery(self):
        self.push("a1", "a2", "b1")
        self.assertEqual([ids(self.pop(auto_ack=True)) for _ in range(2)], [["a1"], ["b1"]])
        self.assertEqual((self.depth().pending, self.depth().processing), (1, 0))

    def test_a_conflating_group_gets_each_partitions_newest(self):
        self.push("a1", "a2", "a3", "b1")
        [newest] = self.pop(conflation=True, batch=5)
        self.assertEqual(
            (ids([newest]), self.depth().pending, self.depth().effective_pending), (["a3"], 4, 2)
        )
        self.ack(newest)
        self.assertEqual(self.depth().pending, 1)

    def test_delayed_jobs_count_as_ready_and_come_each_at_its_time(self):
        self.store.configure("q", {"delayedProcessing": 10})
        self.push("a1")
        self.now = 5
        self.push("a2", "b1")
        self.assertEqual((self.pop(), self.depth().ready), ([], 3))
        self.now = 10
        self.assertEqual(ids(self.pop(batch=9, partitions=9)), ["a1"])
        self.now = 15
        self.assertEqual(ids(self.pop(batch=9, partitions=9)), ["b1"])

    def test_a_window_buffer_holds_a_partition_until_it_is_quiet(self):
        self.store.configure("q", {"windowBuffer": 10})
        for self.now in 0, 9, 18:
            self.push(f"a{self.now}")
            self.assertEqual(self.pop(), [])
        self.now = 28
        self.assertEqual(len(self.pop(batch=9)), 3)

    def test_deleting_a_queue_ends_its_leases(self):
        self.push("a1")
        [delivery] = self.pop()
        self.assertTrue(self.store.delete("q"))
        self.assertFalse(self.ack(delivery).success)
        self.assertIsNone(self.store.extend(delivery.lease_id, 1, self.now))
        self.assertRaises(Refusal, self.depth)


class AcknowledgementTests(StoreCase):
    def test_completing_a_message_completes_earlier_ones_and_can_be_repeated(self):
        self.push("a1", "a2")
        a1, a2 = self.pop(batch=2)
        results = [self.ack(delivery) for delivery in (a2, a2, a1)]
        self.assertEqual([(r.success, r.noop) for r in results], [(True, False), (True, True), (True, True)])

    def test_failures_past_the_limit_are_dead_lettered_and_retries_are_free(self):
        self.push("a1", "a2")
        self.store.configure("q", {"retryDelay": 0})
        statuses = ["retry"] * 5 + ["failed"] * 4
        self.assertEqual([self.ack(self.pop()[0], status).dlq for status in statuses], [False] * 8 + [True])
        self.assertTrue(self.ack(self.pop()[0], "dlq").dlq)
        self.assertEqual(
            ([row.retry_count for row in self.store.dead_letters.rows.values()], self.depth().pending),
            ([3, 0], 0),
        )

    def test_the_lowest_retry_of_a_call_hands_back_the_rest_of_its_batch(self):
        self.push("a1", "a2", "a3")
        _, a2, a3 = self.pop(batch=3)
        results = self.store.acknowledge("g", [ack_for(a3), ack_for(a2, "retry")], self.now)
        self.assertEqual([(r.success, r.noop) for r in results], [(True, True), (True, False)])
        self.assertEqual(ids(self.pop(batch=3)), ["a2", "a3"])

    def test_a_dead_letter_does_not_hand_back_the_rest_of_its_call(self):
        self.push("a1", "a2")
        a1, a2 = self.pop(batch=2)
        results = self.store.acknowledge("g", [ack_for(a1, "dlq"), ack_for(a2)], self.now)
        self.assertEqual(([r.dlq for r in results], self.depth().pending), ([True, False], 0))

    def test_only_failed_waits_for_the_retry_delay_and_its_job_counts_as_ready(self):
        self.push("a1")
        self.ack(self.pop()[0], "retry")
        self.ack(self.pop()[0], "failed")
        self.now = 0.9
        self.assertEqual((self.pop(), self.depth().processing, self.depth().ready), ([], 0, 1))
        self.now = 1
        self.assertEqual(ids(self.pop()), ["a1"])

    def test_attempts_belong_to_the_batch(self):
        self.push("a1", "a2")
        self.ack(self.pop(batch=2)[0])
        self.push("a3")
        self.now = 60
        self.assertEqual(
            [(each.offset, each.delivery_attempt) for each in self.pop(batch=2)], [(1, 2), (2, 2)]
        )

    def test_a_partial_ack_keeps_the_count(self):
        self.push("a1", "a2")
        self.pop(batch=2)
        self.now = 60
        self.ack(self.pop(batch=2)[0])
        self.now = 120
        self.assertEqual([(each.offset, each.delivery_attempt) for each in self.pop()], [(1, 3)])

    def test_without_a_lease_id_the_lease_is_not_checked(self):
        self.push("a1")
        [delivery] = self.pop()
        self.now = 100
        self.assertFalse(self.ack(replace(delivery, lease_id=None), group="another").success)
        self.assertTrue(self.ack(replace(delivery, lease_id=None)).success)
        self.assertEqual(self.depth().pending, 0)


class BookkeepingTests(StoreCase):
    def test_without_a_group_depth_follows_the_slowest(self):
        self.push("a1", "a2")
        self.ack(self.pop(group="slow")[0], group="slow")
        self.ack(self.pop(batch=2)[1])
        self.assertEqual((self.depth(None).group, self.depth(None).pending), (None, 1))

    def test_history_is_bounded_but_waits_for_the_slowest_group(self):
        self.store = Store(history_bytes=10 * (MESSAGE_OVERHEAD_BYTES + 1))
        self.pop(group="slow")
        self.push(*(f"a{n}" for n in range(1500)))
        partition = self.store.queues["q"].partitions["a"]
        for group, kept in ("g", 1500), ("slow", 10):
            while deliveries := self.pop(group=group):
                self.ack(deliveries[0], group=group)
            self.assertEqual((len(partition.messages), len(partition.offsets)), (kept, kept))

    def test_a_lease_still_expires_after_thousands_of_others_have_come_and_gone(self):
        self.push("a1", *(f"b{n}" for n in range(2000)))
        self.pop()
        while deliveries := self.pop():
            self.ack(deliveries[0])
        self.now = 60
        self.assertEqual(ids(self.pop()), ["a1"])

    @settings(max_examples=60, deadline=None, database=None)
    @given(
        st.lists(st.sampled_from([*"abc", "pop", "wait", "completed", "failed", "retry", "dlq"]), min_size=30)
    )
    def test_the_running_counts_match_the_rows_and_every_message_can_be_finished(self, steps):
        self.setUp()
        self.store.history_bytes = 0
        held = self.pop()
        for serial, step in enumerate(steps):
            if len(step) == 1:
                self.push(f"{step}{serial}")
            elif step == "pop":
                held += self.pop(batch=3, partitions=2)
            elif step == "wait":
                self.now += 40
            elif held:
                self.ack(held.pop(serial % len(held)), step)
            depth = self.depth()
            rows = depth.partitions
            self.assertEqual([row.partition for row in rows], sorted(self.store.queues["q"].partitions))
            self.assertTrue(all(0 <= row.processing <= row.pending for row in rows))
            for field in "pending", "processing", "ready":
                self.assertEqual(getattr(depth, field), sum(getattr(row, field) for row in rows))
            self.assertEqual(depth.partitions_pending, sum(row.pending > 0 for row in rows))
            self.assertEqual(depth.partitions_ready, sum(row.ready > 0 for row in rows))
        self.now += 60
        while deliveries := self.pop():
            self.assertTrue(self.ack(deliveries[0]).success)
        self.assertEqual(self.depth().pending, 0)
