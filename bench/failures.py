"""What becomes of jobs that fail, under us and under supervisord. Run `python -m bench.failures [PART...]`.

The same Python and Laravel workers run under both: up to ten with our defaults, and ten under supervisord.
Laravel has the provider. A sound job takes 0.1 s, and jobs are spread over 64 partitions. The contenders of
a part run at the same time, each with a broker of its own, since they mostly wait.
"""

import contextlib
import os
import random
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from bench.peers import SUPERVISORD
from bench.support import main_of, scratch, show
from tests.support.broker import DevBroker
from tests.support.master import Master
from tests.support.programs import BIN
from tests.support.shops import MOST_WORKERS, LaravelShop, PythonShop

SHOPS = {"Python": PythonShop, "Laravel": LaravelShop}
JOB_SECONDS = 0.1
SOUND = {"seconds": JOB_SECONDS}
OURS, PLAIN = ("ours", {}), ("supervisord", None)


@contextlib.contextmanager
def running(make_shop, keys):
    """With `keys` None, under supervisord."""
    with scratch() as folder, DevBroker() as broker:
        shop, options = make_shop(folder, broker, **keys or {}), {}
        if keys is None:
            stanza = SUPERVISORD.format(count=MOST_WORKERS).replace(
                "sleep 3600", shlex.join(shop.plain_command)
            )
            (folder / "peer.conf").write_text(stanza)
            options = {"program": (BIN / "supervisord", "-c", "peer.conf")}
        with Master(folder, **options) as shop.master:
            shop.push([SOUND])
            wait_for(shop.finished, 60)
            yield shop


def compare(scenario, *contenders):
    """A scenario yields the name, value and unit of each figure."""

    def play(language, name, keys):
        with running(SHOPS[language], keys) as shop:
            return [(f"{language}, {name}: {what}", *figure) for what, *figure in scenario(shop)]

    with ThreadPoolExecutor(len(SHOPS) * len(contenders)) as threads:
        runs = [threads.submit(play, language, *each) for language in SHOPS for each in contenders]
        for run in runs:
            for figure in run.result():
                show(*figure)


def wait_for(condition, seconds):
    """The seconds that it took, or infinity."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > seconds:
            return float("inf")
        time.sleep(0.5)
    return time.monotonic() - began


def rate(shop, seconds):
    """Of the jobs that succeed from now on."""
    before = len(shop.finished())
    time.sleep(seconds)
    return (len(shop.finished()) - before) / seconds


def warm_up(shop):
    """Grow the pool to its most, on sound jobs. Returns their rate."""

    def is_full():
        shop.push([SOUND] * max(0, 600 - shop.pending()))
        return len({record.pid for record in shop.finished()[-5 * MOST_WORKERS :]}) >= MOST_WORKERS

    wait_for(is_full, 60)
    return rate(shop, 4)


def mixed(count, share, bad):
    jobs = [bad] * round(count * share) + [SOUND] * round(count * (1 - share))
    return random.Random(1).sample(jobs, len(jobs))


def through_an_outage(shop):
    full = warm_up(shop)
    shop.push([SOUND] * (5000 - shop.pending()))
    shop.break_service()
    time.sleep(60)
    shop.mend_service()
    mended = time.time()
    time.sleep(25)
    yield "of 5,000, failed for good", shop.dead() / 50, "%"
    ends = [record.finished - mended for record in shop.finished()]
    for start in (tenths / 10 for tenths in range(230)):
        if sum(start <= end < start + 2 for end in ends) >= 2 * 0.9 * full:
            yield f"back at 90% of {full:.0f} jobs a second after", start + 1, "s"
            break


def among_bad_jobs(shop):
    warm_up(shop)
    wait_for(lambda: shop.pending() < 100, 30)
    jobs, began = mixed(1000, 0.25, SOUND | {"throw": True}), time.time()
    sound = {id for id, job in zip(shop.push(jobs), jobs, strict=True) if job is SOUND}
    wait_for(lambda: sound <= {record.id for record in shop.finished()}, 240)
    ends = [record.finished for record in shop.finished() if record.id in sound]
    yield f"{len(ends)} of {len(sound)} sound jobs done after", max(ends) - began, "s"


def among_killers(shop):
    usual = warm_up(shop)
    left, before = shop.pending(), len(shop.finished())
    shop.push(mixed(4000, 0.1, {"kill": True}))
    wait_for(lambda: len(shop.finished()) >= before + left, 10)
    yield f"sound jobs' rate, of the usual {usual:.0f} a second", 100 * rate(shop, 20) / usual, "%"


def after_a_kill(shop):
    [job] = shop.push([{"until": "never"}])

    def tries():
        return [record for record in shop.started() if record.id == job]

    wait_for(tries, 30)
    killed = time.time()
    os.kill(tries()[0].pid, signal.SIGKILL)
    wait_for(lambda: len(tries()) > 1, 120)
    yield "a killed job starts again after", tries()[1].started - killed, "s"


def against_a_limit(shop):
    shop.push([{"seconds": 0.01, "admitted": 10}] * 500)
    yield "500 jobs are through after", wait_for(lambda: not shop.pending(), 240), "s"
    yield "failed for good", shop.dead() / 5, "%"


def outage():
    """5,000 jobs wait, and all fail at once for 60 s."""
    compare(through_an_outage, OURS, PLAIN)


def bad_jobs():
    """A quarter of the jobs always fail."""
    compare(among_bad_jobs, OURS, ("no brake", {"max_brake_seconds": 0}), PLAIN)


def poison():
    """One job in ten kills its worker."""
    compare(among_killers, ("ours with prefork", {"prefork": True}), PLAIN)


def kill():
    """A worker is killed inside a job."""
    compare(after_a_kill, OURS, PLAIN)


def rate_limit():
    """The jobs call a service that admits ten a second."""
    compare(against_a_limit, OURS, PLAIN)


if __name__ == "__main__":
    main_of(__doc__, outage, bad_jobs, poison, kill, rate_limit)
