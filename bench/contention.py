"""`wait` where more workers do not help, in simulation. Run `python -m bench.contention [PART...]`.

Each load is a backlog that meets a pool whose maximum is five times the useful size. It is judged from 25 s
on, or from 20 job times if that is longer, for as long again. The peers' rules all go to the maximum under
such a backlog, so their throughput is the curve's value there.
"""

import itertools
import math
import random
import statistics

from bench.support import main_of, show
from tests.simulation.contended import CURVES, MIXES, Contended, burst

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
                Contended(most, None, trials=each).run(jobs).waits[-1] for each in (True, False)
            )
            shares.append(without / with_trials)
        summary = f"% (worst {min(shares):.1%})"
        show(
            f"jobs of {runtime} s, no bottleneck: of the throughput with no trials",
            100 * statistics.mean(shares),
            summary,
        )


if __name__ == "__main__":
    main_of(__doc__, useful_size, release, unhindered)
