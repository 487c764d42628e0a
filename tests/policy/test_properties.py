"""Random pools meet random depths, exits, commands and time."""

import contextlib

from attrs import evolve
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from queen.supervisor.config.model import QueueLimits
from queen.supervisor.policy.actions import Start
from queen.supervisor.policy.observations import Depth
from queen.supervisor.policy.words import Refused
from tests.policy.rig import PolicyCase, Rig, backlog, configured, laravel, waiting
from tests.support.readers import check_status

QUEUES = ("a", "b", "c")
NAMES = ("one", "two")
MOST = 6


@st.composite
def pools(draw, name):
    queues = QUEUES[: draw(st.integers(1, 3))]
    most = draw(st.integers(len(queues), MOST))
    balance = draw(st.sampled_from(("auto", "auto", "simple", "off")))
    keys = {
        "queues": queues,
        "balance": balance,
        "max_processes": most,
        "processes": most,
        "min_processes": draw(st.integers(0, most)),
        "lease_renewal": draw(st.booleans()),
        "tries": draw(st.integers(1, 2)),
        "restart_backoff_max": 4,
        "stable_after": 5,
    }
    if balance == "auto":
        limits = st.builds(
            QueueLimits, min=st.integers(0, 1), max=st.none() | st.integers(1, 3), priority=st.integers(0, 1)
        )
        keys["limits"] = draw(st.dictionaries(st.sampled_from(queues), limits))
    strategy = draw(st.sampled_from(("size", "time", "wait")))
    if strategy == "wait":
        return waiting(name, **keys)
    pace = {"balance_max_shift": draw(st.integers(1, 3)), "scale_down_delay": draw(st.integers(0, 3))}
    return laravel(name, strategy=strategy, fast_scale_up=draw(st.booleans()), **pace, **keys)


layouts = st.tuples(*map(pools, NAMES)).flatmap(lambda both: st.sampled_from((both, both[:1])))
depths = st.one_of(
    st.builds(backlog, st.integers(0, 200), st.integers(0, 6), partitions=st.integers(6, 64)),
    st.builds(Depth, st.integers(0, 2**63 - 1)),
    st.just(backlog(0)),
    st.just("connection refused"),
)


def reserved(layout):
    return sum(pool.max_processes * pool.cost for pool in layout)


class CheckedRig(Rig):
    def _do(self, action):
        if isinstance(action, Start):
            worker = self.policy.workers[action.worker]
            assert (
                self.policy.state == "running" and not self.policy.pool_named(action.queue.pool).size.paused
            )
            assert (
                sum(each.crew.version.cost for each in [*self.alive, worker])
                <= self.policy.config.process_limit
            )
        super()._do(action)


class Machine(RuleBasedStateMachine):
    @initialize(layout=layouts, spare=st.integers(0, 2), reports=st.sampled_from(("idle", "starting", None)))
    def begin(self, layout, spare, reports):
        self.limit = reserved(layout) + spare
        self.rig = CheckedRig(*layout, process_limit=self.limit, shutdown_grace=8)
        self.rig.new_workers = reports

    @rule(seconds=st.sampled_from((0, 1, 3, 9)))
    def time_passes(self, seconds):
        self.rig.run(seconds)

    @rule(queue=st.sampled_from(QUEUES), depth=depths)
    def the_depth_changes(self, queue, depth):
        self.rig.depths[queue] = depth
        self.rig.tell("pushed", "queen", [queue])

    @rule(
        pick=st.integers(0, 99),
        ending=st.sampled_from(((0, None), (1, None), (-9, None), (12, "memory"), (-9, "timeout"))),
    )
    def a_worker_exits(self, pick, ending):
        if self.rig.alive:
            self.rig.exit(self.rig.alive[pick % len(self.rig.alive)], *ending)

    @rule(pick=st.integers(0, 99), activity=st.sampled_from(("idle", "busy", "busy", "stopping")))
    def a_worker_reports(self, pick, activity):
        if self.rig.alive:
            self.rig.report(self.rig.alive[pick % len(self.rig.alive)], activity)

    @rule(crash=st.sampled_from((None, None, 0, 1)), obedient=st.booleans())
    def the_code_changes(self, crash, obedient):
        self.rig.crash, self.rig.obedient = crash, obedient

    @rule(command=st.sampled_from(("pause", "resume", "resume")), pool=st.sampled_from((None, *NAMES)))
    def the_operator_pauses_or_continues(self, command, pool):
        with contextlib.suppress(Refused):
            self.rig.tell(command, pool)

    @rule(layout=st.none() | layouts, force=st.booleans())
    def the_operator_deploys(self, layout, force):
        config = self.rig.policy.config
        if layout and reserved(layout) <= self.limit:
            config = evolve(config, pools=configured(*layout).pools)
        with contextlib.suppress(Refused):
            self.rig.tell("reconfigure", config, restarted=() if layout else NAMES, force=force)

    @invariant()
    def the_status_passes_the_readers_checks(self):
        check_status(self.rig.status())

    @invariant()
    def every_process_is_counted(self):
        assert self.rig.policy._roster.used == sum(w.crew.version.cost for w in self.rig.alive) <= self.limit

    @invariant()
    def an_open_circuit_admits_one_probe(self):
        for staff, crew in self.rig.policy.layout.crews.items():
            if crew.version.circuit.open and not crew.version.circuit.probe:
                staff.clean_vacancies, starts = 0, staff.starts
                crash, self.rig.crash = self.rig.crash, None
                self.rig.settle()
                self.rig.crash = crash
                assert staff.starts - starts <= 1

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        rig = self.rig
        self.recover()
        settled = list(rig.alive)
        assert rig.run(15).alive == settled, "a constant load does not settle"
        assert rig.policy.roll is None
        for pool in rig.policy.layout.pools.values():
            assert sum(len(crew.staff.running) for crew in pool.crews) <= pool.settings.max_processes
            for crew in pool.crews:
                assert crew.staff.running or not (crew.depth and crew.depth.pending), "a queue starves"
        rig.obedient = False
        rig.tell("terminate")
        assert rig.run(9).alive == [] and rig.policy._roster.used == 0

    def recover(self):
        """All faults end, and the depths stay as they are."""
        rig = self.rig
        rig.crash, rig.obedient, rig.new_workers = None, True, rig.new_workers and "idle"
        for worker in list(rig.alive):
            if worker in rig.reports:
                rig.report(worker, "idle")
        for name in rig.policy.layout.pools:
            rig.tell("resume", name)
        rig.tell("resume", None)
        rig.run(100)


class PropertyTests(PolicyCase):
    def test_the_promises_hold_whatever_happens(self):
        run_state_machine_as_test(Machine, settings=settings(max_examples=60, stateful_step_count=40))
