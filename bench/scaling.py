"""How a live pool meets its load. Run `python -m bench.scaling [PART...]`."""

import json
import random
import time

from bench.live import LaravelSite, PythonSite, running
from bench.support import children, main_of, median_of, moment_when, p95, show
from bench.traces import stream
from queen.supervisor.simulation.trace import Job
from tests.support.master import ctl

TWO_TO_TWENTY = {"min_processes": 2, "max_processes": 20}


def reaction():
    def grow(site, jobs, least, most):
        """From the push until the processes exist. The watchdog is one more child."""
        moment_when(lambda: len(children(site.master.pid)) == least + 1, gap=0.1)
        time.sleep(random.uniform(4, 5))
        began = time.monotonic()
        site.push("default", jobs, 0.5)
        return 1000 * (moment_when(lambda: len(children(site.master.pid)) > most) - began)

    with running(PythonSite, partitions=1, min_processes=0) as site:
        grow(site, 1, 0, 1)
        show(
            "push to a known partition until a worker exists", median_of(lambda: grow(site, 1, 0, 1), 5), "ms"
        )
    for name, kind in (("Python", PythonSite), ("Laravel", LaravelSite)):
        with running(kind, **TWO_TO_TWENTY) as site:
            grow(site, 200, 2, 20)
            show(
                f"{name}: burst until 2 workers are 20",
                median_of(lambda site=site: grow(site, 200, 2, 20), 5),
                "ms",
            )


def laravel():
    loads = {
        "600 jobs of 1 s at once": [Job(0, "default", 1)] * 600,
        "6 jobs a second for 2 minutes": list(stream(random.Random(1), "default", lambda t: 6, 1, 120)),
    }
    variants = {
        "wait": {},
        "wait, no listener": {"listener": False},
        "time, shift 2": {"strategy": "time", "balance_max_shift": 2},
    }
    for load, jobs in loads.items():
        for variant, keys in variants.items():
            with running(LaravelSite, **TWO_TO_TWENTY, **keys) as site:
                began = site.play(jobs)
                site.master.until(lambda site=site: len(children(site.master.pid)) <= 3, "a small pool", 600)
                show(f"{load}, {variant}: p95 wait", p95(site.waits()), "s")
                show(
                    "    until the pool is small again",
                    site.worker_seconds(began, time.time()),
                    "worker-seconds",
                )


def fidelity():
    chance = random.Random(2)
    traces = {
        "bursts over a trickle": list(
            stream(chance, "default", lambda t: 120 if t % 40 == 5 else 0.5, 1, 120)
        ),
        "steps past the maximum": list(
            stream(chance, "default", lambda t: (3, 14, 6)[t // 20 % 3], 1.5, 120)
        ),
    }
    for name, jobs in traces.items():
        with running(PythonSite, prefork=True, **TWO_TO_TWENTY) as site:
            live = site.figures(site.play(jobs))
            rows = "".join(f"{job.arrival},{job.queue},{job.runtime}\n" for job in jobs)
            (site.folder / "trace.csv").write_text("arrival,queue,runtime\n" + rows)
            done = ctl("simulate", "--trace", "trace.csv", "--boot", 0.05, "--json", cwd=site.folder)
        for key, value in live.items():
            simulated = json.loads(done.stdout)[key]
            show(f"{name}: {key}, live", value, f"simulated {simulated:.2f} ({simulated / value - 1:+.0%})")


if __name__ == "__main__":
    main_of(__doc__, reaction, laravel, fidelity)
