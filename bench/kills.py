"""What jobs that kill their worker cost, under us and under supervisord.

Run `python -m bench.kills [PART...]`.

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


def poison():
    """One job in ten kills its worker."""
    compare(among_killers, ("ours with prefork", {"prefork": True}), PLAIN)


def kill():
    """A worker is killed inside a job."""
    compare(after_a_kill, OURS, PLAIN)


if __name__ == "__main__":
    main_of(__doc__, poison, kill)
