"""The status tells the truth about jobs that are not being done."""

from queen.supervisor.policy.observations import Depth, Details, JobInHand
from queen.supervisor.state.verdicts import assess
from tests.policy.rig import EPOCH, PolicyCase, Rig, backlog, laravel, waiting


def lane(rig, index=0):
    return rig.status()["pool_status"][index]


def codes(rig):
    return [issue["code"] for issue in assess(rig.status(), rig.status(), EPOCH)["processing_health_issues"]]


def begin(rig, worker, name, timeout=None):
    rig.report(worker, "busy", timeout)
    rig.reports[worker] = rig.reports[worker]._replace(details=Details(1, jobs=(JobInHand(name, "j1"),)))


class LeaseTests(PolicyCase):
    def died_in_a_job(self):
        rig = self.rig(waiting(min_processes=2, max_processes=2))
        worker = rig.workers()[0]
        begin(rig, worker, "Resize")
        rig.depths["default"] = backlog(30, leased=1, holding=1)
        rig.run(1).exit(worker, -11)
        return rig, worker

    def test_a_wait_for_a_dead_worker_s_lease_is_called_that(self):
        rig, _ = self.died_in_a_job()
        self.assertEqual(codes(rig.run(5)), ["dead_worker_lease"])
        self.assertIn("waiting for the lease of a dead worker on 1 partition", lane(rig)["scaling"]["limit"])
        self.assertIn("inside job Resize (j1)", lane(rig)["last_incident"])
        self.assertNotIn("dead_worker_lease", codes(rig.run(90)))

    def test_not_once_the_job_has_been_handed_back(self):
        rig, worker = self.died_in_a_job()
        rig.policy.handed_back(worker.id, worker.crew.id)
        self.assertEqual(codes(rig.run(5)), [])

    def after_an_outage(self, before, after, make=waiting):
        rig = self.rig(make(min_processes=2, max_processes=4), depths={"default": before}).run(10)
        rig.depths["default"] = "no answer in 5 s"
        rig.run(20).depths["default"] = after
        return rig

    def test_leases_that_a_stalled_broker_gave_to_nobody_are_called_that(self):
        for make in (waiting, laravel):
            rig = self.after_an_outage(backlog(0), backlog(7, leased=3, holding=3), make)
            self.assertEqual(codes(rig.run(3)), [])
            self.assertEqual(codes(rig.run(7)), ["lost_lease"])
            self.assertRegex(lane(rig)["scaling"]["limit"], "3 partitions .* outage, for up to 8. s more")
            self.assertEqual(codes(rig.run(85)), [])

    def test_a_moment_s_miscount_does_not_hide_them_and_their_return_ends_it(self):
        rig = self.after_an_outage(backlog(0), backlog(7, leased=1, holding=1)).run(10)
        rig.occupy(rig.workers()[:1])
        rig.run(1).finish(rig.workers()[:1])
        self.assertEqual(codes(rig.run(1)), ["lost_lease"])
        rig.depths["default"] = backlog(0)
        self.assertEqual(codes(rig.run(2)), [])

    def test_leases_of_another_host_or_of_its_own_workers_are_not_lost(self):
        shared = backlog(0, leased=2)
        self.assertEqual(codes(self.after_an_outage(shared, shared).run(10)), [])
        rig = self.after_an_outage(backlog(0), shared)
        rig.occupy(rig.workers())
        self.assertEqual(codes(rig.run(10)), [])
        rig.tell("pause", None)
        rig.run(2).tell("resume", None)
        self.assertEqual(codes(rig.run(10)), [])

    def test_a_laravel_job_that_may_outlive_its_lease_is_an_incident_from_its_start(self):
        for keys, timeout, incidents in (
            ({}, 300, 1),
            ({}, 0, 1),
            ({}, 80, 0),
            ({"lease_renewal": True}, 300, 0),
        ):
            rig = self.rig(laravel(**keys))
            begin(rig, rig.workers()[0], "Export", timeout)
            self.assertEqual(len(rig.run(4).events("job_outlives_lease")), incidents)
            self.assertEqual(codes(rig.run(60)), ["job_outlives_lease"] * incidents)
            self.assertEqual(len(rig.events("job_outlives_lease")), incidents)
            if incidents:
                self.assertRegex(lane(rig)["last_incident"], "job Export .* retry_after = 90")


class BootTests(PolicyCase):
    def hung(self, **keys):
        rig = Rig(waiting(min_processes=0, **keys))
        rig.new_workers, rig.depths["default"] = "starting", backlog(20, holding=1, partitions=1)
        return rig

    def test_a_worker_that_hangs_in_its_boot_is_joined_by_another(self):
        rig = self.hung().run(10)
        [hung], rig.new_workers = rig.workers(), "idle"
        self.assertEqual((len(rig.run(10).started), rig.drained, rig.size()), (2, [hung], 1))

    def test_it_is_replaced_after_a_bound_that_grows_and_the_fleet_covers_meanwhile(self):
        rig = self.hung()
        self.assertTrue(rig.run(115).policy.pool_named("jobs").can_serve)
        self.assertEqual(rig.run(10).killed, rig.started[:1])
        self.assertFalse(rig.policy.pool_named("jobs").can_serve)
        self.assertEqual(len(rig.run(100).killed), 1)
        rig.finish(rig.workers())
        self.assertTrue(rig.run(2).policy.pool_named("jobs").can_serve)

    def test_a_host_whose_workers_crash_at_boot_stands_down(self):
        rig = self.hung()
        rig.crash = 1
        self.assertFalse(rig.run(3).policy.pool_named("jobs").can_serve)


class WaitTests(PolicyCase):
    def test_it_is_never_less_than_jobs_are_known_to_have_waited(self):
        for reports in ("idle", None):
            rig = Rig(waiting(default_runtime_seconds=0.01))
            rig.new_workers, rig.depths["default"] = reports, backlog(100, leased=1, holding=1)
            if reports:
                rig.occupy(rig.run(1).workers()[:1])
            self.assertGreaterEqual(lane(rig.run(36))["estimated_wait_seconds"], 35)

    def test_it_is_unknown_where_nothing_is_being_done(self):
        rig = self.rig(waiting(), depths={"default": backlog(3)})
        rig.tell("pause", "jobs")
        self.assertIsNone(lane(rig.run(2))["estimated_wait_seconds"])

    def test_under_off_each_queue_shows_its_own(self):
        rig = self.rig(
            waiting(balance="off", queues=("a", "b")), depths={"a": Depth(0, 0, 0, 0), "b": backlog(50)}
        )
        worker = rig.run(1).workers("a")[0]
        details = Details(1, succeeded=4, queues={"b": (4, 0, 0, 2.0)})
        rig.reports[worker] = rig.reports[worker]._replace(jobs=4, worked=2.0, details=details)
        first, second = lane(rig.run(1)), lane(rig, 1)
        self.assertEqual(
            (first["jobs"], first["estimated_wait_seconds"], first["scaling"]["demand"]), (0, 0, "no demand")
        )
        self.assertEqual((second["jobs"], second["runtime_seconds"]), (4, 0.5))
        self.assertGreater(second["estimated_wait_seconds"], 1)
        self.assertIn("workers for the pool's queues together", second["scaling"]["demand"])
