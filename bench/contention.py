"""`wait` where more workers do not help, in simulation and live. Run `python -m bench.contention [PART...]`.

Each load is a backlog that meets a pool whose maximum is five times the useful size. It is judged from 25 s
on, or from 20 job times if that is longer, for as long again. The peers' rules all go to the maximum under
such a backlog, so their throughput is the curve's value there.
"""

import itertools
import math
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from bench.support import main_of, scratch, show
from tests.simulation.contended import CURVES, MIXES, Contended, burst
from tests.support.broker import DevBroker
from tests.support.master import Master, pool, write_config
from tests.support.programs import ROOT

SEEDS = (11, 12, 13)
KNEES = (3, 5, 10)
RUNTIMES = (0.02, 0.15, 0.5, 1.5, 5)


def useful_size():
    for (name, shape), runtime in itertools.product(CURVES.items(), RUNTIMES):
        rows = []
        for knee, mix, seed in zip(
            KNEES * 3, sorted(("even", "spread", "random") * 3), SEEDS * 3, strict=True
        ):
            curve, most, settled = shape(knee), 5 * knee, max(25, 20 * runtime)
            best = max(curve(workers, 0) for workers in range(1, most + 1))
            enough = min(workers for workers in range(1, most + 1) if curve(workers, 0) >= 0.97 * best)
            jobs = burst(
                mix, runtime, max(100 * most, round(3 * settled * knee / runtime)), random.Random(seed)
            )
            running = Contended(most, curve).run_for(jobs, 2 * settled).running(settled, math.inf)
            share = statistics.mean(curve(each, 0) for each in running) / best
            rows.append((share, statistics.mean(running) / enough, curve(most, 0) / best))
        shares, sizes, peers = zip(*rows, strict=True)
        worst = f"worst {min(shares):.0%}; the peers' rules {statistics.mean(peers):.0%}"
        size = f"{statistics.median(sizes):.1f} times the workers needed, worst {max(sizes):.1f}"
        show(
            f"{name}, jobs of {runtime} s: of the best throughput",
            100 * statistics.median(shares),
            f"% ({worst}); {size}",
        )


def release():
    for runtime in RUNTIMES:
        times = []
        for knee, seed in zip(KNEES, SEEDS, strict=True):
            ends, most = max(60, 60 * runtime), 5 * knee
            world = Contended(most, lambda n, now, knee=knee, ends=ends: min(n, knee) if now < ends else n)
            count = max(100 * most, round((ends * knee + 90 * most) / runtime))
            world.run_for(burst("spread", runtime, count, random.Random(seed)), ends + 80)
            times.append(
                next((at for at, n in world.samples if at > ends and n >= 0.9 * most), math.inf) - ends
            )
        show(f"jobs of {runtime} s: full size after the bottleneck goes, at worst", max(times), "s")


def unhindered():
    for runtime in RUNTIMES:
        shares = []
        for mix, turns, most in itertools.product(MIXES, (10, 30, 60, 200), (10, 40)):
            jobs = burst(mix, runtime, turns * most * max(1, round(0.2 / runtime)), random.Random(turns))
            with_trials, without = (
                Contended(most, None, trials=each).load(jobs).finish(math.inf).waits[-1]
                for each in (True, False)
            )
            shares.append(without / with_trials)
        summary = f"% (worst {min(shares):.1%})"
        show(
            f"jobs of {runtime} s, no bottleneck: of the throughput with no trials",
            100 * statistics.mean(shares),
            summary,
        )


@contextmanager
def site(job, masters=1, **keys):
    with scratch() as folder, DevBroker() as broker, ExitStack() as stack:
        command, fleet = ["queen-worker", f"bench.crowded_jobs:{job}"], []
        jobs = pool(command, cwd=str(folder), env={"PYTHONPATH": str(ROOT)}, **keys)
        for number in range(masters):
            (home := folder / str(number)).mkdir()
            write_config(
                home,
                broker.url,
                {"jobs": jobs},
                poll_interval=3,
                **{"coordination": {}} if masters > 1 else {},
            )
            fleet.append(stack.enter_context(Master(home)))
        for master in fleet:
            master.until_ready(1)
        (folder / "done").touch()
        yield folder, broker, fleet


def live_cpu():
    with site("compute", max_processes=40, timeout=5) as (folder, broker, [master]):
        began = time.time()
        broker.push("default", [0.5] * 50)
        master.until(lambda: not broker.depth("default", "test")["pending"], "the jobs", 200)
        lane, done = master.lane(), len((folder / "done").read_text().split())
        rest = f"of 50 in {time.time() - began:.0f} s, with {lane['failed']} failed tries"
        show("jobs of 0.5 CPU-seconds, timeout = 5, max_processes = 40: finished", done, rest)


def _live_service(name, knee, runtime, masters=1):
    most, curve = 40, CURVES[name](knee)
    with site("call", masters, max_processes=most // masters, prefork=True) as (folder, broker, fleet):
        argv = [sys.executable, "-m", "bench.crowded_jobs", name, str(knee)]
        with subprocess.Popen(argv, cwd=folder, env={"PYTHONPATH": str(ROOT)}) as service:
            try:
                fleet[0].until((folder / "service.sock").exists, "the service")
                count, settled = round((100 * knee + 25 * most) / runtime), 25 * min(masters, 2)
                broker.push(
                    "default", [job.runtime for job in burst("spread", runtime, count, random.Random(5))]
                )
                time.sleep(settled)
                began, sizes = time.time(), []
                while time.time() - began < 25:
                    sizes.append(sum(len(master.pids()) for master in fleet))
                    time.sleep(0.5)
                done = sum(began < float(at) <= began + 25 for at in (folder / "done").read_text().split())
                (folder / "mended").touch()
                mended = time.time()
                fleet[0].until(
                    lambda: sum(len(master.pids()) for master in fleet) >= 0.9 * most, "full size", 90
                )
            finally:
                service.kill()
        best = max(curve(workers, 0) for workers in range(1, most + 1))
        back = f"full size {time.time() - mended:.0f} s after the mend"
        rest = f"% with {statistics.mean(sizes):.1f} workers (at 40, {curve(most, 0) / best:.0%}); {back}"
        return (
            f"{name} at {knee}, jobs of {runtime} s, masters: {masters}; of the best",
            100 * done * runtime / 25 / best,
            rest,
        )


def live_service():
    cases = (
        ("plateau", 2, 0.1),
        ("plateau", 6, 0.5),
        ("thrashing", 8, 0.2),
        ("crosstalk", 5, 0.1),
        ("thrashing", 6, 0.2, 2),
    )
    with ThreadPoolExecutor(len(cases)) as threads:
        for row in threads.map(lambda case: _live_service(*case), cases):
            show(*row)


if __name__ == "__main__":
    main_of(__doc__, useful_size, release, unhindered, live_cpu, live_service)
