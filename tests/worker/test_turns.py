"""Holds, limits and the bell, with the test in the master's place."""

import fcntl
import json
import math
import os
import select
import signal
import time
from itertools import pairwise

from queen.supervisor.worker.taking.turns import Turns
from tests.support.case import Case
from tests.worker.case import WorkerCase
from tests.worker.tap import Tap


class GateTests(Case):
    def setUp(self):
        self.file, self.gate = self.folder() / "turns", self.folder() / "gate"

    def turns(self, **hold):
        self.file.write_text(
            json.dumps({"held": {"q": {"mail": {"gate": str(self.gate), **hold}}}}) + "\nold"
        )
        return Turns(str(self.file), None)

    def test_workers_share_a_gate_and_a_last_try_needs_the_longer_gap(self):
        one, other = (self.turns(gap=100, last_gap=1000) for _ in range(2))
        self.gate.write_text(str(time.monotonic() - 101))
        self.assertGreater(one.take_turn("q", "mail", is_last=True), 800)
        self.assertEqual(one.take_turn("q", "mail", is_last=False), 0)
        self.assertGreater(other.take_turn("q", "mail", is_last=False), 50)
        self.assertEqual(other.take_turn("q", "order", is_last=True), 0)

    def test_no_gap_means_no_turn(self):
        turns = self.turns(gap=0, last_gap=None)
        self.assertEqual([turns.take_turn("q", "mail", is_last) for is_last in (False, True)], [0, math.inf])

    def test_a_gate_that_makes_no_sense_was_last_used_long_ago(self):
        for text in ("", "words", "nan", str(time.monotonic() + 10**6)):
            self.gate.write_text(text)
            self.assertEqual(self.turns(gap=100).take_turn("q", "mail", False), 0)

    def test_a_gate_that_is_in_use_is_tried_again_in_a_moment(self):
        with self.gate.open("w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            self.assertTrue(0 < self.turns(gap=100).take_turn("q", "mail", False) < 0.1)

    def test_without_a_gate_the_workers_own_last_turn_counts(self):
        self.gate = self.gate / "missing" / "gate"
        turns = self.turns(gap=100)
        self.assertEqual([bool(turns.take_turn("q", "mail", False)) for _ in range(2)], [False, True])


class TurnsCase(WorkerCase):
    def variables(self):
        return {
            **super().variables(),
            "QUEEN_SUPERVISOR_TURNS_FILE": "turns",
            "QUEEN_SUPERVISOR_BELL_FILE": "bell",
        }

    def order(self, **orders):
        (self.home / "turns").write_text(json.dumps(orders) + "\n")

    def hold(self, gap=None, last_gap=None, **orders):
        self.order(
            held={self.queue: {"mail": {"gate": "mail.gate", "gap": gap, "last_gap": last_gap}}}, **orders
        )

    def push_mails(self, count, **job):
        mails = [{"name": f"mail-{n}", "kind": "mail", **job} for n in range(count)]
        self.broker.push(self.queue, mails, partitions=count)

    def wait_until_held(self, count):
        self.wait(lambda: self.kinds().get("mail", {}).get("waiting") == count, f"{count} held jobs")


class HoldTests(TurnsCase):
    def test_held_jobs_wait_in_their_places_while_other_kinds_flow(self):
        self.hold()
        self.push_mails(3)
        self.push("behind", partition="p0")
        self.push("order", partition="orders")
        self.start()
        self.wait_until_held(3)
        self.wait_for("end", "order")
        self.assertEqual((self.names("start"), self.outcomes()["backing_off"]), (["order"], 3))
        self.assertEqual(self.kinds()["mail"]["set_aside"], 3)
        (self.home / "turns").write_text("{half a line")
        self.push("later", partition="orders")
        self.wait_for("end", "later")
        self.assertEqual(len(self.names("start")), 2)
        self.order()
        self.wait_until_done()
        self.assertLess(self.names("end").index("mail-0"), self.names("end").index("behind"))

    def test_earlier_tries_probe_and_last_tries_wait_for_the_mend(self):
        self.hold(gap=0.05)
        self.push_mails(3, fails_until="mended")
        self.start("--backoff=0")
        self.wait(lambda: self.outcomes().get("failed") == 6, "the probes")
        self.wait_until_held(3)
        self.assertEqual(self.attempts("mail-0"), [1, 2])
        self.release("mended")
        self.order()
        self.wait_until_done()
        self.assertEqual((self.dead_letters(), self.attempts("mail-0")), ({}, [1, 2, 3]))

    def test_many_held_jobs_outlast_a_stop_and_a_kill_unspent_at_a_few_writes(self):
        tap = Tap(self, self.broker)
        writes = []
        tap.refuse_body = lambda body: "put" in str(body) and writes.append(body)
        self.hold()
        self.push_mails(260)
        for number, url in [(signal.SIGTERM, tap.url), (signal.SIGKILL, self.broker.url)]:
            worker = self.start("--tries=1", QUEEN_URLS=url)
            self.wait_until_held(260)
            worker.send_signal(number)
            worker.wait()
            (self.home / "report").unlink()
        self.hand_back()
        self.order()
        self.start("--tries=1", "--concurrency=8", QUEEN_URLS=tap.url)
        self.wait_until_done()
        self.assertEqual((len(self.events("end")), self.dead_letters()), (260, {}))
        # A few, and not one for each job. Two hold them all, but a poll that is open at the stop can
        # take back a job that was just handed on, which then needs a write of its own.
        self.assertLess(len(writes), 10)
        self.assertLess(tap.count("/kv"), 260)

    def test_once_free_they_go_to_other_workers_if_this_one_is_busy(self):
        self.hold()
        self.push_mails(2)
        self.start(QUEEN_SUPERVISOR_REPORT_FILE="report")
        self.wait_until_held(2)
        self.push("long", partition="long", until="never")
        self.wait_for("start", "long")
        self.order()
        self.assert_exits(self.start("--max-jobs=2", QUEEN_SUPERVISOR_REPORT_FILE="other"), 0)
        self.assertEqual(sorted(self.names("end")), ["mail-0", "mail-1"])


class LimitTests(TurnsCase):
    def limit(self, gap):
        self.order(limits={self.queue: {"gate": "limit.gate", "gap": gap}})

    def test_tries_of_all_workers_begin_a_gap_apart(self):
        self.limit(0.1)
        self.push_mails(8, retry=0)
        for name in "ab":
            self.start("--concurrency=3", QUEEN_SUPERVISOR_REPORT_FILE=name)
        self.wait_until_done()
        starts = sorted(event["at"] for event in self.events("start"))
        self.assertEqual(len(starts), 16)
        self.assertGreater(sum(later - earlier for earlier, later in pairwise(starts)), 1.3)

    def test_jobs_stay_at_the_broker_until_a_turn_is_near(self):
        self.limit(600)
        self.push_mails(3)
        worker = self.start("--concurrency=3")
        self.wait(lambda: self.outcomes().get("succeeded"), "the first job")
        self.assertNotIn("backing_off", self.outcomes())
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertEqual(len(self.events("start")), 1)


class BellTests(TurnsCase):
    def test_a_run_of_misses_is_heard_before_any_further_try(self):
        os.mkfifo(self.home / "bell")
        bell = os.open(self.home / "bell", os.O_RDWR)
        self.addCleanup(os.close, bell)
        self.order(bell="3-0", ring_after={self.queue: {"mail": 2}})
        self.push_mails(5, fails_until="never")
        patient = self.application(
            "from queen.supervisor.worker.taking import turns\nturns.ANSWER_SECONDS = 20"
        )
        self.start("--tries=1", target=patient)
        self.wait(lambda: select.select([bell], [], [], 0)[0], "the bell")
        self.assertEqual((os.read(bell, 99), len(self.kinds()["mail"]["run"])), (b"3-0\n", 2))
        self.hold(bell="3-0", heard_at=time.monotonic())
        self.wait_until_held(3)
        self.assertEqual(len(self.dead_letters()), 2)
