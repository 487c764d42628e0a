"""What replacing the master costs the jobs, by `queen-ctl upgrade` and by a restart.

Run `python -m bench.upgrade [PART...]`.

A job of 40 s is running, and ten jobs of 0.1 s arrive each second, each in a partition of its own. The pool
has at least three workers, so that no job waits for it to grow, and otherwise default settings. Laravel
has the provider. A job's wait lasts from its push until it begins.
"""

import contextlib
import threading
import time

from bench.kills import SHOPS, SOUND, running, wait_for
from bench.support import main_of, show
from tests.support.master import Master

LONG_SECONDS, GAP_SECONDS = 40, 0.1
SETTLING_SECONDS, USUAL_SECONDS, AFTER_SECONDS = 5, 15, 5
PARTITIONS = 10**6


def measure(name, replace, **keys):
    for language, make_shop in SHOPS.items():
        with running(make_shop, {"min_processes": 3, **keys}) as shop:
            done = threading.Event()
            (pusher := threading.Thread(target=push_until, args=(shop, done))).start()
            time.sleep(SETTLING_SECONDS + USUAL_SECONDS)
            [long] = shop.push([{"seconds": LONG_SECONDS}], partitions=PARTITIONS)
            wait_for(lambda long=long: long in {each.id for each in shop.started()}, 10)
            began = time.time()
            with replace(shop):
                time.sleep(AFTER_SECONDS)
                done.set()
                pusher.join()
                wait_for(lambda: not shop.pending(), 2 * LONG_SECONDS)
            jobs = shop.started()
            assert len(jobs) == len({each.id for each in jobs}) == len(shop.finished()), "a job was cut short"
            for when, first, last in (
                ("before", began - USUAL_SECONDS, began),
                ("during", began, time.time()),
            ):
                waits = [each.started - each.pushed for each in jobs if first <= each.pushed < last]
                show(f"{language}, {name}: the longest of {len(waits)} waits {when}", max(waits), "s")


def push_until(shop, done):
    while not done.wait(GAP_SECONDS):
        shop.push([SOUND], partitions=PARTITIONS)


def by_upgrade(shop):
    shop.master.do("upgrade")
    return contextlib.nullcontext()


def by_restart(shop):
    shop.master.do("terminate", "--wait")
    return Master(shop.folder)


def upgrade():
    measure("upgrade", by_upgrade)


def prefork():
    measure("upgrade with prefork", by_upgrade, prefork=True)


def restart():
    measure("terminate and start", by_restart)


if __name__ == "__main__":
    main_of(__doc__, upgrade, prefork, restart)
