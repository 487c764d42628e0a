"""More masters than the development broker has places for heavy reads, all watching one queue.

Run `python -m bench.guest`. The masters share this process. Each is a real policy, depth service and watch
with its own connections, on a `wait` pool at zero with the default poll; its workers are make-believe. They
idle, which is when watches hold their places longest. Then single jobs are pushed, and the clock runs until
each master starts a worker. It takes about two minutes, and exits 1 if a depth read is refused for lack of a
place.
"""

import argparse
import random
import statistics
import time

from twisted.internet.task import deferLater, react

from bench.support import p95
from queen.supervisor.dev.places import PLACES
from tests.master.crowd import Guest, until
from tests.support.broker import DevBroker

PARTITIONS = 64
TAKE_ALL = "/api/v1/pop/queue/default?consumerGroup=test&autoAck=true&subscriptionMode=all&partitions=64"
# Time for the first masters to earn long parks before the rest arrive.
SETTLING_SECONDS = 8


async def seconds_to_start(reactor, broker, guests):
    """For each master, from a push to its worker."""
    await until(lambda: not any(guest.is_working() for guest in guests))
    await deferLater(reactor, random.uniform(1, 2))
    pushed_at = reactor.seconds()
    broker.push("default", [1], PARTITIONS)
    await until(lambda: all(guest.is_working() for guest in guests))
    broker.request("GET", TAKE_ALL)
    return [guest.started_at[-1] - pushed_at for guest in guests]


async def measure(reactor, options, at_first):
    """Returns how many depth reads were refused."""
    with DevBroker(read_seconds=options.read_seconds) as broker:
        broker.push("default", range(PARTITIONS), PARTITIONS)
        broker.request("GET", TAKE_ALL)
        guests = [Guest(broker.url) for _ in range(at_first)]
        if at_first < options.masters:
            await deferLater(reactor, SETTLING_SECONDS)
            guests += [Guest(broker.url) for _ in range(options.masters - at_first)]
        began, before = reactor.seconds(), broker.stats()["requests"]
        await deferLater(reactor, options.seconds)
        idle, seconds = broker.stats(), reactor.seconds() - began
        rounds = [await seconds_to_start(reactor, broker, guests) for _ in range(options.pushes)]
        stats = broker.stats()
        for guest in guests:
            await guest.leave()
    depths, fetches = ((idle["requests"][route] - before[route]) / seconds for route in ("depth", "fetch"))
    print(f"{options.masters} masters, {at_first} of them at first")
    print(
        f"  idle: {depths:.1f} depth reads and {fetches:.1f} fetches a second, "
        f"{idle['parked']['fetch']} parked at the end"
    )
    print(f"  refused: {stats['busy']['depth']} of {stats['requests']['depth']} depth reads")
    if delays := [each for one in rounds for each in one]:
        first, median = statistics.median(map(min, rounds)), statistics.median(delays)
        print(
            f"  push to start: first master {first:.2f} s; of all, median {median:.2f} s, "
            f"p95 {p95(delays):.2f} s, slowest {max(delays):.2f} s"
        )
    return stats["busy"]["depth"]


async def main(reactor):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masters", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=30, help="how long they idle")
    parser.add_argument("--pushes", type=int, default=5)
    parser.add_argument("--read-seconds", type=float, default=0, help="what each heavy read takes the broker")
    options = parser.parse_args()
    reactor.seconds = time.monotonic
    starts = sorted({options.masters, min(options.masters, PLACES - 1)})
    refused = [await measure(reactor, options, at_first) for at_first in starts]
    raise SystemExit(int(any(refused)))


if __name__ == "__main__":
    react(main)
