"""One idle Laravel worker is woken for each job."""

from queen.supervisor.policy.actions import Wake
from queen.supervisor.policy.observations import Depth, Details
from tests.policy.rig import PolicyCase, Rig, backlog, laravel


class Woken(Rig):
    def __init__(self, wakes=True, **keys):
        super().__init__(laravel(balance="simple", processes=4, **keys))
        self.woken, self.wakes = [], wakes
        self.run(1)

    def report(self, worker, activity, timeout=None):
        super().report(worker, activity, timeout)
        self.reports[worker] = self.reports[worker]._replace(details=Details(1, wakes=self.wakes))

    def hear(self, action):
        super().hear(action)
        if isinstance(action, Wake):
            self.woken.append(self.policy.workers[action.worker])


class WakingTests(PolicyCase):
    def test_jobs_that_come_close_together_each_get_another_worker(self):
        rig = Woken().run(4)
        for queues in (["default"], ["default", "default"], ["elsewhere"]):
            rig.tell("pushed", "queen", queues)
        self.assertEqual((len(rig.woken), len(set(rig.woken))), (3, 3))

    def test_a_worker_that_has_just_become_busy_is_passed_over(self):
        rig = Woken().run(4)
        rig.occupy(rig.alive[:3])
        rig.tell("pushed", "queen", ["default"] * 9)
        self.assertEqual(rig.woken, rig.alive[3:])

    def test_only_that_queues_workers_are_woken_unless_the_queue_is_unknown(self):
        rig = Woken(queues=("a", "b")).run(4)
        rig.tell("pushed", "queen", ["b"])
        rig.tell("pushed_somewhere", "queen")
        self.assertEqual([worker.crew.id.name for worker in rig.woken], ["b", "a", "b"])

    def test_an_idle_pool_and_workers_that_cannot_be_woken_are_left_alone(self):
        self.assertEqual(Woken().run(30).woken, [])
        rig = Woken(wakes=False).run(4)
        rig.tell("pushed", "queen", ["default"])
        self.assertEqual(rig.woken, [])

    def test_a_depth_shows_free_jobs_that_no_push_did(self):
        for depth, workers in ((backlog(2), 2), (backlog(9, 1, partitions=1), 0), (Depth(5, holding=1), 1)):
            rig = Woken().run(4)
            rig.depths["default"] = depth
            self.assertEqual(len(rig.run(1).woken), workers)

    def test_jobs_that_the_broker_withholds_wake_a_worker_no_oftener_than_it_polls(self):
        rig = Woken(sleep=3).run(4)
        rig.depths["default"] = backlog(50)
        self.assertLessEqual(len(rig.run(30).woken), 4 * 10)

    def test_the_job_behind_that_of_a_worker_that_leaves_is_taken(self):
        rig = Woken().run(4)
        rig.occupy(rig.alive[:1])
        rig.run(4).finish(rig.alive[:1])
        rig.exit(rig.alive[0])
        self.assertEqual(len(rig.woken), 1)
