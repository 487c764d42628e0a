"""The provider under holds and limits, and at the bell. The tests write the turns file."""

import os
import time

from queen.supervisor.laravel import provider_source
from tests.laravel.provider import ProviderCase
from tests.laravel.workers import PREFETCH, mode
from tests.support.gateway import Gateway

NEVER = 1e6


class TurnsCase(ProviderCase):
    def rule(self, name, gap, **more):
        return {"gate": str(self.turns_file.with_name(f"gate-{name}")), "gap": gap, **more}

    def hold(self, gap=None, last_gap=None, *, delay=1, timers=None, requeues=0.02):
        """Hold the kind Mail."""
        mail = self.rule("mail", gap, last_gap=last_gap, delay=delay)
        shared = {"timers": self.rule("timers", timers), "requeues": self.rule("requeues", requeues)}
        self.order(held={"default": {"Mail": mail}}, **shared)

    def until_set_aside(self, count):
        self.until(lambda: self.kind("Mail").get("set_aside", 0) >= count, f"{count} set aside")

    def until_finished(self, count):
        self.until(lambda: len(self.app.finished()) >= count, f"{count} finished jobs")

    def until_waiting_in_hand(self):
        self.until(
            lambda: self.leases_file.exists() and self.leases_file.read_text().strip(), "a job in hand"
        )

    def tries(self):
        return [(each.name, each.attempt) for each in self.app.started()]


