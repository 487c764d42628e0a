"""A slow kind of job that holds up the quick ones of its queue."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from queen.supervisor.simulation.load import Flow

# A kind is slow from this many seconds, if that is this many times as long as the others take.
SLOW_SECONDS, SLOW_TIMES = 1, 10
# A shorter mean wait is not worth a queue.
NOTICEABLE_SECONDS = 0.05


class SlowKind(NamedTuple):
    name: str
    jobs: float
    runtime: float
    # That of the kinds that are quicker.
    quick_runtime: float

    def words(self, together: float, apart: float) -> str | None:
        """Given the quick jobs' mean wait beside it, and without it."""
        if together < max(NOTICEABLE_SECONDS, 2 * apart):
            return None
        return (
            f"{self.name} takes {self.runtime:.3g} s and holds up jobs of {self.quick_runtime:.2g} s. "
            f"Give it its own queue, and their mean wait would go from {together:.2f} s to {apart:.2f} s"
        )


def slow_kind(kinds: Mapping[str, tuple[float, float]]) -> SlowKind | None:
    """Given each kind's tries and their seconds. The wait that a kind causes goes by its runtime squared."""
    timed = {name: (jobs, seconds / jobs) for name, (jobs, seconds) in kinds.items() if jobs and seconds}
    for name in sorted(timed, key=lambda name: -timed[name][0] * timed[name][1] ** 2):
        jobs, runtime = timed[name]
        quicker = [each for each in timed.values() if each[1] < runtime]
        if quicker and name not in ("", "other"):
            quick = sum(count * each for count, each in quicker) / sum(count for count, _ in quicker)
            if runtime >= max(SLOW_SECONDS, SLOW_TIMES * quick):
                return SlowKind(name, jobs, runtime, quick)
    return None


def split(flows: Sequence[Flow], slow: SlowKind) -> Iterator[Flow]:
    """Each as its quick jobs and its slow ones. Its mean runtime says how many are slow."""
    for flow in flows:
        share = min(max((flow.runtime - slow.quick_runtime) / (slow.runtime - slow.quick_runtime), 0), 1)
        yield Flow(*flow[:3], flow.jobs * (1 - share), min(flow.runtime, slow.quick_runtime))
        yield Flow(*flow[:3], flow.jobs * share, max(flow.runtime, slow.runtime))
