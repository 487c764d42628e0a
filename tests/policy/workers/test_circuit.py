"""What follows a worker's exit."""

import itertools

from tests.policy.rig import PolicyCase, Rig, laravel


def state(rig):
    [lane] = rig.status()["pool_status"]
    return lane["restart_state"], lane["restart_failures"]


class CircuitTests(PolicyCase):
    def failing(self, count=1):
        rig = Rig(laravel(min_processes=count))
        rig.crash = 1
        return rig

    def test_back_off_doubles_to_its_cap_and_never_gives_up(self):
        rig = self.failing().run(200)
        starts = [worker.started_at for worker in rig.started]
        gaps = [round(later - earlier - 0.13) for earlier, later in itertools.pairwise(starts)]
        self.assertEqual(gaps, [1, 2, 4, 8, 30, 30, 30, 30, 30, 30])
        self.assertEqual(state(rig), ("open", 11))

    def test_an_open_circuit_admits_one_probe_and_closes_when_it_has_finished_a_job(self):
        rig = self.failing(5).run(1)
        rig.crash = None
        self.assertEqual((rig.run(28).size(), state(rig)), (0, ("open", 5)))
        self.assertEqual((rig.run(10).size(), state(rig)), (1, ("probe", 5)))
        rig.occupy(rig.workers())
        rig.finish(rig.workers())
        self.assertEqual((rig.run(2).size(), state(rig)), (5, ("closed", 0)))

    def test_a_probe_that_lives_for_stable_after_closes_it_too(self):
        rig = self.failing(5).run(1)
        rig.crash = None
        self.assertEqual(rig.run(85).size(), 1)
        self.assertEqual((rig.run(10).size(), state(rig)), (5, ("closed", 0)))

    def test_below_five_failures_no_probe_is_needed(self):
        rig = self.failing(3).run()
        rig.crash = None
        self.assertEqual((rig.run(5).size(), state(rig)), (3, ("backoff", 3)))

    def test_a_worker_from_before_the_crash_does_not_reset_the_count(self):
        rig = self.rig(laravel(min_processes=2)).run(2)
        veteran, other = rig.workers()
        rig.crash = 1
        rig.exit(other, 1)
        rig.occupy([veteran])
        rig.finish([veteran])
        self.assertEqual(state(rig.run(100))[0], "open")

    def test_planned_exits_are_replaced_at_once_with_no_penalty(self):
        rig = self.rig(laravel())
        for code, marker in ((0, "restart"), (12, "memory"), (-9, "timeout")) * 3:
            rig.exit(rig.workers()[0], code, marker)
            self.assertEqual((rig.size(), state(rig)), (1, ("closed", 0)))

    def test_a_marker_with_the_wrong_status_is_a_crash(self):
        for code, marker in ((12, None), (-9, None), (1, "memory"), (12, "timeout")):
            rig = self.rig(laravel())
            rig.exit(rig.workers()[0], code, marker)
            self.assertEqual((rig.size(), state(rig)), (0, ("backoff", 1)))

    def test_any_exit_after_stable_after_is_no_crash(self):
        rig = self.rig(laravel()).run(61)
        rig.exit(rig.workers()[0], 255)
        self.assertEqual((rig.size(), state(rig)), (1, ("closed", 0)))

    def test_an_instant_exit_0_is_a_crash_only_if_the_worker_says_it_did_no_job(self):
        rig = self.rig(laravel(max_jobs=1))
        rig.occupy(rig.workers())
        rig.finish(rig.workers())
        rig.exit(rig.workers()[0])
        self.assertEqual((rig.size(), state(rig)), (1, ("closed", 0)))
        rig.exit(rig.workers()[0])
        self.assertEqual((rig.size(), state(rig)), (0, ("backoff", 1)))

    def test_instant_exits_of_silent_workers_are_spaced_by_a_second(self):
        rig = self.failing()
        rig.crash = 0
        self.assertEqual((len(rig.run(20).started), state(rig)), (20, ("closed", 0)))

    def test_a_death_in_a_job_is_told_as_that_though_the_worker_was_leaving(self):
        rig = self.rig(laravel())
        rig.obedient = False
        rig.occupy(rig.alive)
        rig.tell("pause", None)
        rig.exit(rig.alive[0], -11)
        [note] = rig.events("exit")
        self.assertRegex(note.message, "SIGSEGV inside a job, while it was leaving")
        self.assertEqual((note.level, state(rig)), ("warn", ("closed", 0)))

    def test_a_draining_worker_s_exit_is_never_a_crash(self):
        rig = self.rig(laravel())
        rig.obedient = False
        rig.tell("pause", None)
        rig.exit(rig.alive[0], 1)
        self.assertEqual(state(rig), ("closed", 0))
