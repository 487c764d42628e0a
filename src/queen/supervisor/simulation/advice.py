"""Searches a pool's settings for the cheapest that meet its wait."""

import math
from collections.abc import Callable
from typing import NamedTuple

from attrs import evolve

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.model import MOST_PROCESSES, PACE, Config, Pool
from queen.supervisor.config.rescale import rescale
from queen.supervisor.simulation.kinds import SlowKind, split
from queen.supervisor.simulation.recorded import Recording
from queen.supervisor.simulation.stretches import Estimate, Stretch, choose, estimate

KEYS = ("strategy", "target_wait_seconds", "processes", "min_processes", "max_processes", "scale_down_delay")
# Advice stays below this.
LARGEST_POOL = 1001
LONG_HOLD_SECONDS = 60
# A maximum of this many times the most workers that ran gets in the way of none.
ROOM = 1.25
HALVINGS = 5
MOST_TRIALS = 2 + 5 + HALVINGS
# Costs or waits that differ by less than this are alike, and then the smaller change wins.
ALIKE = 0.1
# Where the wait cannot be met, coming close to it is worth no more than this many times the least cost.
MOST_TO_COME_CLOSE = 2


class Trial(NamedTuple):
    pool: Pool
    estimate: Estimate

    @property
    def wait(self) -> float:
        return self.estimate.peak_wait_p95


class Advice(NamedTuple):
    now: Trial
    # The same bounds under `wait`, for a pool that is on `size` or `time`.
    under_wait: Trial | None
    best: Trial
    # The shortest wait at a fair cost.
    thrifty: Trial
    target: float

    @property
    def meets(self) -> bool:
        return self.best.wait <= self.target

    @property
    def changes(self) -> dict[str, object]:
        return changes(self.now.pool, self.best.pool)


def changes(old: Pool, new: Pool) -> dict[str, object]:
    """The lines to write. A fixed pool's bounds only need to leave room for `processes`."""
    keys = [key for key in KEYS if key != "processes" or new.balance == "simple"]
    values = {key: getattr(new, key) for key in keys}
    return {key: value for key, value in values.items() if value not in (getattr(old, key), None)}


def own_queue(config: Config, pool: Pool, recording: Recording, slow: SlowKind, effort: float) -> str | None:
    """What the quick jobs of a recording's one queue would gain without the slow kind."""
    flows = [flow for flow in split(recording.flows, slow) if flow.jobs]
    if not (quick := [flow for flow in flows if flow.runtime < slow.runtime]):
        return None
    together, apart = (
        estimate(recording.alone(config, pool), recording.setting, choose(each, recording.seconds, 1, effort))
        for each in (flows, quick)
    )
    return slow.words(together.wait_mean, apart.wait_mean)


