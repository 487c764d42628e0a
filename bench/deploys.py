"""What deploys cost the jobs, how they are judged, and what prefork saves.

Run `python -m bench.deploys [PART...]`.
"""

import contextlib
import itertools
import random
import statistics
import threading
import time

import psutil

from bench.live import WORKER, LaravelSite, PythonSite, running
from bench.peers import SUPERVISORD
from bench.support import children, launch, main_of, p95, resident_mib, scratch, show
from bench.traces import stream
from tests.support.broker import DevBroker
from tests.support.laravel import LaravelApp
from tests.support.master import pool, write_config
from tests.support.releases import point

TWENTY = {"min_processes": 20, "max_processes": 20}
FOUR = {"min_processes": 4, "max_processes": 4}
JOB_SECONDS = 0.1
RELEASED_CODE = """
import time

def handle(fails):
    if fails or {broken}:
        raise RuntimeError("no")
    time.sleep({seconds})
"""


class Shop:
    """Releases behind a `current` link."""

    def __init__(self, folder, broker, prefork):
        self.folder, self.broker, self.prefork, self._names = folder, broker, prefork, itertools.count(1)
        self.release()

    def release(self, broken=False):
        home = self.folder / "releases" / str(next(self._names))
        self.build(home, broken)
        point(self.folder / "current", home)
        return home.name

    def restart(self):
        """Whether the release was taken, and how many seconds that took to say."""
        began = time.monotonic()
        done = self.master.ctl("restart", timeout=200)
        if done.returncode and "the new code" not in done.stderr:
            raise RuntimeError(done.stderr)
        return not done.returncode, time.monotonic() - began

    def top_up(self, waiting, failing_share, chance):
        missing = waiting - (self.master.lane()["depth"] or 0)
        for fails, run in itertools.groupby(chance.random() < failing_share for _ in range(missing)):
            self.push(len(list(run)), fails)


class PythonShop(Shop):
    def build(self, home, broken):
        home.mkdir(parents=True)
        (home / "application.py").write_text(RELEASED_CODE.format(broken=broken, seconds=JOB_SECONDS))
        jobs = pool(WORKER, prefork=self.prefork, **FOUR)
        write_config(self.folder, self.broker.url, {"jobs": jobs}, cwd="current", poll_interval=3)

    def push(self, count, fails=False):
        self.broker.push("default", [fails] * count, 4096)

    def dead(self):
        return self.broker.stats()["dead_letters"]


class LaravelShop(Shop):
    listener = True

    def build(self, home, broken):
        settings = {"state_directory": self.folder / "state", "prefork": self.prefork}
        options = {"listener": self.listener, "pools": {"jobs": FOUR}, "settings": settings, "broken": broken}
        self.app = LaravelApp(home, self.broker.url, journal=self.folder / "journal", **options)
        (self.folder / "queen.toml").write_text('[laravel]\nartisan = "current/artisan"\n')

    def push(self, count, fails=False):
        self.app.push("default", count, JOB_SECONDS * (not fails), hashed=True, throw=fails)

    def dead(self):
        return len(self.app.failed())


class BareLaravelShop(LaravelShop):
    listener = False


SHOPS = {
    "Python": (PythonShop, False),
    "Python, prefork": (PythonShop, True),
    "Laravel": (LaravelShop, False),
    "Laravel, prefork": (LaravelShop, True),
    "Laravel, no provider": (BareLaravelShop, False),
}


@contextlib.contextmanager
def open_shop(kind, prefork):
    with scratch() as folder, DevBroker() as broker:
        shop = kind(folder, broker, prefork)
        with launch(folder) as shop.master:
            shop.master.until_started().until_running(4)
            yield shop


def bad_release():
    """Four workers, and 5,000 jobs waiting. The new release raises in every one."""
    for name, kind in SHOPS.items():
        with open_shop(*kind) as shop:
            shop.push(5200)
            time.sleep(4)
            bad = shop.release(broken=True)
            taken, seconds = shop.restart()
            if taken:
                raise RuntimeError(f"{name}: the bad release was taken")
            shop.master.until(lambda bad=bad: bad not in shop.master.status()["releases"], "the canary's end")
            show(f"{name}: a release whose jobs all raise is refused in", seconds, "s")
            show(f"{name}: jobs that failed for good", shop.dead(), "")