class HoldTests(TurnsCase):
    def check_others_flow_and_no_try_is_spent(self):
        self.hold()
        mails = self.app.push("default", 5, name="Mail", tries=1)
        self.app.push("default", 70, name="Order")
        worker = self.work("--sleep=50", "--max-jobs=75")
        self.reported("idle", 70)
        self.until_set_aside(20)
        self.assertCounts(succeeded=70)
        self.assertEqual(self.kind("Mail").keys(), {"name", "queue", "set_aside"})
        self.order()
        self.assertEqual(worker.wait(30), 0)
        self.assertEqual(self.tries(), [("Order", 1)] * 70 + [("Mail", 1)] * 5)
        self.assertCountEqual([each.id for each in self.app.finished()[70:]], mails)
        self.assertEqual((self.broker.depth("default", "shop")["pending"], self.log()), (0, ""))

    def test_other_kinds_flow_and_held_jobs_spend_no_try(self):
        self.check_others_flow_and_no_try_is_spent()

    def test_so_it_is_with_prefetch(self):
        self.app.configure(connections=PREFETCH)
        self.check_others_flow_and_no_try_is_spent()

    def test_a_unique_job_keeps_its_lock_and_a_batch_its_count(self):
        self.hold()
        self.app.dispatch("default", name="Mail", sort="Unique")
        self.app.dispatch("default", name="Mail", batch=True, count=2)
        self.work()
        self.until_set_aside(9)
        self.app.dispatch("default", name="Mail", sort="Unique")
        batch = "SELECT pending_jobs || ' ' || failed_jobs FROM job_batches"
        self.assertEqual(self.app.query(batch), ["2 0"])
        self.order()
        self.until(lambda: not self.broker.depth("default", "shop")["pending"], "an empty queue")
        self.until(lambda: self.app.query(batch) == ["0 0"], "the batch")
        self.assertEqual(self.tries(), [("Mail", 1)] * 3)

    def test_timers_are_used_as_their_gate_allows(self):
        self.hold(delay=600, timers=NEVER)
        self.app.push("default", 3, name="Mail")
        self.work()
        self.until_set_aside(6)
        self.assertEqual(
            (self.broker.stats()["timers"], self.broker.depth("default", "shop")["pending"]), (1, 2)
        )
        self.assertEqual(mode(self.turns_file.with_name("gate-timers")), 0o600)

    def test_a_timer_that_is_refused_gives_way_to_a_plain_copy(self):
        self.hold(delay=1e8, timers=0.02, requeues=None)  # beyond the broker's 90 days
        self.app.push("default", 1, name="Mail", tries=1)
        self.work()
        self.until_set_aside(2)
        self.order()
        self.until_finished(1)
        self.assertEqual((self.tries(), self.details().get("problems")), ([("Mail", 1)], None))

    def test_a_job_comes_back_from_its_timer_on_the_same_attempt(self):
        self.hold(timers=0, requeues=None)
        self.app.push("default", 1, name="Mail", payload={"_queen": {"attempts": 1}})
        self.work()
        self.until_set_aside(1)
        self.order()
        self.until_finished(1)
        self.assertEqual(self.tries(), [("Mail", 2)])

    def test_a_last_try_waits_while_earlier_ones_run(self):
        self.hold(gap=0)
        later = int(time.time()) + 600
        for queued, (payload, tries) in enumerate([
            ({}, 2),
            ({"maxTries": 5}, 4),
            ({"maxTries": 9, "maxExceptions": 2}, 1),
            ({"maxTries": 1, "retryUntil": later, "maxExceptions": 4}, 3),
        ]):  # fmt: skip
            [job] = self.app.push("default", 1, name="Mail", throw=True, payload=payload)
            worker = self.work()
            self.until(lambda n=tries: self.kind().get("failed") == n, f"{tries} failures")
            self.until_set_aside(self.kind().get("set_aside", 0) + 2 * queued + 2)
            worker.terminate()
            worker.wait(30)
            self.assertEqual(sum(each.id == job for each in self.app.started()), tries, payload)
        self.assertEqual(self.app.failed(), [])

    def test_workers_share_a_gate(self):
        self.hold(last_gap=NEVER)
        self.app.push("default", 4, name="Mail", tries=1)
        for _ in range(2):
            self.report_file.unlink(missing_ok=True)
            worker = self.work()
            self.until_set_aside(4)
            worker.terminate()
            worker.wait(30)
        self.assertEqual(len(self.app.started()), 1)

    def test_a_gate_that_cannot_be_opened_still_spaces_this_workers_turns(self):
        self.turns_file.with_name("gate-mail").mkdir()
        self.hold(gap=NEVER)
        self.app.push("default", 3, name="Mail")
        self.work()
        self.until_set_aside(6)
        self.assertEqual(len(self.app.started()), 1)

    def test_a_job_is_not_held_past_its_deadline_or_once_it_has_no_tries(self):
        self.hold(delay=600, timers=0)
        [soon] = self.app.push("default", 1, name="Mail", payload={"retryUntil": int(time.time()) + 4})
        [spent] = self.app.push("default", 1, name="Mail", payload={"_queen": {"attempts": 3}})
        self.work()
        self.until_finished(1)
        self.assertEqual(([each.id for each in self.app.started()], self.app.failed()), ([soon], [spent]))

    def test_a_garbled_file_changes_nothing(self):
        self.hold()
        self.app.push("default", 1, name="Mail")
        self.work()
        for garble in (lambda: self.turns_file.write_text('{"held": {\n'), self.turns_file.unlink, str):
            self.until_set_aside(self.kind().get("set_aside", 0) + 5)
            garble()
        self.assertEqual(self.app.started(), [])

    def test_held_jobs_do_not_starve_a_later_queue(self):
        self.hold()
        self.app.push("default", 3, name="Mail")
        self.app.push("low", 3, name="Order")
        self.work("--queue=default,low")
        self.until_finished(3)

    def test_a_put_back_that_fails_is_tried_again_and_reported(self):
        gateway = Gateway.start(self, self.broker.url)
        self.app.configure(broker_url=gateway.url)
        self.hold(requeues=None)
        self.app.push("default", 1, name="Mail", tries=1)
        self.work()
        self.until_waiting_in_hand()
        gateway.refuse()
        self.hold()
        self.until(lambda: self.details().get("problems"), "the problem")
        self.order()
        gateway.restore()
        self.until_finished(1)
        self.assertEqual(self.tries(), [("Mail", 1)])


