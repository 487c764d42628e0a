"""`wait` where more workers do not help, in simulation and live. Run `python -m bench.contention [PART...]`.

Each load is a backlog of a mix of jobs that is drawn from a seed. The peers' rules all go to the maximum
under such a backlog.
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
from tests.simulation.contended import CURVES, Contended, burst, with_a_bottleneck, with_nothing_shared
from tests.support.broker import DevBroker
from tests.support.master import Master, pool, write_config
from tests.support.programs import ROOT

SEEDS = (11, 12, 13)
KNEES = (3, 5, 10)
RUNTIMES = (0.15, 0.5, 5)


def unhindered():
    shares, named = zip(*map(with_nothing_shared, range(100)), strict=True)
    rest = f"% (worst {min(shares):.1%}); a bottleneck was named in {sum(named)}"
    show("100 mixes that share nothing: of the best throughput", 100 * statistics.mean(shares), rest)


def useful_size(mixes=12):
    for shape, named in itertools.product(("plateau", "thrashing", "crosstalk"), (True, False)):
        whole, late, found = zip(
            *(with_a_bottleneck(seed, shape, named) for seed in range(mixes)), strict=True
        )
        rest = (
            f"% (worst {min(late):.0%}; {statistics.mean(whole):.0%} from the start); named in {sum(found)}"
        )
        what = f"{shape}, {mixes} mixes of {'named' if named else 'unnamed'} kinds: of the best throughput"
        show(what, 100 * statistics.mean(late), rest)


def release():
    for runtime in RUNTIMES:
        times = []
        for knee, seed in zip(KNEES, SEEDS, strict=True):
            ends, most = max(60, 60 * runtime), 5 * knee
            world = Contended(most, lambda n, now, knee=knee, ends=ends: min(n, knee) if now < ends else n)
            count = max(100 * most, round((ends * knee + 90 * max(1, runtime) * most) / runtime))
            world.run_for(burst("spread", runtime, count, random.Random(seed)), ends + 80 * max(1, runtime))
            times.append(
                next((at for at, n in world.samples if at > ends and n >= 0.9 * most), math.inf) - ends
            )
        show(f"jobs of {runtime} s: full size after the bottleneck goes, at worst", max(times), "s")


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
    main_of(__doc__, unhindered, useful_size, release, live_cpu, live_service)