def good_releases(each=20):
    """One after another, under a backlog of which a tenth, at random, always fails."""
    for name, kind in SHOPS.items():
        with open_shop(*kind) as shop:
            outcomes, chance = [], random.Random(14)
            for _ in range(each):
                shop.top_up(600, 0.1, chance)
                time.sleep(1)
                shop.release()
                outcomes.append(shop.restart())
            show(f"{name}: good releases refused, of {each}", sum(not taken for taken, _ in outcomes), "")
            show(f"{name}: their median time", statistics.median(seconds for _, seconds in outcomes), "s")


def restart():
    jobs = list(stream(random.Random(3), "default", lambda t: 8, 1, 80))
    sites = {
        "Python": (PythonSite, {}),
        "Python, prefork": (PythonSite, {"prefork": True}),
        "Laravel": (LaravelSite, {}),
    }
    for name, (kind, keys) in sites.items():
        with running(kind, min_processes=2, max_processes=20, **keys) as site:
            window = []

            def roll_three_times(site=site, window=window):
                window.append(time.time())
                for _ in range(3):
                    site.master.do("restart")
                window.append(time.time())

            roller = threading.Timer(45, roll_three_times)
            roller.start()
            began = site.play(jobs)
            roller.join()
            show(f"{name}: p95 wait before", p95(site.waits(began + 10, window[0])), "s")
            show(
                f"{name}: p95 wait during three restarts in {window[1] - window[0]:.0f} s",
                p95(site.waits(*window)),
                "s",
            )
            show(
                f"{name}: jobs that ran twice",
                len(site.attempts()) - len({each.id for each in site.attempts()}),
                "",
            )
            show(f"{name}: jobs that failed", site.broker.stats()["dead_letters"], "")


def fork():
    with running(PythonSite, prefork=True, partitions=1, min_processes=0, scale_down_delay=0) as site:
        delays = []
        for count in range(1, 8):
            site.push("default", 1, 0)
            site.master.until(lambda count=count: len(site.attempts()) == count, "the job")
            started = site.attempts()[-1].started
            delays.append(started - max(at for at, _ in site.events("resize") if at < started))
            site.master.until(lambda count=count: len(site.events("exit")) == count, "an empty pool")
            time.sleep(1)
        show("from the decision to a forked worker's first job", 1000 * statistics.median(delays), "ms")


def memory():
    def pss_after_work(site, pid):
        site.push("default", 200, 0.2)
        site.master.until(lambda: len(site.attempts()) == 200, "the jobs", 120)
        time.sleep(2)
        top = psutil.Process(pid)
        return sum(each.memory_full_info().pss for each in (top, *top.children(recursive=True))) / 2**20

    def has_imported(pid):
        return resident_mib(int(pid)) > 100

    with running(PythonSite, prefork=True, mib=100, **TWENTY) as site:
        ours = pss_after_work(site, site.master.pid)
    with scratch() as folder, DevBroker() as broker:
        site = PythonSite(folder, broker, mib=100)
        command = " ".join([*WORKER, "--queue default --group test --url", broker.url])
        (folder / "peer.conf").write_text(SUPERVISORD.format(count=20).replace("sleep 3600", command))
        with launch(folder, "supervisord", "-c", folder / "peer.conf") as site.master:
            site.master.until(lambda: sum(map(has_imported, children(site.master.pid))) == 20, "workers", 120)
            theirs = pss_after_work(site, site.master.pid)
    show("master and 20 forked workers that import 100 MiB: PSS", ours, "MiB")
    show("the same workers under supervisord: PSS", theirs, f"MiB; ours is {ours / theirs:.0%} of that")


if __name__ == "__main__":
    main_of(__doc__, restart, bad_release, good_releases, fork, memory)
