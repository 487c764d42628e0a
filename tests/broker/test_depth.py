"""What a depth answer means."""

import contextlib
import json

from hypothesis import given
from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker.depth import depth_request, parse_depth
from queen.supervisor.broker.http import Answer, Unanswered
from queen.supervisor.policy.observations import EMPTY, Depth
from tests.support.values import json_values

KEYS = (
    "pending",
    "effectivePending",
    "processing",
    "ready",
    "effectiveReady",
    "partitionsPending",
    "partitions",
)


def parsed(body, status=200):
    return parse_depth(Answer(status, body if isinstance(body, bytes) else json.dumps(body).encode())).depth


class DepthTests(SynchronousTestCase):
    def test_names_are_escaped(self):
        path = depth_request("a/b c", "x&y").path
        self.assertEqual(path, "/api/v1/resources/queues/a%2Fb%20c/depth?group=x%26y&limit=1024")

    def test_a_current_broker_s_answer(self):
        rows = [{"partition": name, "processing": held} for name, held in (("a", 3), ("b", 0), ("c", 0))]
        body = {"pending": 7, "processing": 3, "ready": 4, "partitionsPending": 2, "partitions": rows}
        self.assertEqual(parsed(body), Depth(pending=7, waiting=4, leased=1, holding=2, partitions=3))

    def test_totals_are_used_when_rows_are_cut_off_and_the_rows_still_name_partitions(self):
        rows = [{"partition": f"p{number}", "processing": int(number < 2)} for number in range(1000)]
        for holding in (20, 10_000):
            body = {"pending": 10_000, "processing": 20, "partitionsPending": holding, "partitions": rows}
            reading = parse_depth(Answer(200, json.dumps(body | {"partitionsTruncated": True}).encode()))
            self.assertEqual(reading.depth, Depth(10_000, 9980, leased=20, holding=holding, partitions=None))
            self.assertEqual(len(reading.partitions), 1000)

    def test_effective_pending_wins_unless_it_is_null(self):
        self.assertEqual(parsed({"pending": 9, "effectivePending": 2}), Depth(2))
        self.assertEqual(parsed({"pending": 9, "effectivePending": None}), Depth(9))

    def test_only_the_broker_s_own_404_means_empty(self):
        self.assertEqual(parsed({"error": "Queue not found"}, 404), EMPTY)
        for body in (b"<html>", {"error": "Queue not found", "code": "route_blocked"}, {"error": "no route"}):
            self.assertRaises(Unanswered, parsed, body, 404)

    def test_a_lie_is_no_depth(self):
        for pending in (-1, 1.5, "3", True, 2**64, None):
            self.assertRaises(Unanswered, parsed, {"pending": pending})
        self.assertRaises(Unanswered, parsed, b"[" * 100_000)

    def test_counts_that_contradict_pending_are_left_out(self):
        self.assertEqual(
            parsed({"pending": 5, "partitionsPending": 0, "ready": 6, "partitions": []}), Depth(5)
        )

    def test_an_array_or_object_in_place_of_a_count_is_refused_by_name(self):
        for key in KEYS[:-1]:
            for value in ([[]], {"secret": 1}):
                refusal = self.assertRaises(Unanswered, parsed, {"pending": 5, key: value})
                self.assertEqual(str(refusal), f"the answer holds no valid {key} count")

    def test_other_optional_values_of_the_wrong_type_are_left_out(self):
        body = {"pending": 5, "ready": "3", "processing": 1.5, "partitionsPending": True, "partitions": [[]]}
        self.assertEqual(parsed(body), Depth(5))

    @given(st.dictionaries(st.sampled_from(KEYS), st.integers(-1, 9) | json_values) | st.binary())
    def test_any_answer_is_refused_or_consistent(self, body):
        with contextlib.suppress(Unanswered):
            depth = parsed(body)
            self.assertTrue(
                all(0 <= (n or 0) <= depth.pending for n in (depth.waiting, depth.leased, depth.holding))
            )
