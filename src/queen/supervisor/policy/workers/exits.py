"""Why a running worker ended, and what that means for the start of its replacement."""

import signal
from typing import Literal

from attrs import frozen

from queen.supervisor.policy.actions import Level
from queen.supervisor.policy.observations import Exit
from queen.supervisor.policy.workers.crew import Worker

INSTANT_SECONDS = 1
MEMORY_STATUS = 12


@frozen
class Cause:
    # In the status, the metrics and the log.
    name: str
    level: Level
    words: str
    # `sound` closes the restart circuit, and `crash` counts towards opening it. The others leave it as it is:
    # `neutral` is replaced at once, and `spaced` no sooner than INSTANT_SECONDS after its own start.
    effect: Literal["sound", "neutral", "spaced", "crash"]


PLANNED = Cause("planned", "info", "as planned", "sound")
MEMORY = Cause("memory", "info", "at its memory limit", "sound")
TIMEOUT = Cause("timeout", "warn", "after a job passed its timeout", "neutral")
WORN = Cause("worn", "warn", "after running for stable_after", "sound")
# An instant exit 0 of a worker that does not say whether it did a job.
UNCLEAR = Cause("unclear", "info", "within a second of starting", "spaced")
CRASH = Cause("crash", "warn", "and counts as a crash", "crash")


def classify(worker: Worker, exit: Exit, stable_after: int, now: float) -> Cause:
    uptime = now - worker.started_at
    if exit.code == 0:
        if uptime >= INSTANT_SECONDS or exit.marker == "restart" or exit.left_telemetry or worker.seen.jobs:
            return PLANNED
        return CRASH if worker.seen.report else UNCLEAR
    if exit.code == MEMORY_STATUS and exit.marker == "memory":
        return MEMORY
    if exit.code == -signal.SIGKILL and exit.marker == "timeout":
        return TIMEOUT
    return WORN if uptime >= stable_after else CRASH


def name_drained(worker: Worker, exit: Exit) -> str:
    """The cause's name for a worker that we were draining, which is never a crash."""
    if worker.killed_at is not None and exit.code == -signal.SIGKILL and worker.drain_cause != "frozen":
        return "killed"
    return worker.drain_cause if worker.drain_cause in ("frozen", "memory", "age") else "drained"
