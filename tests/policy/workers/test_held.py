"""Workers that take no jobs on purpose."""

from queen.supervisor.policy.observations import Details
from queen.supervisor.state.verdicts import assess
from tests.policy.rig import EPOCH, PolicyCase, Rig, backlog, laravel, waiting


def assessed(rig):
    return assess(rig.status(), rig.status(), EPOCH)


class HeldTests(PolicyCase):
    def assertHeld(self, rig, held, words):
        rig.depths["default"] = backlog(500)
        status = assessed(rig.run(200))
        [lane] = status["pool_status"]
        self.assertEqual((lane["running"], lane["held"], status["processing_healthy"]), (1, held, True))
        self.assertIn(words, lane["scaling"]["limit"])
        self.assertEqual((lane["estimated_wait_seconds"], rig.events("not_consuming")), (None, []))

    def test_maintenance_mode_is_a_state_and_a_restart_is_as_quick_as_ever(self):
        for reports in ("idle", None):
            rig = Rig(laravel())
            rig.new_workers = reports
            rig.run(5).policy.maintenance_read("jobs", True)
            self.assertHeld(rig, "maintenance", "maintenance mode")
            rig.new_workers = None
            rig.tell("reconfigure", rig.policy.config, restarted=["jobs"])
            self.assertEqual([roll.fault for roll in rig.run(4).rolls], [None])
            rig.policy.maintenance_read("jobs", False)
            self.assertEqual((rig.run(3).size(), rig.events("not_consuming")), (10, []))

    def test_so_is_a_pause_that_the_workers_report(self):
        rig = self.rig(laravel())
        [worker] = rig.workers()
        rig.reports[worker] = rig.reports[worker]._replace(details=Details(1, held="paused"))
        self.assertHeld(rig, "paused", "queue:pause")

    def test_a_pool_that_is_held_back_fails_readiness_and_the_others_run(self):
        rig = self.rig(
            laravel("new", held_back="upgrade the supervisor"),
            laravel("old"),
            depths={"default": backlog(30)},
        )
        status = assessed(rig.run(5))
        self.assertEqual(
            [(lane["running"], lane["ready"]) for lane in status["pool_status"]], [(0, False), (3, True)]
        )
        self.assertEqual([issue["code"] for issue in status["readiness_issues"]], ["pool_held_back"])
        rig.tell("reconfigure", rig.policy.config, restarted=["new", "old"])
        self.assertEqual(([roll.fault for roll in rig.run(9).rolls], rig.workers(pool="new")), ([None], []))


class WithheldTests(PolicyCase):
    def poll_in_vain(self, rig, seconds):
        for _ in range(seconds):
            for worker in rig.workers():
                polls = (rig.reports[worker].details or Details(1)).polls + 1
                rig.reports[worker] = rig.reports[worker]._replace(details=Details(1, polls=polls))
            rig.run(1)

    def test_jobs_that_the_broker_holds_back_are_no_reason_to_grow_or_to_blame_the_workers(self):
        for pool, most_starts in ((waiting(), 1), (laravel(balance_max_shift=1, balance_cooldown=3), 2)):
            rig = self.rig(pool)
            self.poll_in_vain(rig, 5)
            rig.depths["default"] = backlog(500)
            self.poll_in_vain(rig, 150)
            self.assertEqual((rig.size(), assessed(rig)["processing_healthy"]), (1, True))
            self.assertLessEqual(len(rig.started), most_starts)
            self.assertIn("holding the waiting jobs back", rig.status()["pool_status"][0]["scaling"]["limit"])
            rig.occupy(rig.workers())
            self.assertGreater(rig.run(4).size(), 1)
