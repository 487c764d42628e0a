"""Jobs that come later or again: timers, transactions and dead letters."""

import base64

from tests.dev.case import LONG_POLL, POP, ApiCase


def timer(key="k", payload=b'"later"', **fields):
    names = {"op": "schedule", "queue": "q", "partition": "a", "timerKey": key, "txn": key}
    return {**names, "delayMs": 5000, "payload": base64.b64encode(payload).decode(), **fields}


class LaterCase(ApiCase):
    def drain(self, pop=POP):
        _, answer = self.ask("GET", pop + "&batch=99&partitions=9&autoAck=true")
        return [message["data"] for message in answer["messages"]] if answer else []


class TimerTests(LaterCase):
    def set(self, *operations):
        return self.ask("POST", "/api/v1/timers", {"operations": operations})

    def test_a_timer_is_not_depth_and_wakes_a_pop_when_it_fires(self):
        waiting = self.send("GET", LONG_POLL)
        self.set(timer())
        self.clock.advance(4)
        self.assertEqual(self.ask("GET", "/api/v1/resources/queues/q/depth")[1]["pending"], 0)
        self.clock.advance(1)
        self.assertEqual(self.message(waiting)["data"], "later")

    def test_a_key_replaces_or_cancels_and_a_repeated_txn_is_dropped(self):
        self.set(timer("x/1"), timer("x/2"), timer("y", b"not JSON"), timer("z", txn="y"))
        _, answer = self.set(timer("x/1", b"1", delayMs=9000))
        self.assertEqual(answer["results"][0]["status"], "rescheduled")
        cancelled = [self.ask("DELETE", "/api/v1/timers/q/x/2")[1]["status"] for _ in range(2)]
        self.assertEqual(cancelled, ["cancelled", "absent"])
        self.assertEqual(self.ask("GET", "/api/v1/timers/q?mode=count&prefix=x")[1], {"count": 1})
        self.assertEqual(self.ask("GET", "/api/v1/timers/q?after=x/1&limit=1")[1]["nextAfter"], "y")
        self.assertEqual(self.ask("GET", "/api/v1/timers/q/x/1")[1]["payload"], "MQ==")
        for expected in ["not JSON"], [1]:
            self.clock.advance(5)
            self.assertEqual(self.drain(), expected)

    def test_a_call_with_one_bad_timer_sets_none(self):
        for bad, status in (timer(), 400), (timer("b", txn=None), 400), (timer("b", delayMs=10**10), 403):
            self.assertEqual((self.set(timer(), bad)[0], self.stats()["timers"]), (status, 0))


class TransactionTests(LaterCase):
    def setUp(self):
        super().setUp()
        self.push("first")
        self.held = self.message(self.send("GET", POP + "&leaseSeconds=10"))

    def release(self, transaction_id="copy"):
        ack = {key: self.held[key] for key in ("transactionId", "partitionId", "consumerGroup")}
        item = {"queue": "q", "partition": "a", "payload": "copy", "transactionId": transaction_id}
        operations = [{"type": "ack", **ack}, {"type": "push", "items": [item]}]
        body = {"operations": operations, "requiredLeases": [self.held["leaseId"]], "timers": [timer()]}
        status, answer = self.ask("POST", "/api/v1/transaction", body)
        self.assertEqual(status, 200)
        self.clock.advance(10)
        return answer

    def test_all_parts_apply_once(self):
        self.assertEqual([result["type"] for result in self.release()["results"]], ["ack", "push", "timer"])
        self.assertEqual(self.release("another")["reason"], "rejected_ack")
        self.assertEqual(self.drain(), ["copy", "later"])

    def test_a_lost_lease_rolls_everything_back(self):
        self.clock.advance(10)
        self.assertEqual((self.release()["reason"], self.drain()), ("rejected_ack", ["first"]))

    def test_a_duplicate_rolls_everything_back(self):
        answer = self.release(self.held["transactionId"])
        self.assertEqual((answer["success"], answer["reason"], self.drain()), (False, "duplicate", ["first"]))

    def test_a_push_may_be_written_in_place(self):
        self.ask(
            "POST", "/api/v1/transaction", {"operations": [{"type": "push", "queue": "q", "payload": 2}]}
        )
        self.assertEqual(self.drain(), [2])


class DeadLetterTests(LaterCase):
    def setUp(self):
        super().setUp()
        self.push(1, 2, 3)
        for number in 1, 2, 3:
            message = self.message(self.send("GET", POP))
            self.ask("POST", "/api/v1/ack", {**message, "status": "dlq", "error": f"error {number}"})

    def listed(self, query=""):
        return self.ask("GET", f"/api/v1/dlq?{query}")[1]

    def test_they_are_listed_newest_first_in_pages_and_purged(self):
        page = self.listed("queue=q&consumerGroup=g&limit=1&offset=2")
        [row] = page["messages"]
        self.assertEqual((page["total"], row["data"], row["errorMessage"]), (3, 1, "error 1"))
        self.assertEqual([self.listed(query)["total"] for query in ("queue=x", "consumerGroup=x")], [0, 0])
        self.ask("DELETE", "/api/v1/dlq?queue=q")
        self.assertEqual(self.listed()["total"], 0)

    def test_a_replay_reaches_every_group_once(self):
        other = POP.replace("=g", "=other")
        self.drain(other)
        path = f"/api/v1/dlq/{self.listed()['messages'][0]['id']}/replay"
        answers = [self.ask("POST", path) for _ in range(2)]
        self.assertEqual(
            [(code, answer["result"]) for code, answer in answers], [(200, "moved"), (404, "gone")]
        )
        self.assertEqual((self.drain(), self.listed()["total"]), ([3], 2))
        self.clock.advance(7)
        _, groups = self.ask("GET", "/api/v1/consumer-groups")
        seen = [(row["name"], row["queueName"], row["totalLag"], row["maxTimeLag"]) for row in groups]
        self.assertEqual((seen, self.drain(other)), ([("g", "q", 0, 0), ("other", "q", 1, 7)], [3]))
