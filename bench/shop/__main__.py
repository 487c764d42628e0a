"""An ordinary shop's good and bad days, on Laravel and Django, beside supervisord and Celery.

It needs PHP with Laravel and pdo_pgsql, PostgreSQL, and for Celery the `bench` extra and redis-server.
docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import json
import os
import signal
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench.shop import figures, tables
from bench.shop.applications import Product
from bench.shop.days import DAYS
from bench.shop.mix import Mix
from bench.shop.shop import FORKED, INTERRUPTED, Shop
from bench.shop.stacks import STACKS, Ours
from bench.support import scratch
from tests.support.broker import DevBroker, RealBroker
from tests.support.postgres import Postgres
from tests.support.programs import BIN

# Shops open a few at a time, so that their workers' start does not starve the days that are under way.
OPENING = FORKED.Semaphore(2)


def names_of(known):
    def parse(text):
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"there is no {unknown.pop()!r}; choose from {', '.join(known)}")
        return text.split(",")

    return parse


def parse(words):
    parser = argparse.ArgumentParser(prog="python -m bench.shop", description=__doc__)
    add = parser.add_argument
    add("--days", type=names_of(DAYS), default=list(DAYS), help=f"some of {', '.join(DAYS)}")
    add("--stacks", type=names_of(STACKS), help=f"some of {', '.join(STACKS)}; the last runs only if named")
    add("--seed", type=int, default=1)
    add("--scale", type=float, default=1, help="multiplies the lengths, the bursts and a report's runtime")
    add("--at-once", type=int, default=16, metavar="N", help="how many shops are open side by side")
    add("--product", type=Path, default=BIN.parent, metavar="VENV", help="the installation to measure")
    add("--handler", action="store_true", help="give Django a plain handler, even where it has django.tasks")
    add("--real-broker", metavar="PROGRAM", help="upstream's broker, in place of queen-dev's")
    add("--by-kind", action="store_true", help="add a table with a row for each kind")
    add("--json", type=Path, metavar="FILE", help="write every figure, message and command's output there")
    add("--keep", type=Path, metavar="DIR", help="a new directory for each shop's journal, logs and state")
    options = parser.parse_args(words)
    if not (options.product / "bin" / "queen-supervisor").exists():
        parser.error(f"{options.product} has no bin/queen-supervisor")
    if not list(pairs(options)):
        parser.error("those days run only under our master")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists")
    return options


def pairs(options):
    for day in options.days:
        for stack in options.stacks or list(STACKS)[:-1]:
            # The peers have no pools to pause.
            asked = options.stacks and len(DAYS[day].pools) == 1
            if STACKS[stack].runner is Ours or DAYS[day].compared or asked:
                yield day, stack


def play(day, stack, folder, product, options):
    plan, mix = DAYS[day], Mix(f"{options.seed} {day}", options.scale)
    folder.mkdir(mode=0o700)
    with Shop(folder, STACKS[stack], mix, product) as shop:
        with OPENING:
            shop.open(RealBroker if options.real_broker else DevBroker, plan.pools)
        plan.play(shop)
        shop.trading = False
        shop.settle(plan.evening * options.scale)
        record = shop.finish()
    commands = [
        {
            "name": each.name,
            "seconds": each.ended - each.began,
            "succeeded": each.succeeded,
            "said": each.output,
        }
        for each in record.commands
    ]
    return {
        "seconds": record.ended - record.began,
        "push_lag": record.push_lag,
        "began": record.began,
        "event": record.event and vars(record.event),
        "mix": {"rate": mix.rate, "shares": mix.shares, "runtimes": mix.runtimes},
        "commands": commands,
        "jobs": figures.of_jobs(record),
        **({"master": figures.of_master(record, plan.amiss)} if shop.ours else {}),
    }


def attempt(home, product, options, pair):
    day, stack = pair
    try:
        result = play(day, stack, home / f"{day}.{stack}", product, options)
    except InterruptedError:
        result = {"error": "interrupted"}
    except Exception:
        result = {"error": traceback.format_exc()}
    print(f"{day} on {stack}: {result.get('error', 'done')}", file=sys.stderr, flush=True)
    return {"day": day, "stack": stack, **result}


def run(options, product):
    with contextlib.ExitStack() as stack:
        if options.keep:
            options.keep.mkdir(mode=0o700, parents=True)
        home = options.keep.resolve() if options.keep else stack.enter_context(scratch())
        Postgres().remove()  # so that its empty cluster is made once, by a process that will remove it
        # Linux may share the CPU out by session, and each worker has its own. So each shop needs one too.
        chosen = list(pairs(options))
        shops = ProcessPoolExecutor(min(options.at_once, len(chosen)), FORKED, initializer=os.setsid)
        return list(stack.enter_context(shops).map(partial(attempt, home, product, options), chosen))


def main(words=None):
    options, began = parse(words), time.monotonic()
    product = Product(options.product.resolve() / "bin")
    product.has_backend &= not options.handler
    if options.real_broker:
        os.environ["QUEEN_ENGINE"] = options.real_broker
    results = run(options, product)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    broker = "upstream's" if options.real_broker else "queen-dev's"
    front = "django.tasks" if product.has_backend else "a plain handler"
    print(f"Seed {options.seed}, scale {options.scale:g}, {broker} broker, and Django with {front}.")
    print(f"It took {time.monotonic() - began:.0f} s, at a load of {os.getloadavg()[1]:.1f}.\n")
    print(tables.render(results, options.by_kind))
    return any("error" in each for each in results)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: INTERRUPTED.set())
    sys.exit(main())
