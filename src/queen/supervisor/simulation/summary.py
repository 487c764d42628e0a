"""The figures of a simulation, and a small chart of its course."""

from queen.supervisor.simulation.world import Outcome

BARS = " ▁▂▃▄▅▆▇█"
WIDTH = 60


def figures(outcome: Outcome) -> dict[str, float]:
    waits = sorted(outcome.waits)
    return {
        "jobs": len(waits),
        "wait_mean": round(sum(waits) / len(waits), 6),
        "wait_p50": round(waits[len(waits) // 2], 6),
        "wait_p95": round(waits[int(0.95 * len(waits))], 6),
        "starts": outcome.starts,
        "worker_seconds": round(outcome.worker_seconds, 3),
    }


def together(outcomes: list[Outcome]) -> Outcome:
    """For their figures only."""
    waits = [wait for each in outcomes for wait in each.waits]
    return Outcome(
        waits, sum(each.worker_seconds for each in outcomes), sum(each.starts for each in outcomes), []
    )


def render(outcome: Outcome) -> str:
    found = figures(outcome)
    end = max(outcome.timeline[-1][0], 1)
    return "\n".join(
        [
            f"jobs            {found['jobs']}",
            f"wait            mean {found['wait_mean']:.2f} s, p50 {found['wait_p50']:.2f} s, "
            f"p95 {found['wait_p95']:.2f} s",
            f"worker-seconds  {found['worker_seconds']:.0f}",
            f"starts          {found['starts']}",
            "",
            "waiting  " + _chart([(time, waiting) for time, waiting, _ in outcome.timeline], end),
            "workers  " + _chart([(time, workers) for time, _, workers in outcome.timeline], end),
            "         0 s" + f"{end:.0f} s".rjust(WIDTH - 3),
        ]
    )


def _chart(points: list[tuple[float, int]], end: float) -> str:
    """Each column shows its highest value; one with no point carries the last value on."""
    columns: list[int] = []
    last = 0
    for time, value in points:
        column = min(WIDTH - 1, int(time / end * WIDTH))
        columns += [last] * (column - len(columns))
        if column == len(columns):
            columns.append(value)
        columns[column], last = max(columns[column], value), value
    peak = max(columns)
    bars = "".join(BARS[-(-value * (len(BARS) - 1) // peak) if peak else 0] for value in columns)
    return f"{bars:{WIDTH}}  peak {peak}"
