"""Why a running worker ended, and what that means for the start of its replacement."""

import signal
from typing import Literal

from attrs import evolve, frozen

from queen.supervisor.policy.actions import Level
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.workers.crew import Worker

INSTANT_SECONDS = 1
MEMORY_STATUS = 12
# After this many deaths inside jobs with no job going well between them, restarts are spaced.
DEATHS_TO_SPACE = 5


@frozen
class Cause:
    # In the status, the metrics and the log.
    name: str
    level: Level
    words: str
    # `sound` closes the restart circuit, and `crash` counts towards opening it. The others leave it as it is:
    # `neutral` is replaced at once, and `spaced` no sooner than INSTANT_SECONDS after its own start.
    effect: Literal["sound", "neutral", "spaced", "crash"]
    # `words` has a place for the job, whose lease the worker has left behind.
    in_job: bool = False


PLANNED = Cause("planned", "info", "as planned", "sound")
MEMORY = Cause("memory", "info", "at its memory limit", "sound")
TIMEOUT = Cause("timeout", "warn", "after {job} passed its timeout", "neutral", in_job=True)
# It is the job's fault, not the program's, so the other jobs do not pay for it.
JOB = Cause("job", "warn", "inside {job}", "sound", in_job=True)
JOB_AGAIN = evolve(JOB, effect="spaced")
WORN = Cause("worn", "warn", "after running for stable_after", "sound")
# An instant exit 0 of a worker that does not say whether it did a job.
UNCLEAR = Cause("unclear", "info", "within a second of starting", "spaced")
CRASH = Cause("crash", "warn", "and counts as a crash", "crash")


def timed_out(exit: Exit) -> bool:
    return exit.code == -signal.SIGKILL and exit.marker == "timeout"


def classify(worker: Worker, exit: Exit, stable_after: int, now: float) -> Cause:
    uptime, seen = now - worker.started_at, worker.seen
    if exit.code == MEMORY_STATUS and exit.marker == "memory":
        return MEMORY
    if timed_out(exit):
        return TIMEOUT
    # Of a worker that reports nothing, all we know is that it has done jobs.
    inside = seen.in_hand and (exit.code or seen.job) if seen.report else exit.code and exit.left_telemetry
    if inside and exit.code != MEMORY_STATUS:
        return JOB_AGAIN if seen.program.deaths_in_a_row >= DEATHS_TO_SPACE else JOB
    if exit.code == 0:
        if uptime >= INSTANT_SECONDS or exit.marker == "restart" or exit.left_telemetry or seen.jobs:
            return PLANNED
        return CRASH if seen.report else UNCLEAR
    return WORN if uptime >= stable_after else CRASH


def name_drained(worker: Worker, exit: Exit) -> str:
    """The cause's name for a worker that we were draining, which is never a crash."""
    if timed_out(exit):
        return TIMEOUT.name
    if worker.killed_at is not None and exit.code == -signal.SIGKILL and worker.drain_cause != "frozen":
        return "killed"
    return worker.drain_cause if worker.drain_cause in ("frozen", "memory", "age", "failing") else "drained"
