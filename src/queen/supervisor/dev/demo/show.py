"""Plays the load, prints a line each second, and sums up what was measured."""

import importlib.metadata
import itertools
import random
import signal
import statistics
import sys
import time
from collections import Counter, deque

from queen.supervisor.dev.demo import load
from queen.supervisor.dev.demo.stage import MOST_WORKERS, DemoError, Stage, staged
from queen.supervisor.state.documents import Document

PARTITIONS = 64
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# After the script, the pool gets this long to finish the jobs and shrink.
SETTLE_SECONDS = 15
HEADING = " TIME  LOAD    DEPTH   DONE  FAILED     WAIT  WORKERS (# busy, . idle)"


def run(*, keep: bool) -> int:
    if not any(importlib.metadata.distributions(name="queen-mq")):
        print("queen-dev: the demo's workers need the SDK: pip install '.[worker]'", file=sys.stderr)
        return 1
    show = Show()
    for number in STOP_SIGNALS:
        signal.signal(number, show.interrupt)
    try:
        with staged() as stage:
            _say(f"A real master runs 2 to {MOST_WORKERS} Python workers on the development broker.")
            _say(f"Dashboard: {stage.dashboard_url()}")
            _say(f"Control:   {sys.argv[0].removesuffix('dev')}ctl explain --state-directory {stage.state}")
            _say(f"\n{HEADING}")
            show.play(stage)
            while keep and not show.interrupted:
                show.play(stage)
        _say(f"\n{show.summary()}\nThe workers, the master and the broker have stopped.")
    except (DemoError, OSError) as error:
        print(f"queen-dev: {error}", file=sys.stderr)
        return 1
    return 0 if show.interrupted or show.each_ran_once else 1


class Show:
    def __init__(self) -> None:
        self.interrupted = False
        self._phases: list[str] = []
        self._finished: list[tuple[int, float]] = []
        self._sizes: list[int] = []
        self._failed = self._dead = 0
        self._chance = random.Random(1)

    @property
    def each_ran_once(self) -> bool:
        return Counter(job for job, _ in self._finished) == Counter(range(len(self._phases)))

    def interrupt(self, *_: object) -> None:
        self.interrupted = True

    def play(self, stage: Stage) -> None:
        began, due = time.monotonic(), deque(load.arrivals(self._chance))
        for second in range(1, load.SECONDS + SETTLE_SECONDS):
            phase = load.phase_at(second - 0.5)
            stage.set_outage(phase == load.OUTAGE)
            while (elapsed := time.monotonic() - began) < second:
                if self.interrupted:
                    return
                arrived = list(itertools.takewhile(lambda job: job.at <= elapsed, due))
                if arrived:
                    stage.push([self._item(due.popleft()) for _ in arrived])
                time.sleep(0.005)
            self._print_line(stage, phase)
            if second >= load.SECONDS and self.each_ran_once and self._sizes[-1] <= self._sizes[0]:
                return

    def summary(self) -> str:
        once = ", each exactly once" if self.each_ran_once else ""
        lines = [f"jobs     {len(self._finished)} of {len(self._phases)} done{once}"]
        for phase in (load.BURST, load.STEADY):
            waits = [waited for job, waited in self._finished if self._phases[job] == phase]
            if len(waits) > 1:
                median, p95 = statistics.quantiles(waits, n=20, method="inclusive")[9::9]
                lines.append(f"{phase:8} {len(waits)} jobs waited: median {median:.2f} s, p95 {p95:.2f} s")
        if self._failed:
            lines.append(f"outage   {self._failed} tries failed, and {self._dead} jobs failed for good")
        if sizes := self._sizes:
            lines.append(
                f"workers  {sizes[0]} at first, {max(sizes)} at most, {sizes[-1]} at the end\n"
                f"cost     about {sum(sizes)} worker-seconds; a fixed pool of {max(sizes)} would take "
                f"{max(sizes) * len(sizes)}"
            )
        return "\n".join(lines)

    def _item(self, arrival: load.Arrival) -> Document:
        job = len(self._phases)
        self._phases.append(arrival.phase)
        payload = {"id": job, "kind": arrival.kind, "seconds": arrival.seconds, "pushed": time.monotonic()}
        # Each kind has partitions of its own, so that one which is held does not hold up the others.
        return {"queue": arrival.queue, "partition": f"{arrival.kind}-{job % PARTITIONS}", "payload": payload}

    def _print_line(self, stage: Stage, phase: str) -> None:
        lanes, finished = stage.lanes(), stage.newly_finished()
        depth, running, busy, self._failed, self._dead = (
            sum(lane.get(key) or 0 for lane in lanes)
            for key in ("depth", "running", "busy", "failed", "dead")
        )
        self._finished += finished
        self._sizes.append(running)
        wait = f"{statistics.median(waited for _, waited in finished):.2f} s" if finished else "-"
        workers = f"{running:2} {'#' * busy}{'.' * (running - busy)}"
        braked = "".join(
            f"  {kind['name']} braked" for lane in lanes for kind in lane["kinds"] if kind["held"]
        )
        counts = f"{depth:5}  {len(self._finished):5}  {self._failed:6}"
        _say(f"{len(self._sizes):3} s  {phase:6}  {counts}  {wait:>7}  {workers}{braked}")


def _say(text: str) -> None:
    print(text, flush=True)