class InHandTests(TurnsCase):
    def waiting_worker(self):
        self.hold(requeues=None)
        worker = self.work("--timeout=1")
        self.until_waiting_in_hand()
        self.assertEqual((self.report()[0], self.app.started()), ("idle", []))
        return worker

    def test_it_runs_when_the_hold_ends(self):
        self.app.push("default", 1, name="Mail")
        self.waiting_worker()
        self.order()
        self.until_finished(1)
        self.assertNotIn("set_aside", self.kind())

    def test_it_is_put_back_when_the_worker_leaves_or_the_site_goes_down(self):
        self.app.push("default", 1, name="Mail")
        for tell in (lambda worker: worker.terminate(), lambda _: self.leave_file.touch()):
            worker = self.waiting_worker()
            tell(worker)
            self.assertEqual(worker.wait(30), 0)
            self.assertKind("Mail", set_aside=1)
            self.leave_file.unlink(missing_ok=True)
        self.waiting_worker()
        self.app.do("down")
        self.until_held("maintenance")
        self.order()
        self.app.do("up")
        self.until_finished(1)
        self.assertEqual(self.tries(), [("Mail", 1)])

    def test_jobs_with_their_own_partition_keep_their_order_within_their_lease(self):
        self.hold()
        self.app.dispatch("default", name="Mail", partition="tenant", count=2)
        self.app.dispatch("default", name="Order", partition="tenant")
        self.drain("--timeout=1", QUEEN_LARAVEL_RETRY_AFTER="2")
        order = [(each.name, each.number, each.attempt) for each in self.app.started()]
        self.assertEqual(order, [("Mail", 1, 1), ("Mail", 2, 1), ("Order", 1, 1)])
        first, second, _ = self.app.started()
        self.assertGreaterEqual(second.started - first.started, 0.5)

    def test_a_connector_that_cannot_put_jobs_back_is_named(self):
        self.app.provider.write_text(provider_source().replace("'releaseReserved'", "'gone'"))
        self.hold()
        self.app.push("default", 1, name="Mail")
        [problem] = self.drain("--timeout=1", QUEEN_LARAVEL_RETRY_AFTER="2")["problems"]
        self.assertIn("cannot put a job back", problem)
        self.assertEqual(self.tries(), [("Mail", 1)])


class LimitTests(TurnsCase):
    def test_tries_begin_a_gap_apart_over_all_workers(self):
        self.order(limits={"default": self.rule("limit", 0.1)})
        self.app.push("default", 12)
        for _ in range(3):
            self.work("--sleep=50")
        self.until_finished(12)
        began = sorted(each.started for each in self.app.started())
        # A worker may be put off the CPU between its turn and its journal, so single gaps say little.
        self.assertGreater(began[-1] - began[0], 0.9)

    def test_no_job_is_taken_long_before_its_turn_and_other_queues_go_on(self):
        self.order(limits={"default": self.rule("limit", NEVER)})
        self.work("--queue=default,low")
        self.until(lambda: self.details().get("polls"), "an empty poll, which must not use up the turn")
        self.app.push("default", 3, name="Partner")
        self.until_finished(1)
        self.app.push("low", 3, name="Order")
        self.until_finished(4)
        self.assertEqual(self.tries(), [("Partner", 1)] + [("Order", 1)] * 3)
        self.order()
        self.until_finished(6)
        self.assertNotIn("set_aside", self.kind("Partner"))


class BellTests(TurnsCase):
    def setUp(self):
        super().setUp()
        os.mkfifo(self.bell_file)
        self.bell = os.fdopen(os.open(self.bell_file, os.O_RDWR | os.O_NONBLOCK), "rb", 0)
        self.addCleanup(self.bell.close)

    def test_it_rings_from_the_given_run_on_and_not_for_a_held_kind(self):
        held = {"default": {"Held": self.rule("held", 0, last_gap=0)}}
        self.order(bell="3-0", heard_at=1e12, ring_after={"default": {"Mail": 3}}, held=held)
        for name, count, rings in [("Mail", 4, 2), ("Order", 1, 1), ("Held", 2, 0)]:
            self.app.push("default", count, name=name, throw=True)
            self.drain()
            self.assertEqual(self.bell.read(100) or b"", b"3-0\n" * rings)

    def test_the_job_is_not_tried_again_before_the_master_has_answered(self):
        self.app.provider.write_text(provider_source().replace("ANSWER_SECONDS = 0.5", "ANSWER_SECONDS = 50"))
        self.order(bell="3-0", heard_at=time.monotonic())
        self.app.push("default", 1, name="Mail", throw=True)
        self.work()
        self.until(lambda: self.bell.read(100), "the bell")
        self.assertKind("Mail", failed=1, missed=1, waits=1)
        held = {"default": {"Mail": self.rule("mail", None)}}
        self.order(heard_at=time.monotonic(), held=held, requeues=self.rule("requeues", 0.02))
        self.until_set_aside(1)
        self.assertEqual(self.tries(), [("Mail", 1)])

    def test_a_master_that_never_answers_costs_no_job(self):
        self.order(bell="3-0")
        self.app.push("default", 1, 0.7, throw=True, timeout=1, tries=1)
        self.drain()
        self.assertCounts(failed=1, dead=1)
