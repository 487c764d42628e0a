"""queen-ctl advise."""

import gc
import itertools
import json
from collections.abc import Callable

from attrs import evolve

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, complain, plain, say, seconds_or_none, table
from queen.supervisor.cli.progress import progress
from queen.supervisor.cli.recorded import as_given, left_out, outage, record
from queen.supervisor.cli.target import configuration
from queen.supervisor.config.faults import dotted
from queen.supervisor.config.model import PACE, Config, Pool
from queen.supervisor.config.rules import reserved_slots
from queen.supervisor.policy.words import duration
from queen.supervisor.simulation.advice import Advice, Search, Trial, own_queue
from queen.supervisor.simulation.recorded import Record, Recording
from queen.supervisor.simulation.stretches import Stretch, choose, least_effort
from queen.supervisor.simulation.trace import TraceError
from queen.supervisor.state.documents import Document

FEWEST_JOBS = 100
FEWEST_SECONDS = 300
# About how many jobs are simulated for one setting of every pool, which sets how long the search takes.
EFFORT = 90_000
# A replay of today's settings that is further than this from the record is pointed out.
TRUE_WITHIN = 2
WAITS = ("wait_mean", "wait_p95", "busiest_wait_p95")


def run(arguments: Arguments) -> int:
    config = configuration(arguments)
    if arguments.pool not in (None, *config.pools):
        raise Failure(f"there is no pool {arguments.pool!r}; the pools are {', '.join(config.pools)}")
    pools = [pool for name, pool in config.pools.items() if arguments.pool in (None, name)]
    history = record(arguments, config)
    documents = {pool.name: _too_little(pool, lack) for pool in pools if (lack := _lack(history, pool))}
    chosen = _affordable(history, [pool for pool in pools if pool.name not in documents])
    lacking = len(documents)
    with progress("searching") as show:

        def tried(part: float) -> None:
            show((len(documents) - lacking + part) / len(chosen))

        for pool in chosen:
            try:
                documents[pool.name] = _advise(arguments, config, history, pool, EFFORT / len(chosen), tried)
            except TraceError as error:
                raise Failure(f"{pool.name}: {error}") from None
    shown = [documents[pool.name] for pool in pools if pool.name in documents]
    later = [pool.name for pool in pools if pool.name not in documents]
    say(json.dumps(shown) if arguments.json else "\n\n".join(map(_render, shown)))
    if later:
        complain(f"{len(later)} pools with shorter waits are left out for time; name one, such as {later[0]}")
    return 0 if chosen else 1


def _too_little(pool: Pool, lack: str | None) -> Document:
    return {"supervisor": pool.name, "too_little": lack}


def _lack(history: Record, pool: Pool) -> str | None:
    jobs = (sums := history.sums(pool)).arrivals or 0
    if sums.runtime is not None and jobs >= FEWEST_JOBS and history.seconds >= FEWEST_SECONDS:
        return None
    return (left_out(history.recording(pool, 1)) if sums.runtime is None else None) or (
        f"{jobs} jobs were recorded in {duration(history.seconds)}, "
        f"and advice needs {FEWEST_JOBS} and {duration(FEWEST_SECONDS)}"
    )


def _affordable(history: Record, pools: list[Pool]) -> list[Pool]:
    """Those whose jobs wait longest, as many as there is time for."""
    ranked = sorted(pools, key=lambda pool: -(history.sums(pool).wait or history.sums(pool).wait_peak or 0))
    efforts = itertools.accumulate(_least_effort(history, pool, 1) for pool in ranked)
    return ranked[: max(1, sum(each <= 2 * EFFORT for each in efforts))]


def _least_effort(history: Record, pool: Pool, queues: int) -> float:
    return least_effort(
        queues, (history.sums(pool).arrivals or 0) / history.seconds * queues / len(pool.queues)
    )


def _advise(
    arguments: Arguments,
    config: Config,
    history: Record,
    pool: Pool,
    effort: float,
    tried: Callable[[float], None],
) -> Document:
    counts = range(1, len(pool.queues) + 1)
    queues = max(n for n in counts if n == 1 or _least_effort(history, pool, n) <= effort)
    recording = as_given(arguments, history.recording(pool, queues))
    if not recording.flows:
        return _too_little(pool, left_out(recording))
    stretches = choose(recording.flows, recording.seconds, queues, effort)
    gc.freeze()
    advice = Search(config, recording, stretches, tried).advise(
        pool, arguments.wait or pool.target_wait_seconds
    )
    report = _report(config, recording, stretches, advice, arguments.load)
    if found := history.slow_kind(pool):
        alone = evolve(pool, queues=(found[0],))
        if words := own_queue(config, alone, as_given(arguments, history.recording(alone)), found[1], effort):
            report["notes"].insert(0, f"In {found[0]}, {words}.")
    return report


