"""Long polls, the key/value store and the protocol."""

from queen.supervisor.dev import server
from tests.dev.case import LONG_POLL, POP, ApiCase, Client


class LongPollTests(ApiCase):
    def test_a_push_an_ack_and_an_expiry_each_wake_the_oldest_pop(self):
        first, second, third = [self.send("GET", LONG_POLL) for _ in range(3)]
        self.push(1, 2)
        self.assertEqual((self.message(first)["data"], second.answer()), (1, None))
        self.ask("POST", "/api/v1/ack", self.message(first))
        self.assertEqual((self.message(second)["data"], third.answer()), (2, None))
        self.clock.advance(5)
        self.ask("POST", f"/api/v1/lease/{self.message(second)['leaseId']}/extend", {"seconds": 10})
        self.clock.advance(9)
        self.assertIsNone(third.answer())
        self.clock.advance(1)
        self.assertEqual((self.message(third)["data"], self.message(third)["deliveryAttempt"]), (2, 2))

    def test_a_pop_for_one_partition_waits_for_that_one(self):
        pinned = self.send("GET", LONG_POLL.replace("?", "/partition/b%2Fc?"))
        self.push(1)
        self.assertIsNone(pinned.answer())
        self.push(2, partition="b/c")
        self.assertEqual(self.message(pinned)["data"], 2)

    def test_a_pop_whose_client_has_gone_takes_nothing(self):
        noticed, unnoticed, waiting = [self.send("GET", LONG_POLL) for _ in range(3)]
        noticed.connection.connectionLost()
        unnoticed.socket.close()
        self.push(1)
        self.assertEqual(self.message(waiting)["deliveryAttempt"], 1)
        self.assertEqual(self.ask("GET", "/dev/stats")[1]["parked"]["pop"], 0)

    def test_a_pop_waits_a_minute_at_most_and_not_for_a_deleted_queue(self):
        timed_out = self.send("GET", LONG_POLL + "&timeout=999999")
        self.clock.advance(60)
        dismissed = self.send("GET", LONG_POLL)
        self.ask("DELETE", "/api/v1/resources/queues/q")
        self.assertEqual([timed_out.answer(), dismissed.answer()], [(204, None)] * 2)
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_a_request_behind_a_parked_one_waits_its_turn(self):
        client = self.send("GET", LONG_POLL).send("GET", "/health")
        self.assertEqual(client.value(), b"")
        self.clock.advance(60)
        self.assertRegex(client.value(), rb"(?s)\AHTTP/1.1 204.*HTTP/1.1 200.*healthy")


class FetchTests(ApiCase):
    def fetch(self, *entries, wait=20_000):
        entries = [{"queue": "q", "partition": "a", "maxBytes": 1, **entry} for entry in entries]
        return self.send("POST", "/api/v1/fetch", {"entries": entries, "maxWaitMs": wait})

    def test_entries_are_answered_in_order_with_their_errors(self):
        self.push("large", "larger")
        status, answer = self.fetch(
            {"offset": 0}, {"offset": 2**62 - 1}, {"offset": 0, "queue": "x"}, {"offset": 0, "partition": "x"}
        ).answer()
        seen = [(e["highWatermark"], len(e["records"]), e.get("error")) for e in answer["entries"]]
        expected = [
            (2, 1, None),
            (2, 0, "OFFSET_OUT_OF_RANGE"),
            (0, 0, "UNKNOWN_TOPIC_OR_PARTITION"),
            (0, 0, None),
        ]
        self.assertEqual((status, seen), (200, expected))
        self.assertEqual(self.fetch({"offset": -1}).answer()[0], 400)
        self.assertEqual(self.fetch(*[{"offset": 0}] * 1025).answer()[0], 400)

    def test_any_write_to_a_listed_queue_ends_the_wait(self):
        self.push(1)
        grown, other = self.fetch({"offset": 1}), self.fetch({"offset": 0, "partition": "b"})
        self.push(2, queue="unlisted")
        self.assertEqual([grown.answer(), other.answer()], [None, None])
        self.push(3)
        self.assertEqual(grown.answer()[1]["entries"][0]["records"][0]["payload"], 3)
        self.assertEqual(other.answer()[1]["entries"][0]["records"], [])

    def test_it_waits_thirty_seconds_at_most(self):
        self.push(1)
        client = self.fetch({"offset": 1}, wait=99_000)
        self.clock.advance(30)
        self.assertEqual(client.answer()[1]["entries"][0]["highWatermark"], 1)


