"""What the product relies on in a broker. The same tests run on the stand-in and on upstream's.

Where the versions differ, a test accepts either answer only if the product copes with both.
"""

import base64
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote, urlencode

from queen.supervisor.broker.depth import depth_request, parse_depth
from queen.supervisor.broker.http import Answer
from tests.support.broker import DevBroker, RealBroker, shared
from tests.support.case import Case
from tests.support.waiting import wait_until

GROUP = "shop & co"


class Contract:
    def setUp(self):
        self.broker, self.queue = shared(self.Broker), f"orders/{uuid.uuid4().hex} é"
        self.namespace = uuid.uuid4().hex

    def ask(self, method, path, body=None, status=200):
        got, answer = self.broker.request(method, f"/api/v1/{path}", body)
        self.assertEqual(got, status, answer)
        return answer

    def push(self, *payloads, partition="a", **fields):
        items = [
            {"queue": self.queue, "partition": partition, "payload": each, **fields} for each in payloads
        ]
        return [result["status"] for result in self.ask("POST", "push", {"items": items}, 201)]

    def pop(self, group=GROUP, **options):
        query = urlencode({"consumerGroup": group, "subscriptionMode": "all", "batch": 1, **options})
        status, answer = self.broker.request("GET", f"/api/v1/pop/queue/{quote(self.queue, safe='')}?{query}")
        self.assertIn(status, (200, 204), answer)
        return answer["messages"] if answer else []

    def take(self, **options):
        return wait_until(lambda: self.pop(**options), "a job")

    def names(self, message):
        return {key: message[key] for key in ("transactionId", "partitionId", "leaseId")}

    def ack(self, status, *messages, **fields):
        acks = [{**self.names(message), "status": status, **fields} for message in messages]
        return self.ask("POST", "ack/batch", {"consumerGroup": GROUP, "acknowledgments": acks})

    def depth(self):
        status, answer = self.broker.request("GET", depth_request(self.queue, GROUP).path)
        return parse_depth(Answer(status, json.dumps(answer).encode()))

    def letters(self, **options):
        return self.ask("GET", "dlq?" + urlencode({"queue": self.queue, "consumerGroup": GROUP, **options}))

    def timer(self, key="k", **fields):
        names = {"op": "schedule", "queue": self.queue, "partition": "a", "timerKey": key, "txn": key}
        return {**names, "delayMs": 100, "payload": base64.b64encode(b'"later"').decode(), **fields}

    def key_value(self, *operations):
        operations = [{"ns": self.namespace, **each} for each in operations]
        return self.ask("POST", "kv", {"operations": operations})["results"]

    def assertAttempt(self, message, attempt):
        self.assertEqual(message.get("deliveryAttempt"), attempt if self.broker.counts_deliveries else None)

    def test_a_job_arrives_as_it_was_pushed(self):
        payload = {"text": 'é\n"', "numbers": [1, 2.5, 2**53 + 1], "nothing": None}
        self.assertEqual(self.push(payload, transactionId="t/1"), ["queued"])
        [job] = self.take()
        self.assertEqual((job["data"], job["partition"], job["transactionId"]), (payload, "a", "t/1"))
        self.assertIsNotNone(datetime.fromisoformat(job["createdAt"]).tzinfo)
        self.assertAttempt(job, 1)

    def test_a_repeated_transaction_id_is_dropped_even_after_its_job(self):
        self.push(1, transactionId="t")
        self.ack("completed", *self.take())
        self.assertEqual((self.push(2, transactionId="t"), self.pop()), (["duplicate"], []))

    def test_a_lease_closes_its_partition_alone_and_for_its_group_alone(self):
        self.push(1, 2)
        [first] = self.take()
        self.push(3, partition="b")
        self.assertEqual((self.take()[0]["data"], self.pop()), (3, []))
        self.assertEqual(len(self.take(group="audit", batch=9, partitions=2)), 3)
        self.ack("completed", first)
        self.assertEqual(self.take()[0]["data"], 2)

    def test_a_waiting_pop_is_woken_by_a_push(self):
        self.pop()
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(self.pop, wait="true", timeout=30_000)
            self.push(1)
            self.assertEqual(waiting.result()[0]["data"], 1)

    def test_retry_keeps_the_jobs_place_and_never_makes_a_dead_letter(self):
        self.push(1, 2)
        for attempt in range(1, 7):
            [job] = self.take()
            self.assertEqual(job["data"], 1)
            self.assertAttempt(job, attempt)
            self.assertTrue(self.ack("retry", job)[0]["success"])

    def test_the_fourth_failure_makes_a_dead_letter(self):
        self.ask("POST", "configure", {"queue": self.queue, "options": {"retryDelay": 0}})
        self.push(1)
        dead = [self.ack("failed", *self.take())[0]["dlq"] for _ in range(4)]
        self.assertEqual(dead, [False, False, False, True])

    def test_completing_a_job_completes_those_before_it_and_the_rest_keep_their_count(self):
        self.push(1, 2, 3)
        self.ack("retry", self.take(batch=3)[0])
        _, second, third = self.take(batch=3)
        self.ack("completed", second)
        self.ack("retry", third)
        [again] = self.take(batch=3)
        self.assertEqual(again["data"], 3)
        self.assertAttempt(again, 3)

    def test_an_ended_lease_takes_no_verdict_and_no_extension(self):
        self.push(1)
        [lapsed] = self.take(leaseSeconds=1)
        [held] = self.take()
        for status in "completed", "retry", "dlq":
            [result] = self.ack(status, lapsed)
            self.assertEqual((result["success"], result["error"]), (False, "invalid or expired lease"))
        extended = [
            self.ask("POST", f"lease/{each['leaseId']}/extend", {"seconds": 90}) for each in (lapsed, held)
        ]
        self.assertEqual([each["success"] for each in extended], [False, True])
        self.assertEqual((self.pop(), self.depth().depth.pending), ([], 1))

    def test_an_extension_outlasts_the_first_term(self):
        self.push(1)
        self.push(2, partition="b")
        [extended] = self.take(leaseSeconds=2)
        self.ask("POST", f"lease/{extended['leaseId']}/extend", {"seconds": 90})
        [lapsing] = self.take(leaseSeconds=2)
        self.assertEqual((self.take()[0]["data"], self.pop()), (lapsing["data"], []))

    def test_depth_counts_leased_jobs_and_a_missing_queue_is_empty(self):
        self.assertEqual(self.depth().depth.pending, 0)
        self.push(1, 2)
        self.push(3, partition="b")
        [job] = self.take()
        reading = self.depth()
        self.assertEqual((reading.depth.pending, sorted(reading.partitions)), (3, ["a", "b"]))
        self.assertIn((reading.depth.waiting, reading.depth.leased), [(2, 1), (None, None)])
        self.ack("completed", job)
        self.assertEqual(self.depth().depth.pending, 2)

    def test_a_fetch_gives_the_next_offset_or_is_no_route(self):
        self.push(1, 2)
        entries = [{"queue": self.queue, "partition": "a", "offset": 0, "maxBytes": 1}]
        status, answer = self.broker.request("POST", "/api/v1/fetch", {"entries": entries})
        seen = answer["code"] if status == 404 else answer["entries"][0]["highWatermark"]
        self.assertIn(seen, (2, "no_such_route"))

    def test_dead_letters_are_paged_newest_first_and_can_be_removed(self):
        self.push(1, 2, 3)
        for number in 1, 2, 3:
            self.ack("dlq", *self.take(), error=f"job: mail\nerror {number}")
        page = self.letters(limit=1, offset=1)
        [letter] = page["messages"]
        self.assertIn(page["total"], (3, 1), "all of them, or the page's length")
        self.assertEqual((letter["data"], letter["errorMessage"]), (2, "job: mail\nerror 2"))
        self.assertIsNotNone(datetime.fromisoformat(letter["failedAt"]).tzinfo)
        self.assertEqual((letter["partition"], self.letters(consumerGroup="audit")["messages"]), ("a", []))
        path = f"messages/{letter['partitionId']}/{letter['transactionId']}"
        self.ask("DELETE", path)
        self.assertEqual(self.ask("DELETE", path, status=404)["error"], "Message not found")
        self.assertEqual([each["data"] for each in self.letters()["messages"]], [3, 1])

    def test_a_group_is_listed_once_it_has_had_a_job(self):
        self.push(1)
        self.ack("completed", *self.take())
        listed = [row["name"] for row in self.ask("GET", "consumer-groups") if row["queueName"] == self.queue]
        self.assertEqual(listed, [GROUP])

    def test_a_timer_becomes_a_job_and_its_key_replaces(self):
        for delay in 90_000, 100:
            self.ask("POST", "timers", {"operations": [self.timer(delayMs=delay)]})
        self.assertEqual([job["data"] for job in self.take(batch=9)], ["later"])

    def test_a_transaction_applies_whole_or_not_at_all(self):
        self.push(1)
        ack = {"type": "ack", **self.names(self.take()[0]), "status": "completed", "consumerGroup": GROUP}

        def release(payload, **changes):
            push = {"type": "push", "items": [{"queue": self.queue, "partition": "a", "payload": payload}]}
            return self.ask("POST", "transaction", {"operations": [{**ack, **changes}, push]})["success"]

        self.assertEqual([release("lost", leaseId=str(uuid.uuid4())), release("copy")], [False, True])
        self.assertEqual([job["data"] for job in self.take(batch=9)], ["copy"])

    def test_keys_are_listed_in_pages_and_expire(self):
        puts = [{"op": "put", "key": f"k/{n}", "value": {"n": n}, "ttlSeconds": 90} for n in range(3)]
        self.assertEqual([each["applied"] for each in self.key_value(*puts)], [True] * 3)
        listing = {"op": "getPrefix", "prefix": "k/", "limit": 2}
        first, rest = self.key_value(listing, {**listing, "after": "k/1"})
        self.assertEqual([row["value"]["n"] for row in first["rows"] + rest["rows"]], [0, 1, 2])
        self.assertEqual((first["truncated"], rest["truncated"]), (True, False))
        self.key_value({"op": "delete", "key": "k/0"}, {**puts[1], "ttlSeconds": 1})
        wait_until(lambda: [row["key"] for row in self.key_value(listing)[0]["rows"]] == ["k/2"], "expiry")

    def test_keys_and_timers_share_one_allowance_of_writes(self):
        broker, refused = self.Broker.start(self), threading.Event()
        put = {"op": "put", "ns": "n", "key": "k", "value": 1, "ttlSeconds": 9}
        timer, push = self.timer(delayMs=90_000), {"type": "push", "items": [{"queue": "q", "payload": 1}]}

        def is_refused(path, body):
            return broker.request("POST", f"/api/v1/{path}", body)[0] == 429

        def use_it_up():
            while not refused.is_set():
                is_refused("kv", {"operations": [put]})

        with ThreadPoolExecutor() as threads:
            try:
                for _ in range(4):
                    threads.submit(use_it_up)
                # These come too seldom to be refused on their own account.
                wait_until(lambda: is_refused("timers", {"operations": [timer]}), "a refused timer")
                bundle = {"operations": [push], "timers": [timer]}
                wait_until(lambda: is_refused("transaction", bundle), "a refused transaction")
                self.assertFalse(any(is_refused("transaction", {"operations": [push]}) for _ in range(20)))
            finally:
                refused.set()


class StandInTests(Contract, Case):
    Broker = DevBroker


class RealTests(Contract, Case):
    Broker = RealBroker