def _report(
    config: Config, recording: Recording, stretches: list[Stretch], advice: Advice, load: float
) -> Document:
    def figures(trial: Trial) -> Document:
        mean, p95, peak_p95, seconds, workers = trial.estimate
        waits = {key: round(value, 3) for key, value in zip(WAITS, (mean, p95, peak_p95), strict=True)}
        return {**waits, "worker_hours": round(seconds / 3600, 3), "peak_workers": workers}

    sums = recording.sums
    hours = ((sums.running or 0) + (sums.draining or 0)) / 3600
    return {
        "supervisor": advice.now.pool.name,
        "too_little": None,
        "jobs": round(recording.jobs),
        "seconds": round(recording.seconds),
        "load": load,
        "target_wait_seconds": advice.target,
        "meets_target": advice.meets,
        "changes": advice.changes,
        "recorded": {"wait_mean": sums.wait and round(sums.wait, 3), "worker_hours": round(hours, 3)},
        "before": figures(advice.now),
        "under_wait": advice.under_wait and figures(advice.under_wait),
        "after": figures(advice.best),
        "notes": _notes(config, recording, stretches, advice, load),
    }


def _notes(
    config: Config, recording: Recording, stretches: list[Stretch], advice: Advice, load: float
) -> list[str]:
    now, best, setting = advice.now.pool, advice.best.pool, recording.setting
    slots = reserved_slots({**config.pools, best.name: best}.values())
    waits = sorted([advice.now.estimate.wait_mean, recording.sums.wait or advice.now.estimate.wait_mean])
    sampled = duration(sum(each.end - each.start for each in stretches))
    limits = {"the CPU": setting.cores, "a service that the jobs share": setting.shared_limit}
    limits |= {f"what the jobs of {queue} share": most for queue, most in recording.queue_limits.items()}
    notes = {
        f"Remove {', '.join(PACE)} from the TOML file if it has them, apart from any above.": (
            best.strategy != now.strategy
        ),
        f"Raise process_limit to at least {slots} if you have set it.": slots > config.process_limit,
        **{
            f"The bottleneck is {name}: more than {most} jobs at once gain nothing.": most
            for name, most in limits.items()
        },
        f"A queue has only {setting.partitions} partitions, each of which runs one job at a time.": (
            setting.partitions and setting.partitions <= advice.best.estimate.peak_workers * best.concurrency
        ),
        f"Most of that cost keeps workers ready. A wait of {duration(advice.thrifty.wait)} would take "
        f"{advice.thrifty.estimate.worker_seconds / 3600:.2f} worker-hours; ask for it with --wait.": (
            advice.best.estimate.worker_seconds > 2 * advice.thrifty.estimate.worker_seconds
        ),
        f"The replay takes {setting}.": True,
        "The replay does not know of memory. Check that the host can hold that many workers.": (
            best.max_processes > now.max_processes
        ),
        f"The figures come from {len(stretches)} stretches, {sampled} in all, the busiest among them.": (
            len(stretches) > 1
        ),
        f"{len(recording.queues)} of its {len(now.queues)} queues stand for the rest.": recording.scale > 1,
        "The replay is far from the recorded wait: the settings have changed, or it misses a cause.": (
            load == 1 and waits[1] > TRUE_WITHIN * waits[0] + advice.target
        ),
        f"{outage(recording)}.": outage(recording),
        f"Some jobs are left out: {left_out(recording)}.": recording.unknown,
        "Less than a day was recorded, so the busiest hour may be missing.": recording.seconds < 0.95 * 86400,
    }
    return [words for words, holds in notes.items() if holds]


def _render(report: Document) -> str:
    name = plain(report["supervisor"])
    if report["too_little"]:
        return f"{name}: there is too little to go on: {plain(report['too_little'])}."
    times = "" if report["load"] == 1 else f", which is {report['load']:g} times the recorded load"
    goal = f"start 19 jobs in 20 within {report['target_wait_seconds']:g} s"
    if report["meets_target"]:
        verdict = (
            f"To {goal} at the least cost, set:"
            if report["changes"]
            else f"Change nothing: the settings {goal}."
        )
    else:
        verdict = f"No settings that were tried {goal}. "
        verdict += (
            "These come close at a fair cost:"
            if report["changes"]
            else "Yours come as close as any of a fair cost."
        )
    lines = [f"{key} = {json.dumps(value)}" for key, value in report["changes"].items()]
    stanza = [f"[{dotted(('supervisors', report['supervisor']))}]", *lines] if lines else []
    labels = {"recorded": "as recorded", "before": "your settings", "under_wait": 'with strategy = "wait"'}
    labels |= {"after": "with these changes"} if lines else {}
    rows = [
        [
            label,
            *(seconds_or_none(row.get(key)) for key in WAITS),
            f"{row['worker_hours']:.{0 if row['worker_hours'] >= 100 else 2}f}",
            row.get("peak_workers"),
        ]
        for kind, label in labels.items()
        if (row := report[kind])
    ]
    parts = (
        f"{name}: {report['jobs']:,} jobs in {duration(report['seconds'])}{times}.\n{verdict}",
        "\n".join(f"    {plain(line)}" for line in stanza),
        table([["", "MEAN WAIT", "P95", "P95 WHEN BUSIEST", "WORKER-HOURS", "PEAK WORKERS"], *rows]),
        "\n".join(map(plain, report["notes"])),
    )
    return "\n\n".join(filter(None, parts))
