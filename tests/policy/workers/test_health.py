"""Drains, their deadlines, and workers that are alive but unwell."""

import itertools

from queen.supervisor.policy.observations import Details, JobInHand, Report
from queen.supervisor.state.verdicts import assess
from tests.policy.rig import EPOCH, PolicyCase, Rig, backlog, laravel

MIB = 2**20


class DrainTests(PolicyCase):
    def moved_off_a_job(self, new_workers="idle", **keys):
        """A rig whose one draining worker is in a job with no time limit."""
        rig = Rig(laravel(queues=("high", "default"), min_processes=0, max_processes=2, **keys))
        rig.new_workers, rig.obedient, rig.depths["default"] = new_workers, False, backlog(50)
        rig.run(2)
        if new_workers:
            rig.occupy(rig.workers(), timeout=0)
        rig.depths = {"high": backlog(5), "default": backlog(48, leased=2)}
        self.assertEqual(len(rig.run(2).drained), 1)
        return rig

    def test_a_drain_that_we_chose_outlasts_the_grace_while_the_job_runs(self):
        rig = self.moved_off_a_job()
        self.assertEqual(rig.run(3000).killed, [])
        self.assertEqual(rig.run(700).killed, rig.drained)
        self.assertIn("(max_drain_seconds)", rig.log())
        self.assertEqual(rig.crew().staff.forced_kills, 1)

    def test_a_command_that_reports_nothing_gets_the_grace(self):
        rig = self.moved_off_a_job(None, command=("work",), graceful=True)
        self.assertEqual(rig.run(70).killed, [])
        self.assertEqual(rig.run(10).killed, rig.drained)
        self.assertIn("(shutdown_grace)", rig.log())

    def test_or_max_drain_seconds_once_that_is_set(self):
        rig = self.moved_off_a_job(None, command=("work",), graceful=True, max_drain_seconds=200)
        self.assertEqual(rig.run(190).killed, [])
        self.assertEqual(rig.run(20).killed, rig.drained)

    def test_max_drain_seconds_holds_below_the_grace_but_not_for_terminate(self):
        rig = self.moved_off_a_job(max_drain_seconds=6)
        self.assertEqual(rig.run(3).killed, [])
        self.assertEqual(rig.run(4).killed, rig.drained)
        self.assertIn("(max_drain_seconds)", rig.log())
        rig.tell("terminate")
        self.assertEqual(len(rig.run(70).killed), 1)
        self.assertEqual(rig.run(10).alive, [])

    def test_workers_that_sit_in_stopping_are_replaced_unsignalled_and_do_not_pile_up(self):
        rig = self.rig(laravel(min_processes=2, max_processes=2)).run(5)
        stuck = []
        for seconds in (4.5, 1, 1):
            stuck.append(rig.workers()[0])
            rig.report(stuck[-1], "stopping")
            self.assertNotIn(stuck[-1], rig.run(seconds).workers())
            self.assertEqual(rig.sizes(), {"default": 2})
        self.assertEqual((rig.drained, rig.killed), ([], stuck[:1]))
        self.assertEqual(rig.run(80).killed, stuck)

    def test_a_timeout_is_told_as_one_however_slowly_its_worker_ends(self):
        rig = self.rig(laravel())
        [worker] = rig.workers()
        rig.reports[worker] = Report("stopping", rig.now, 1, details=Details(1, jobs=(JobInHand("Send"),)))
        self.assertEqual(rig.run(6).crew().staff.slow_to_exit(), [worker])
        rig.exit(worker, -9, "timeout")
        self.assertIn("after job Send passed its timeout", rig.log())
        self.assertEqual((rig.crew().staff.exits, rig.events("worker_problem")), ({"timeout": 1}, []))

    def test_laravel_is_waited_for_while_its_queue_has_a_lease_even_with_no_report(self):
        rig = self.moved_off_a_job(None)
        self.assertEqual(rig.run(1000).killed, [])
        rig.depths["default"] = backlog(0)
        self.assertEqual(rig.run(15).killed, rig.drained[:1])

    def test_a_pause_waits_for_jobs_and_terminate_alone_cuts_every_deadline_to_the_grace(self):
        for reports in ("idle", None):
            rig = self.moved_off_a_job(reports).run(100)
            if reports:
                rig.occupy(rig.workers("high"), timeout=0)
            rig.tell("pause", None)
            self.assertEqual(rig.run(1000).killed, [])
            rig.tell("terminate")
            self.assertEqual(rig.run(74).killed, [])
            self.assertEqual((len(rig.run(2).killed), rig.alive), (3, []))

    def test_terminate_signals_all_pools_at_once(self):
        rig = self.rig(laravel("a", min_processes=2), laravel("b", min_processes=3))
        rig.tell("terminate")
        self.assertEqual(rig.drained, rig.started)

    def test_pause_reads_and_starts_nothing_until_continue(self):
        rig = self.rig(laravel(), depths={"default": backlog(30)})
        rig.tell("pause", None)
        rig.reads.clear()
        self.assertEqual((rig.run(60).alive, rig.reads), ([], []))
        rig.tell("resume", None)
        self.assertEqual(rig.run().size(), 3)

    def test_a_paused_pool_keeps_its_depth_and_the_master_stays_ready(self):
        rig = self.rig(laravel("a"), laravel("b"), depths={"default": backlog(30)})
        rig.tell("pause", "a")
        status = rig.run(10).status()
        self.assertEqual(
            [(lane["desired"], lane["depth"]) for lane in status["pool_status"]], [(0, 30), (3, 30)]
        )
        self.assertTrue(assess(status, status, EPOCH)["processing_healthy"])
        rig.tell("resume", "a")
        self.assertEqual(rig.run().size(), 6)


