"""The whole policy behind one object: tell it what happened, then ask it what to do.

The master and the simulator drive the same object. Each pass runs one way:
reports and depth -> demand -> target -> hold -> step -> starts and drains.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from queen.supervisor.config.model import Config
from queen.supervisor.policy import pace, rounds, sickness
from queen.supervisor.policy.actions import Action, Drain, ReadDepth, about_lane
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.circuit import classify
from queen.supervisor.policy.explain import count, explain
from queen.supervisor.policy.hold import Hold
from queen.supervisor.policy.lane import Lane, ReadReport
from queen.supervisor.policy.layout import Layout
from queen.supervisor.policy.looks import Looks
from queen.supervisor.policy.observations import Depth, Exit, Share
from queen.supervisor.policy.pool import PoolState
from queen.supervisor.policy.reads import Reads
from queen.supervisor.policy.reconcile import reconcile
from queen.supervisor.policy.roll import Refused, Roll, Rolls
from queen.supervisor.policy.roster import Roster
from queen.supervisor.policy.sizing import size_pool
from queen.supervisor.policy.worker import DrainCause, Worker

State = Literal["running", "paused", "terminating"]

CAP_NOTE_SECONDS = 60
# How long a new master waits to learn its share before it sizes as if it were alone.
JOIN_SECONDS = 1


class Supervision:
    def __init__(self, config: Config, read_report: ReadReport, now: float) -> None:
        self.state: State = "running"
        self.layout = Layout(config, now)
        self.roster = Roster()
        self.rolls = Rolls(self.layout, self.roster)
        self._read_report = read_report
        self._reads = Reads()
        self._looks = Looks(self.layout, self.roster, self.rolls, read_report)

    @property
    def config(self) -> Config:
        return self.layout.config

    # Asking what to do.

    def tick(self, now: float) -> list[Action]:
        """To be called every `TICK` seconds."""
        rounds.look_after_draining(self.roster, self.config.shutdown_grace, self._read_report, now)
        if self.state != "running":
            return self.settle(now)
        pools = self.layout.pools.values()
        self._looks.on_tick(now)
        reads = self._reads.on_tick(pools, self.config.poll_interval, now)
        self.roster.actions += map(ReadDepth, reads)
        # Their answers are a moment away, so sizing waits for them, unless the broker is slow.
        awaited = {lane.pool.name for lane in reads}
        self._resize([p for p in pools if p.config.name not in awaited or now - p.sized_at > 1.5 * TICK], now)
        return self._act(now)

    def settle(self, now: float) -> list[Action]:
        """To be called after anything that should not wait for the tick."""
        if self.state == "running":
            self._resize(self.layout.pools.values(), now, early=True)
        return self._act(now)

    # What the broker said.

    def depth_read(self, lane: Lane, depth: Depth, now: float) -> None:
        if self._accepts_answer(lane, now):
            if lane.depth_error:
                self.roster.actions.append(
                    about_lane(lane, "info", "depth_recovered", "depth is known again")
                )
            lane.record_depth(depth, now)
            self._looks.observed(lane, now)

    def depth_failed(self, lane: Lane, error: str, now: float) -> None:
        if self._accepts_answer(lane, now):
            if not lane.depth_error:
                message = f"depth is unknown, so the size is kept: {error}"
                self.roster.actions.append(about_lane(lane, "warn", "depth_unknown", message))
            lane.forget_depth(error, now)
            self._looks.observed(lane, now)

    def pushed(self, connection: str, queues: Collection[str], now: float) -> None:
        for pool, lane in self._watched(connection):
            if lane.queue in queues:
                self._wake(pool, lane, now)
                served_by = pool.lanes[0] if pool.config.balance == "off" else lane
                if served_by.running:
                    # A short job is gone before any read, and its worker may not report it.
                    served_by.active_at = now

    def pushed_somewhere(self, connection: str, now: float) -> None:
        """A push went to an unwatched partition. A busy queue explains it; else try the unstaffed."""
        watched = self._watched(connection)
        if not any(
            lane.busy or now - lane.active_at < 1 or (lane.depth and lane.depth.pending)
            for _, lane in watched
        ):
            for pool, lane in watched:
                if not lane.running or len(watched) == 1:
                    self._wake(pool, lane, now)

    def share_changed(self, name: str, share: Share) -> None:
        pool = self.layout.pools[name]
        pool.counted = True
        if share != pool.share:
            for lane in pool.lanes:
                lane.rebalancing, lane.hold = share.replicas > pool.share.replicas, Hold()
            pool.share, pool.stale = share, True

    # What the host and the workers did.

    def runtimes_read(self, name: str, runtimes: Mapping[str, float]) -> None:
        if pool := self.layout.pools.get(name):
            for lane in pool.lanes:
                lane.telemetry_runtime = runtimes.get(lane.queue)

    def memory_read(self, worker: Worker, resident_bytes: int, now: float) -> None:
        worker.resident_bytes = resident_bytes
        if worker.drain_cause is None and (reason := sickness.bloated_reason(worker)):
            rounds.recycle(worker, self.roster, "memory", reason, now)

    def started(self, worker: Worker, pid: int, now: float) -> None:
        worker.pid, worker.started_at = pid, now

    def start_failed(self, worker: Worker, error: str, now: float) -> None:
        self._ended(worker, None, f"could not be started ({error})", now)
        self.roster.release_helper(worker)

    def withdrawn(self, worker: Worker) -> None:
        """A start that was never attempted."""
        self.roster.remove(worker)
        self.roster.release_helper(worker)
        worker.lane.circuit.released(worker)
        worker.lane.starts -= 1

    def exited(self, worker: Worker, exit: Exit, now: float) -> None:
        worker.lane.hear(worker, self._read_report(worker), now)
        if worker.drain_cause is None:
            self._ended(worker, exit, f"exited with {exit}", now)
        else:
            self.roster.remove(worker)
            self.roster.record_drained(worker, exit)

    def group_emptied(self, worker: Worker) -> None:
        self.roster.release_helper(worker)

    # What the operator asked.

    def pause(self, now: float) -> None:
        if self.state == "running":
            self.state = "paused"
            self.rolls.pausing(self.layout.lanes, now)
            self._stop_all("pause", now)
            for lane in self.layout.with_retired():
                lane.forget_depth(None, now)

    def resume(self, now: float) -> None:
        if self.state == "paused":
            self.state = "running"
            for pool in self.layout.pools.values():
                pool.begin_again(now)
                for lane in pool.lanes:
                    lane.cadence.due = -math.inf

    def pause_pool(self, name: str, now: float) -> None:
        pool = self.pool_named(name)
        self.rolls.pausing(pool.lanes, now)
        pool.paused = True
        self._stop(pool.lanes, "pause", now)
        for lane in pool.lanes:
            lane.desired = 0

    def resume_pool(self, name: str, now: float) -> None:
        pool = self.pool_named(name)
        if pool.paused:
            pool.paused = False
            pool.begin_again(now)

    def terminate(self, now: float) -> None:
        if self.state != "terminating":
            self.state = "terminating"
            self.rolls.terminating()
            self.roster.actions += map(Drain, self.roster.draining.values())
            self._stop_all("terminate", now)

    def reconfigure(
        self, config: Config, now: float, restarted: Collection[str] = (), force: bool = False
    ) -> Roll:
        """Begin a roll, or raise `Refused`. `RollEnded` follows."""
        if self.state == "terminating":
            raise Refused("the master is terminating")
        return self.rolls.begin(config, restarted, force, now)

    def pool_named(self, name: str) -> PoolState:
        if name not in self.layout.pools:
            raise Refused(f"there is no pool {name!r}; the pools are {', '.join(self.layout.pools)}")
        return self.layout.pools[name]

    # The steps.

    def _resize(self, pools: Iterable[PoolState], now: float, early: bool = False) -> None:
        for pool in pools:
            if pool.paused or not self._ready_to_size(pool, now, early):
                continue
            if pool.stale:
                self._looks.before_sizing(pool, now)
                size_pool(pool, now)
                pool.stale, pool.sized_at = False, now
            elif all(lane.size == lane.desired for lane in pool.lanes):
                continue
            before = [lane.size for lane in pool.lanes]
            pace.step(pool, now)
            for lane, size in zip(pool.lanes, before, strict=True):
                self._note_size(pool, lane, size, now)

    def _ready_to_size(self, pool: PoolState, now: float, early: bool) -> bool:
        """A limited step is worth taking only on the answers for all the pool's queues."""
        config = pool.config
        joining = self.config.coordination and config.balance != "simple" and not pool.counted
        if joining and now - pool.began_at < JOIN_SECONDS:
            return False
        if config.balance == "simple" or config.balance_cooldown is None:
            return True
        if now - pool.began_at < TICK:
            return all(lane.depth or lane.depth_error for lane in pool.lanes)
        return not early or not any(lane.cadence.in_flight for lane in pool.lanes)

    def _note_size(self, pool: PoolState, lane: Lane, before: int, now: float) -> None:
        capped = lane.bound in ("partitions", "memory") and now - lane.cap_noted_at >= CAP_NOTE_SECONDS
        if lane.size != before:
            message = f"{before} -> {count(lane.size, 'worker')}: {explain(pool, lane)}"
            self.roster.actions.append(
                about_lane(lane, "info", "resize", message, size=lane.size, cause=lane.bound)
            )
        elif capped:
            message = f"staying at {count(lane.size, 'worker')}: {explain(pool, lane)}"
            self.roster.actions.append(about_lane(lane, "warn", "capped", message, cause=lane.bound))
        if capped:
            lane.cap_noted_at = now

    def _act(self, now: float) -> list[Action]:
        short = None
        if self.state == "running":
            short = reconcile(
                self.layout.lanes, self.roster, self.config.process_limit, self._read_report, now
            )
        self.rolls.advance(short, self.state == "paused", now)
        actions, self.roster.actions = self.roster.actions, []
        return actions

    def _accepts_answer(self, lane: Lane, now: float) -> bool:
        lane.cadence.in_flight = False
        pool = self.layout.pools.get(lane.pool.name)
        if self.state != "running" or pool is None:
            return False
        pool.read_at = now
        return True

    def _wake(self, pool: PoolState, lane: Lane, now: float) -> None:
        if self._reads.on_wake(pool, lane, self.config.poll_interval, now):
            self.roster.actions.append(ReadDepth(lane))

    def _watched(self, connection: str) -> list[tuple[PoolState, Lane]]:
        pools = self.layout.pools.values() if self.state == "running" else ()
        return [
            (p, lane) for p in pools if p.watched and p.config.connection == connection for lane in p.lanes
        ]

    def _ended(self, worker: Worker, exit: Exit | None, what: str, now: float) -> None:
        """A worker that we were not draining. With no `exit`, it never started."""
        lane, on_trial = worker.lane, self.rolls.is_on_trial(worker)
        cause = "crash" if exit is None else classify(worker, exit, lane.pool, now)
        self.roster.remove(worker)
        if on_trial and self.rolls.is_spoiled_by(worker, exit, cause):
            lane.exits[cause] += 1
            self.rolls.give_up(f"a new worker of {lane.pool.name}/{lane.queue} {what}", now)
            return
        self.roster.record_exit(worker, what, cause, now)
        if on_trial:
            self.rolls.vouch(lane, now)

    def _stop_all(self, cause: DrainCause, now: float) -> None:
        self._stop(self.layout.with_retired(), cause, now)

    def _stop(self, lanes: Iterable[Lane], cause: DrainCause, now: float) -> None:
        for lane in lanes:
            if lane.circuit.probe:
                lane.circuit.reset()
            for worker in list(lane.running.values()):
                self.roster.drain(worker, cause, now)
            for worker in lane.draining.values():
                worker.cutoff = min(worker.cutoff, now + self.config.shutdown_grace)
            lane.size, lane.clean_vacancies, lane.bound, lane.hold = 0, 0, "paused", Hold()
