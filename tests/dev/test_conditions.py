"""Deadlines, slow commits, the places for heavy reads and a shortage of memory."""

from tests.dev.case import POP, ApiCase

DEPTH = "/api/v1/resources/queues/q/depth?group=g"
WATCH = {"entries": [{"queue": "q", "partition": "quiet", "offset": 0}], "maxWaitMs": 20_000}


class ConditionsCase(ApiCase):
    def setUp(self):
        super().setUp()
        self.push(1)

    def suffer(self, **conditions):
        return self.ask("POST", "/dev/conditions", conditions)

    def answer_after(self, client, seconds):
        self.clock.advance(seconds - 0.001)
        self.assertIsNone(client.answer())
        self.clock.advance(0.002)
        return client.answer()


class DeadlineTests(ConditionsCase):
    def test_a_pop_stops_looking_before_its_timeout(self):
        self.ask("GET", POP)
        for timeout, seconds in (200, 0.1), (1000, 0.7), (4000, 3.7):
            client = self.send("GET", f"{POP}&wait=true&timeout={timeout}")
            self.assertEqual(self.answer_after(client, seconds), (204, None))

    def test_a_lease_that_misses_the_deadline_is_taken_back_and_not_counted(self):
        self.suffer(commit_seconds=0.25)
        hasty, patient = [self.send("GET", f"{POP}&wait=true&timeout={timeout}") for timeout in (200, 2000)]
        status, answer = self.answer_after(hasty, 0.2)
        self.assertEqual((status, answer["code"]), (503, "timeout"))
        self.assertIn(b"Retry-After: 1", hasty.value())
        self.answer_after(patient, 0.25)
        self.assertEqual((self.message(patient)["deliveryAttempt"], self.stats()["pop_timeouts"]), (1, 1))

    def test_a_slow_write_takes_effect_late_even_if_its_client_has_gone(self):
        message = self.message(self.send("GET", POP))
        self.suffer(commit_seconds=2)
        self.send("POST", "/api/v1/ack", message).connection.connectionLost()
        self.assertEqual(self.ask("GET", DEPTH)[1]["pending"], 1)
        self.clock.advance(2)
        self.assertEqual(self.ask("GET", DEPTH)[1]["pending"], 0)

    def test_a_late_answer_keeps_its_lease_and_spends_an_attempt(self):
        self.suffer(late_pop_seconds=6)
        self.send("GET", POP + "&timeout=200&leaseSeconds=10").connection.connectionLost()
        self.clock.advance(9)
        self.assertEqual(self.ask("GET", DEPTH)[1]["processing"], 1)
        self.clock.advance(1)
        _, answer = self.answer_after(self.send("GET", POP + "&timeout=200"), 6)
        self.assertEqual(answer["messages"][0]["deliveryAttempt"], 2)

    def test_a_bad_condition_changes_nothing(self):
        for bad in {"commit_seconds": -1}, {"slow": 1}:
            self.assertEqual(self.suffer(memory_percent=99, **bad)[0], 400)
        self.assertEqual(set(self.suffer()[1].values()), {0})


class PlacesTests(ConditionsCase):
    def test_parked_fetches_can_take_every_place_but_never_stop_a_pop(self):
        watches = [self.send("POST", "/api/v1/fetch", WATCH) for _ in range(32)]
        status, answer = self.answer_after(self.send("GET", DEPTH), 2)
        self.assertEqual((status, answer["code"], self.ask("GET", POP)[0]), (503, "busy", 200))
        self.assertEqual(self.stats()["busy"], {"depth": 1, "fetch": 0})

        gone, *waiting = [self.send("GET", DEPTH) for _ in range(3)]
        gone.connection.connectionLost()
        watches[0].connection.connectionLost()
        self.clock.advance(0)
        self.assertEqual([client.answer()[0] for client in waiting], [200, 200])
        self.push(2)
        self.assertEqual(self.stats()["places"], {"taken": 0, "most_taken": 32})

    def test_a_slow_read_holds_its_place_until_it_is_answered_or_abandoned(self):
        self.suffer(read_seconds=1)
        slow, abandoned = self.send("GET", DEPTH), self.send("POST", "/api/v1/fetch", WATCH)
        self.assertEqual(self.stats()["places"]["taken"], 2)
        abandoned.connection.connectionLost()
        self.assertEqual(self.answer_after(slow, 1)[0], 200)
        self.assertEqual((self.stats()["places"]["taken"], self.stats()["parked"]["fetch"]), (0, 0))

    def test_a_shortage_of_memory_stops_heavy_reads_and_then_pushes_but_not_work(self):
        for percent, expected in (80, [200, 201, 200]), (81, [503, 201, 200]), (91, [503, 503, 503]):
            self.suffer(memory_percent=percent)
            answers = self.ask("GET", DEPTH), self.push(2), self.ask("POST", "/api/v1/kv", {"operations": []})
            self.assertEqual([status for status, _ in answers], expected)
            message = self.message(self.send("GET", POP))
            self.assertTrue(self.ask("POST", "/api/v1/ack", message)[1][0]["success"])
        self.assertEqual({answer["code"] for _, answer in answers}, {"memory_pressure"})
