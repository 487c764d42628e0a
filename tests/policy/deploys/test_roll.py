"""Reloads and restarts."""

import contextlib

from attrs import evolve

from queen.supervisor.policy.deploys.roll import READY_SECONDS
from queen.supervisor.policy.words import Refused
from tests.policy.rig import PolicyCase, backlog, configured, laravel
from tests.support.readers import check_status


def faults(rig):
    return [roll.fault for roll in rig.rolls]


def four(name="jobs", **keys):
    return laravel(name, **{"min_processes": 4, "max_processes": 4, **keys})


class RollTests(PolicyCase):
    def restart(self, rig, **keywords):
        return rig.tell("reconfigure", rig.policy.config, restarted=list(rig.policy.config.pools), **keywords)

    def reload(self, rig, *pools, **top):
        return rig.tell("reconfigure", configured(*pools, **top))

    def test_an_old_worker_leaves_only_when_a_new_one_is_ready(self):
        rig = self.rig(four())
        old, rig.new_workers = rig.workers(), "starting"
        self.assertEqual(self.restart(rig).total, 4)
        self.assertEqual((len(rig.run(20).started), rig.drained), (5, []))
        rig.new_workers = "idle"
        rig.report(rig.started[-1], "idle")
        self.assertEqual((set(rig.run(2).drained), rig.size(), faults(rig)), (set(old), 4, [None]))

    def test_a_worker_that_reports_nothing_proves_itself_by_staying_up(self):
        rig = self.rig(four(min_processes=0, command=("work",)))
        rig.new_workers, rig.depths["default"] = None, backlog(10)
        self.restart(rig.run(5))
        self.assertEqual(rig.run(2.5).drained, [])
        self.assertEqual((len(rig.run(1).drained), faults(rig)), (1, [None]))

    def test_an_early_exit_0_is_excused_by_max_time_as_in_maintenance_mode(self):
        for max_time in (3600, 0):
            rig = self.rig(four(max_time=max_time))
            rig.new_workers = None
            self.restart(rig)
            while not rig.rolls:
                rig.run(1.25).exit(rig.started[-1])
            self.assertEqual(faults(rig) == [None], bool(max_time))

    def test_code_that_is_known_to_be_good_need_only_boot(self):
        rig = self.rig(four())
        rig.new_workers = "busy"
        self.restart(rig, known_good=True)
        rig.run().exit(rig.started[-1], 1)
        self.assertEqual(faults(rig.run(5)), [None])
        rig.crash = 1
        self.restart(rig, known_good=True)
        self.assertIn("exited with status 1", faults(rig.run(5))[1])

    def test_a_crash_stops_the_roll_and_brings_the_old_configuration_back(self):
        rig = self.rig(four())
        old, before, rig.crash = rig.workers(), rig.policy.config, 3
        self.reload(rig, four(tries=9), laravel("added"))
        [outcome] = rig.run(10).rolls
        self.assertIn("exited with status 3", outcome.fault)
        self.assertEqual(
            (rig.alive, rig.policy.config, rig.crew().version.circuit.state), (old, before, "closed")
        )

    def test_so_does_a_worker_that_never_becomes_ready(self):
        rig = self.rig(four())
        old, rig.new_workers = rig.workers(), "starting"
        self.restart(rig)
        self.assertIn("not ready", rig.run(READY_SECONDS + 1).rolls[0].fault)
        self.assertEqual(rig.alive, old)

    def test_and_one_that_leaves_before_it_is_proven(self):
        for code, reports in ((0, None), (0, "starting"), (7, None)):
            rig = self.rig(four(stable_after=1))
            old, rig.new_workers = rig.workers(), reports
            self.restart(rig)
            rig.run(1.5).exit(rig.started[-1], code)
            self.assertIn(f"exited with status {code}", rig.rolls[0].fault)
            self.assertEqual(rig.alive, old)

    def test_short_lives_that_max_jobs_explains_are_proof(self):
        rig = self.rig(four(max_jobs=1))
        old, rig.new_workers = rig.workers(), None
        self.restart(rig)
        for _ in range(len(old) + 1):
            rig.run(1.5).exit(rig.started[-1])
        self.assertEqual((set(rig.run(1).drained), faults(rig)), (set(old), [None]))

    def test_a_roll_that_stops_advancing_ends(self):
        rig = self.rig(four(max_jobs=1))
        rig.new_workers = None
        self.restart(rig)
        rig.new_workers = "starting"
        rig.run(1.5).exit(rig.started[-1])
        self.assertIn("not ready", rig.run(READY_SECONDS + 1).rolls[0].fault)

    def test_no_new_setting_takes_old_workers_before_a_new_one_is_proven(self):
        off = four(balance="off", queues=("a", "b"))
        for before, after, top in (
            (four(), four(max_time=20), {}),
            (four(), four(memory=1), {}),
            (off, evolve(off, queues=("b", "a")), {}),
            (laravel(max_processes=1), laravel("renamed", max_processes=1), {"process_limit": 1}),
        ):
            rig = self.rig(before, **top).run(30)
            old, rig.new_workers = list(rig.alive), "starting"
            self.reload(rig, after, **top)
            rig.tell("memory_read", old[0].id, 100 * 2**20)
            self.assertEqual((rig.run(10).drained, rig.alive[: len(old)]), ([], old))

    def test_reordered_queues_under_off_roll_once_a_worker_is_proven(self):
        rig = self.rig(four(balance="off", queues=("a", "b")))
        self.reload(rig, four(balance="off", queues=("b", "a")))
        self.assertEqual((rig.run(5).sizes(), faults(rig)), ({"b": 4, "a": 0}, [None]))

    def test_a_rollback_with_no_free_slot_is_whole(self):
        rig = self.rig(four(), process_limit=4)
        launch, rig.new_workers = rig.crew().version.launch, "starting"
        self.reload(rig, four(tries=9), process_limit=4)
        rig.report(rig.started[-1], "idle")
        rig.run(1).new_workers = "idle"
        rig.exit(rig.started[-1], 1)
        self.assertEqual([worker.crew.version.launch for worker in rig.run(5).alive], [launch] * 4)

    def test_a_dropped_or_refused_roll_leaves_no_trace(self):
        for limit in (2, 1):
            before = laravel(command=("work",), max_processes=1)
            rig = self.rig(before, process_limit=limit).run(1)
            [worker], layout, rig.crash = rig.workers(), rig.policy.layout, 1
            with contextlib.suppress(Refused):
                self.reload(
                    rig, evolve(before, command=("broken",), consumer_group="other"), process_limit=limit
                )
            self.assertIs(rig.policy.layout, layout)
            self.assertEqual(rig.status()["pool_status"][0]["depth"], 0)
            rig.crash = None
            rig.occupy([worker])
            self.assertEqual(rig.run(75).killed, [worker])

    def test_a_change_of_balance_keeps_the_old_workers_until_new_ones_are_proven(self):
        for before, after in (("auto", "off"), ("off", "auto")):
            rig = self.rig(four(balance=before, queues=("a", "b"))).run(1)
            old, rig.new_workers = list(rig.alive), "starting"
            self.reload(rig, four(balance=after, queues=("a", "b")))
            self.assertEqual(rig.run(5).drained, [])
            check_status(rig.status())
            rig.new_workers = "idle"
            rig.finish(rig.started[4:])
            self.assertEqual((rig.run(2).drained, rig.size(), faults(rig)), (old, 4, [None]))

    def test_a_reload_touches_only_what_changed(self):
        rig = self.rig(four("kept"), four("changed"), four("removed"))
        kept = rig.workers(pool="kept")
        roll = self.reload(rig, four("kept", scale_down_delay=5), four("changed", tries=9), four("added"))
        rig.run(3)
        self.assertEqual((roll.total, faults(rig), rig.workers(pool="kept")), (4, [None], kept))
        self.assertEqual({worker.crew.id.pool for worker in rig.drained}, {"changed", "removed"})
        self.assertEqual({worker.crew.id.pool for worker in rig.alive}, {"kept", "changed", "added"})

    def test_a_long_job_finishes_while_new_workers_serve_within_the_limit(self):
        rig = self.rig(four(), process_limit=4)
        busy = rig.workers()[3]
        rig.occupy([busy], timeout=0)
        self.restart(rig.run(1))
        for _ in range(400):
            self.assertTrue(len(rig.run().alive) <= 4 and rig.size() >= 3)
        self.assertEqual((rig.drained[-1], rig.killed, faults(rig)), (busy, [], [None]))
        rig.finish([busy])
        self.assertEqual(rig.size(), 4)

    def test_a_queue_s_last_worker_gives_up_its_slot_only_by_force(self):
        rig = self.rig(laravel(max_processes=1), process_limit=1)
        old = rig.workers()
        self.assertIn("--force", str(self.assertRaises(Refused, self.restart, rig)))
        self.assertEqual(rig.run(5).workers(), old)
        self.restart(rig, force=True)
        self.assertEqual((rig.run(2).drained, rig.size(), faults(rig)), (old, 1, [None]))

    def test_it_borrows_a_slot_from_a_larger_queue(self):
        rig = self.rig(four("large"), laravel("small", max_processes=1), process_limit=5)
        self.restart(rig)
        for _ in range(40):
            self.assertTrue(rig.run().workers(pool="small"))
        self.assertEqual((len(rig.drained), rig.size(), faults(rig)), (5, 5, [None]))

    def test_one_roll_at_a_time_and_a_pause_takes_it_back(self):
        for pause in (("pause", None), ("pause", "jobs")):
            rig = self.rig(four())
            before, rig.new_workers = rig.policy.config, "starting"
            self.reload(rig, four(tries=9))
            self.assertRaises(Refused, self.restart, rig)
            rig.tell(*pause)
            self.assertIn("told to pause", rig.rolls[0].fault)
            self.assertEqual((rig.alive, rig.policy.config), ([], before))

    def test_a_lowered_maximum_applies_at_once(self):
        rig = self.rig(laravel(scale_down_delay=600), depths={"default": backlog(500)}).run(2)
        self.reload(rig, laravel(scale_down_delay=600, max_processes=3, balance_max_shift=1))
        self.assertEqual(rig.size(), 3)