class Search:
    """`tried` is told after each simulation how much of the longest search is done."""

    def __init__(
        self, config: Config, recording: Recording, stretches: list[Stretch], tried: Callable[[float], None]
    ) -> None:
        self._config, self._recording, self._setting = config, recording, recording.setting
        self._stretches, self._tried = stretches, tried
        self._trials: list[Trial] = []

    def advise(self, pool: Pool, target: float) -> Advice:
        now = self._try(pool)
        fixed, under_wait = pool.balance == "simple", None
        base = pool if fixed else evolve(pool, target_wait_seconds=target)
        if not fixed and pool.strategy != "wait":
            base = evolve(base, strategy="wait", **dict.fromkeys(PACE))  # type: ignore[arg-type]
            under_wait = self._try(base)
        roomy = self._sized(base, base.min_processes, self._ceiling(pool))
        self._lower_maximum(self._warm_enough(roomy, target) if not fixed else self._try(roomy), target)
        # A pool with no bound to speak of was only a way to find one.
        bounded = [each for each in self._trials if each is now or each.pool.max_processes < LARGEST_POOL]
        return Advice(
            now, under_wait, self._best(pool, target, bounded), self._best(pool, 0, self._trials), target
        )

    def _ceiling(self, pool: Pool) -> int:
        """Workers beyond a bottleneck would only cost."""
        return math.ceil(min(LARGEST_POOL, self._setting.most_at_once(len(pool.queues)) / pool.concurrency))

    def _warm_enough(self, roomy: Pool, target: float) -> Trial:
        """With room to grow, what is left of the wait is that for a boot, which workers kept ready avoid."""
        first, most = self._try(roomy), roomy.max_processes
        if first.wait <= target:
            options = [self._sized(roomy, least, most) for least in (0, 1) if least < roomy.min_processes]
        else:
            mean = math.ceil(first.estimate.worker_seconds / self._recording.seconds)
            floors = (
                max(mean, len(roomy.queues)),
                first.estimate.peak_workers // 2,
                first.estimate.peak_workers,
            )
            options = [evolve(roomy, scale_down_delay=LONG_HOLD_SECONDS)] * (roomy.scale_down_delay is None)
            options += [
                self._sized(roomy, least, most) for least in sorted(floors) if least > roomy.min_processes
            ]
        trials = [first]
        for option in options:
            trials.append(self._try(option))
            if trials[-1].wait <= target:
                break
        return self._best(roomy, target, trials)

    def _lower_maximum(self, roomy: Trial, target: float) -> None:
        pool, bound = roomy.pool, target if roomy.wait <= target else roomy.wait * (1 + ALIKE)
        low = 0 if pool.balance == "simple" else max(0, pool.min_processes - 1)
        high = max(
            low + 1, min(pool.max_processes, LARGEST_POOL - 1, math.ceil(ROOM * roomy.estimate.peak_workers))
        )
        # The busiest stretch's own work, below which a backlog would only grow.
        busiest = self._stretches[0]
        work = sum(job.runtime for job in busiest.jobs) / busiest.jobs[-1].arrival / pool.concurrency
        work *= self._recording.scale
        low, lowered = min(max(low, int(work)), high - 1), False
        for _ in range(HALVINGS):
            if high - low <= 1:
                break
            middle = min(max(round(math.sqrt(max(low, 1) * high)), low + 1), high - 1)
            if self._try(self._sized(pool, pool.min_processes, middle)).wait <= bound:
                high, lowered = middle, True
            else:
                low = middle
        if not lowered:
            self._try(self._sized(pool, pool.min_processes, high))

    def _best(self, now: Pool, target: float, trials: list[Trial]) -> Trial:
        if not target or all(trial.wait > target for trial in trials):
            affordable = MOST_TO_COME_CLOSE * min(trial.estimate.worker_seconds for trial in trials)
            trials = [trial for trial in trials if trial.estimate.worker_seconds <= affordable]
        shortest = min(trial.wait for trial in trials)
        bound = target if shortest <= target else shortest * (1 + ALIKE)
        good = [trial for trial in trials if trial.wait <= bound]
        cheapest = min(trial.estimate.worker_seconds for trial in good)
        cheap = [trial for trial in good if trial.estimate.worker_seconds <= cheapest * (1 + ALIKE)]
        return min(cheap, key=lambda trial: (len(changes(now, trial.pool)), trial.pool.max_processes))

    def _sized(self, pool: Pool, least: int, most: int) -> Pool:
        """With the nearest bounds that its other settings allow."""
        config = evolve(self._config, pools={pool.name: pool}, process_limit=MOST_PROCESSES)
        for each in range(most, LARGEST_POOL + 1):
            try:
                sized = rescale(config, pool.name, min(least, each), each).pools[pool.name]
            except ConfigError:
                continue
            return evolve(sized, processes=each) if pool.balance == "simple" else sized
        return pool

    def _try(self, pool: Pool) -> Trial:
        if known := next((trial for trial in self._trials if trial.pool == pool), None):
            return known
        config, scale = self._recording.alone(self._config, pool), self._recording.scale
        found = estimate(config, self._setting.times(1 / scale), self._stretches)
        cost, peak = found.worker_seconds * scale, round(found.peak_workers * scale)
        self._trials.append(Trial(pool, found._replace(worker_seconds=cost, peak_workers=peak)))
        self._tried(min(1, len(self._trials) / MOST_TRIALS))
        return self._trials[-1]
