"""queen-ctl simulate."""

import gc
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, complain, plain, say
from queen.supervisor.cli.progress import progress
from queen.supervisor.cli.recorded import as_given, given_setting, left_out, outage, record
from queen.supervisor.cli.target import configuration
from queen.supervisor.config.model import Config
from queen.supervisor.policy.words import duration
from queen.supervisor.simulation.load import drawn, multiplied, steady
from queen.supervisor.simulation.setting import Setting
from queen.supervisor.simulation.summary import figures, render, together
from queen.supervisor.simulation.trace import Job, TraceError, read_trace
from queen.supervisor.simulation.world import Outcome

JOBS_A_REPORT = 256


def run(arguments: Arguments) -> int:
    config = configuration(arguments)
    # The jobs live to the end, and the collector would walk them again and again.
    gc.disable()
    try:
        (_replay if arguments.recorded else _simulate)(arguments, config)
    except TraceError as error:
        raise Failure(error) from None
    return 0


def _simulate(arguments: Arguments, config: Config) -> None:
    queues = list(dict.fromkeys(queue for pool in config.pools.values() for queue in pool.queues))
    if arguments.queue not in (None, *queues):
        raise Failure(f"no pool serves the queue {arguments.queue!r}; the queues are {', '.join(queues)}")
    if arguments.rate:
        chosen = [arguments.queue] if arguments.queue else queues
        jobs = drawn(steady(chosen, arguments.rate * arguments.load, arguments.runtime))
    else:
        jobs = read_trace(Path(arguments.trace), queues)
        jobs = jobs if arguments.load == 1 else multiplied(jobs, arguments.load)
    if not jobs:
        raise Failure(f"--load {arguments.load:g} leaves no jobs")
    outcome = _watched("simulating", config, given_setting(arguments), jobs)
    say(json.dumps(figures(outcome)) if arguments.json else render(outcome))


def _replay(arguments: Arguments, config: Config) -> None:
    """Pool by pool, since each has its own boot and its own limits, and two may have queues of one name."""
    outcomes, sections = {}, []
    history = record(arguments, config)
    for pool in config.pools.values():
        recording = as_given(arguments, history.recording(pool))
        if words := left_out(recording):
            complain(f"warning: {pool.name}: {words}, so they are left out")
        if words := outage(recording):
            complain(f"warning: {pool.name}: {words}")
        if jobs := drawn(recording.flows):
            alone, label = recording.alone(config, pool), f"replaying {plain(pool.name)}"
            outcomes[pool.name] = outcome = _watched(label, alone, recording.setting, jobs)
            heading = (
                f"{plain(pool.name)}: {duration(recording.seconds)} as recorded, with {recording.setting}"
            )
            sections.append(f"{heading}\n{render(outcome)}")
    if not outcomes:
        span = duration(arguments.recorded)
        raise Failure(
            f"no jobs to replay were recorded in the last {span}; --rate with --runtime needs no record"
        )
    pools = {name: figures(outcome) for name, outcome in outcomes.items()}
    whole = {**figures(together(list(outcomes.values()))), "pools": pools}
    say(json.dumps(whole) if arguments.json else "\n\n".join(sections))


def _watched(label: str, config: Config, setting: Setting, jobs: list[Job]) -> Outcome:
    gc.freeze()
    gc.enable()
    with progress(label) as show:
        return setting.run(config, _Watched(jobs, show))


class _Watched(list[Job]):
    """Says how many of its jobs have been taken."""

    def __init__(self, jobs: list[Job], show: Callable[[float], None]) -> None:
        super().__init__(jobs)
        self._show = show

    def __iter__(self) -> Iterator[Job]:
        for start in range(0, len(self), JOBS_A_REPORT):
            self._show(start / len(self))
            yield from self[start : start + JOBS_A_REPORT]
