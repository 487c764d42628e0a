"""Whose reports to read: all of them now and then, and a busy `wait` queue's on every tick."""

import math

from queen.supervisor.policy import rounds
from queen.supervisor.policy.cadence import TICK
from queen.supervisor.policy.demand import LAST_WORKER_SECONDS
from queen.supervisor.policy.lane import Lane, ReadReport
from queen.supervisor.policy.layout import Layout
from queen.supervisor.policy.pool import PoolState
from queen.supervisor.policy.roll import Rolls
from queen.supervisor.policy.roster import Roster

# Workers are looked at with every depth answer, and at least this often when none comes.
ROUND_SECONDS = 3.5
# Reports this fresh are not read again for a depth answer.
FRESH_SECONDS = 0.05
# More would keep the master from its other work for too long.
REPORTS_PER_PASS = 600
# Quiet queues are glanced at, for a push that the watch has missed. Past this many, they take turns.
GLANCES_PER_TICK = 64


class Looks:
    def __init__(self, layout: Layout, roster: Roster, rolls: Rolls, read_report: ReadReport) -> None:
        self._layout, self._roster, self._rolls, self._read_report = layout, roster, rolls, read_report
        self._passed_at, self._reports_left, self._ticks = -math.inf, 0, 0

    def on_tick(self, now: float) -> None:
        self._ticks += 1
        stride = math.ceil(len(self._layout.lanes) / GLANCES_PER_TICK)
        chosen = []
        for pool in self._layout.pools.values():
            closely = pool.watched and pool.config.strategy == "wait"
            for place, lane in enumerate(pool.lanes, self._ticks):
                due = now - lane.observed_at >= ROUND_SECONDS or lane.outdated or self._rolls.is_rolling(lane)
                if due or (closely and self._is_stirring(lane, place % stride == 0, now)):
                    chosen.append(lane)
        self._look_after(chosen, now)

    def before_sizing(self, pool: PoolState, now: float) -> None:
        self._look_after(
            [each for each in pool.lanes if each.depth_at - each.observed_at > FRESH_SECONDS], now
        )

    def observed(self, lane: Lane, now: float) -> None:
        """Have its pool sized again. That is slow for many queues, and one that stays empty is no reason."""
        if lane.is_at_rest and now - lane.active_at > LAST_WORKER_SECONDS:
            lane.forecast_at = now
        else:
            self._layout.pools[lane.pool.name].stale = True

    def _is_stirring(self, lane: Lane, glance: bool, now: float) -> bool:
        recently_active = lane.forecast.load or now - lane.active_at <= LAST_WORKER_SECONDS + TICK
        unsettled = lane.desired > lane.target or lane.is_booting
        return bool(recently_active) or unsettled or (glance and lane.looks_saturated(self._read_report))

    def _look_after(self, lanes: list[Lane], now: float) -> None:
        """Those that have waited longest go first, and the rest wait for another pass."""
        if now != self._passed_at:
            self._passed_at, self._reports_left = now, REPORTS_PER_PASS
        grace = self._layout.config.shutdown_grace
        for lane in sorted(lanes, key=lambda lane: lane.observed_at):
            if self._reports_left <= 0:
                break
            self._reports_left -= len(lane.running)
            rounds.look_after(lane, self._roster, grace, self._read_report, now)
            self.observed(lane, now)
