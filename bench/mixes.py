"""The brake and the deploy check over random shop-like mixes, on the simulated clock.

python -m bench.mixes [--seeds 100] [PART ...]
"""

import argparse
import statistics
from multiprocessing import Pool as Processes

from attrs import evolve

from tests.policy.deploys.test_probation import breaking, deployed, is_caught
from tests.policy.loaded import FAILS, HANGS, Loaded
from tests.policy.mixes import SHOP, Mix
from tests.policy.workers.test_brake import BOTH, PROMPT_LARAVEL, first_success, p95, shop, sound_dead


def outage(seed, down="mail", pool=None, **options):
    world, mix = shop(pool or BOTH[seed % 2], seed, down, **options)
    dead = sound_dead(world.finish(), mix)
    others = [w for kind, waits in world.waits_of.items() if mix.kinds[kind].needs != down for w in waits]
    return {
        "most dead of one kind": max(dead.values(), default=0),
        "other kinds' p95 wait": p95(others),
        "seconds to flow again": first_success(world, "mail" if down == "mail" else "order", 150),
    }


def mail_refuses(seed):
    return outage(seed, pool=PROMPT_LARAVEL if seed % 2 else None, partitions=64 if seed % 2 else None)


def mail_hangs(seed):
    return outage(
        seed, pool=PROMPT_LARAVEL if seed % 2 else None, ending=HANGS, partitions=64 if seed % 2 else None
    )


def database(seed):
    return {"most dead of one kind": outage(seed, "database")["most dead of one kind"]}


def newsletter(seed):
    return outage(seed, pool=PROMPT_LARAVEL, ending=FAILS, burst=600)


def newsletter_hangs(seed):
    return outage(seed, pool=PROMPT_LARAVEL, ending=HANGS, burst=600, at=58)


def five_hours(seed):
    """With a twentieth of the usual load, which leaves the brake fewer tries to spare."""
    mix = Mix(seed)
    world = Loaded(BOTH[1], fate=mix.fate("mail", 60, 18_060))
    world.load(mix.steady(60) + mix.steady(18_100, rate=mix.rate / 20, start=60)).finish(22_000)
    return {
        "dead": sound_dead(world, mix).total(),
        "seconds to flow again": first_success(world, "mail", 18_060),
    }


def a_fifth_bad(seed):
    ends = []
    for pool in (BOTH[seed % 2], evolve(BOTH[seed % 2], max_brake_seconds=0)):
        mix = Mix(seed, bad=0.2)
        world = Loaded(pool, fate=mix.fate()).load(mix.burst(600, "mail")).finish()
        ends.append(max(entry.at for entry in world.journal if entry.how == "succeeded"))
    return {"time against no brake": ends[0] / ends[1]}


def bad_release(seed):
    mix, name = Mix(seed), SHOP[seed // 2 % len(SHOP)].name
    world = deployed(BOTH[seed % 2], mix, breaking(mix, [name]), 2500)
    world.run(2400, until=lambda: is_caught(world))
    tried = {each.message.number for each in world.tries if (each.release, each.kind) == ("2", name)}
    return {"caught": is_caught(world), "by job": len(tried), "dead": sound_dead(world.run(60), mix).total()}


def good_release(seed):
    """Half are deployed up to 45 s into an outage."""
    mix = Mix(seed)
    begin = mix.chance.uniform(45, 90)
    fate = mix.fate((None, None, "mail", "database")[seed % 4], begin, begin + 90)
    return {"refused or blamed": is_caught(deployed(BOTH[seed // 4 % 2], mix, fate, 240).run(150))}


OUTAGES = mail_refuses, mail_hangs, database, newsletter, newsletter_hangs, five_hours
PARTS = (*OUTAGES, a_fifth_bad, bad_release, good_release)
# How many seeds each gets, for each one that is asked for.
SEEDS = {good_release: 2, five_hours: 0.04}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    with Processes() as processes:
        for part in (each for each in PARTS if each.__name__ in options.parts or not options.parts):
            runs = processes.map(part, range(100, 100 + max(1, int(options.seeds * SEEDS.get(part, 1)))), 1)
            for figure in runs[0]:
                values = sorted(run[figure] for run in runs)
                spread = f"mean {statistics.mean(values):.3g}, p95 {p95(values):.3g}, most {values[-1]:.3g}"
                print(f"{part.__name__} ({len(runs)} mixes), {figure}: {spread}", flush=True)


if __name__ == "__main__":
    main()