class KeyValueTests(ApiCase):
    def call(self, *operations):
        return self.ask("POST", "/api/v1/kv", {"operations": [{"ns": "n", **each} for each in operations]})

    def put(self, key, **fields):
        return {"op": "put", "key": key, "value": 1, "ttlSeconds": 5, **fields}

    def keys(self):
        return [row["key"] for row in self.call({"op": "getPrefix", "prefix": ""})[1]["results"][0]["rows"]]

    def test_keys_expire(self):
        self.call(self.put("b", ttlSeconds=1), self.put("a", ttlSeconds=None, forever=True))
        self.assertEqual(self.keys(), ["a", "b"])
        self.clock.advance(1)
        self.assertEqual(self.keys(), ["a"])
        self.assertEqual(self.ask("GET", "/dev/stats")[1]["kv"], {"read": 2, "write": 1, "rate_limited": 0})

    def test_a_call_with_one_bad_operation_changes_nothing(self):
        for operations, expected in [
            ([self.put("good")], 400),
            ([self.put("k", ttlSeconds=None)], 400),
            ([self.put("k", ttlSeconds=0.5)], 400),
            ([self.put("k", ns="Upper")], 400),
            ([self.put("k", expect=0)], 400),
            ([self.put(f"k{n}") for n in range(256)], 400),
            ([{"op": "getPrefix", "prefix": "", "limit": 512}] * 2, 400),
            ([self.put("k", value="x" * 65536)], 413),
            ([self.put("k" * 500)], 413),
        ]:
            status, answer = self.call(self.put("good"), *operations)
            code = {400: "kv_bad_request", 413: "payload_too_large"}[expected]
            self.assertEqual((status, answer["error"], self.keys()), (expected, code, []))

    def test_writes_are_limited_each_second_after_a_burst(self):
        for allowed in 200, 100:
            statuses = [self.call(self.put("k"))[0] for _ in range(allowed + 1)]
            self.assertEqual(statuses, [200] * allowed + [429])
            self.clock.advance(1)


class ProtocolTests(ApiCase):
    def test_depth_decodes_its_names_and_is_counted(self):
        self.push(1, queue="a/b c")
        _, depth = self.ask("GET", "/api/v1/resources/queues/a%2Fb%20c/depth?group=x+y")
        self.assertEqual((depth["queue"], depth["group"], depth["effectivePending"]), ("a/b c", "x y", 1))
        _, stats = self.ask("GET", "/dev/stats")
        self.assertEqual((stats["requests"]["push"], stats["depth_by_queue"]), (1, {"a/b c": 1}))

    def test_depth_cuts_off_its_rows_but_not_its_totals(self):
        items = [{"queue": "q", "partition": f"p{n:04}"} for n in range(1001)]
        self.ask("POST", "/api/v1/push", {"items": items})
        for _ in "before the group's first pop", "after it":
            for query, rows in ("", 1000), ("&limit=1", 1), ("&limit=99999", 1001):
                _, depth = self.ask("GET", f"/api/v1/resources/queues/q/depth?group=g{query}")
                seen = len(depth["partitions"]), depth["partitionsTruncated"], depth["partitionsPending"]
                self.assertEqual(seen, (rows, rows < 1001, 1001))
            self.ask("GET", POP)

    def test_error_bodies(self):
        self.assertEqual(
            self.ask("GET", "/api/v1/resources/queues/q/depth"), (404, {"error": "Queue not found"})
        )
        for (status, answer), expected in [
            (self.ask("GET", "/api/v1/push"), (404, "no_such_route")),
            (self.ask("POST", "/api/v1/push"), (400, "bad_body")),
            (self.ask("POST", "/api/v1/ack", {"status": 1}), (400, "bad_body")),
            (self.ask("GET", POP + "&batch=many"), (400, "bad_request")),
            (self.ask("NOT", "HTTP"), (400, "bad_request")),
            (self.push(1, partition="p" * 411), (413, "name_too_long")),
        ]:
            self.assertEqual((status, answer["code"]), expected)
            self.assertTrue(answer["error"])

    def test_a_large_body_gets_plain_text(self):
        self.patch(server, "MAX_REQUEST_BYTES", 10)
        client = self.send("POST", "/api/v1/push", "x" * 10)
        self.assertRegex(client.value(), rb"(?s)\AHTTP/1.1 413.*text/plain")
        self.assertTrue(client.disconnecting)

    def test_a_request_may_arrive_in_pieces_and_ask_to_continue(self):
        client = Client(self)
        request = (
            b"POST /api/v1/push HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n"
            b'Connection: close\r\n\r\nc\r\n{"items":[]}\r\n0\r\n\r\n'
        )
        for byte in request:
            client.connection.dataReceived(bytes([byte]))
        self.assertRegex(client.value(), rb"(?s)\AHTTP/1.1 100.*HTTP/1.1 201.*\[\]\Z")
        self.assertTrue(client.disconnecting)