class SicknessTests(PolicyCase):
    def test_a_worker_frozen_in_a_job_is_killed_and_replaced(self):
        rig = self.rig(laravel(timeout=60))
        [worker] = rig.workers()
        rig.occupy([worker])
        self.assertEqual(rig.run(68).killed, [])
        self.assertEqual((rig.run(5).killed, rig.size()), ([worker], 1))
        self.assertIn("past its timeout of 60 s", rig.status()["pool_status"][0]["last_incident"])

    def test_a_report_that_cannot_be_read_is_no_sign_of_freezing(self):
        rig = self.rig(laravel())
        [worker] = rig.workers()
        rig.occupy([worker])
        rig.run(5).reports.clear()
        rig.obedient = False
        rig.run(200).tell("reconfigure", rig.policy.config, restarted=["jobs"])
        self.assertEqual((rig.run(200).drained, rig.killed), ([worker], []))

    def test_a_job_may_have_a_longer_timeout_of_its_own(self):
        rig = self.rig(laravel(timeout=60))
        rig.occupy(rig.workers(), timeout=600)
        self.assertEqual(rig.run(600).killed, [])
        self.assertEqual(len(rig.run(20).killed), 1)

    def test_a_worker_frozen_while_exiting_is_killed(self):
        rig = self.rig(laravel())
        rig.report(rig.workers()[0], "stopping")
        self.assertEqual(len(rig.run(80).killed), 1)
        self.assertIn("frozen: exiting", rig.log())

    def test_only_memory_far_past_the_limit_recycles_a_worker(self):
        rig = self.rig(laravel(memory=128))
        [worker] = rig.workers()
        rig.tell("memory_read", worker.id, 200 * MIB)
        self.assertEqual(rig.drained, [])
        rig.tell("memory_read", worker.id, 300 * MIB)
        self.assertEqual((rig.drained, rig.size()), ([worker], 1))
        self.assertIn("300 MiB resident, far past memory (128 MiB)", rig.crew().staff.last_incident)

    def test_workers_of_one_age_are_recycled_apart(self):
        rig = self.rig(laravel(command=("work",), min_processes=10, max_time=1000)).run(1001)
        times = sorted(worker.drained_at for worker in rig.drained)
        self.assertEqual((len(times), rig.size()), (10, 10))
        self.assertTrue(min(b - a for a, b in itertools.pairwise(times)) > 2, times)

    def test_laravel_is_never_signalled_for_its_age_and_gets_lifetimes_that_differ(self):
        rig = self.rig(laravel(min_processes=10, max_time=1000)).run(1100)
        lifetimes = {int(word[11:]) for each in rig.launches for word in each.argv if "--max-time=" in word}
        self.assertEqual((rig.drained, len(lifetimes), max(lifetimes)), ([], 10, 1000))
        self.assertGreaterEqual(min(lifetimes), 850)

    def test_nor_for_its_size_while_it_may_be_in_a_job(self):
        rig = Rig(laravel(memory=128))
        rig.new_workers, rig.depths["default"] = None, backlog(0, leased=1)
        rig.run(5).tell("memory_read", rig.workers()[0].id, 300 * MIB)
        self.assertEqual(rig.drained, [])

    def test_workers_that_leave_free_jobs_lying_are_reported_and_not_restarted(self):
        for reports in ("idle", None):
            rig = Rig(laravel())
            rig.new_workers, rig.depths["default"] = reports, backlog(5)
            status = rig.run(200).status()
            codes = [issue["code"] for issue in assess(status, status, EPOCH)["readiness_issues"]]
            self.assertEqual((codes, len(rig.events("not_consuming"))), (["pool_not_consuming"], 1))
            self.assertEqual(rig.drained + rig.killed, [])
            rig.depths.clear()
            self.assertEqual(len(rig.run(2).events("consuming")), 1)

    def test_jobs_behind_a_lease_are_not_free(self):
        rig = self.rig(laravel(min_processes=3), depths={"default": backlog(50, leased=1, holding=1)})
        self.assertEqual(rig.run(200).events("not_consuming"), [])
