"""What the benchmarks share. They read /proc, so they need Linux."""

import argparse
import contextlib
import functools
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.installed import copy_sources, install, pip
from tests.support.master import Master
from tests.support.programs import ROOT, environment

HOME = ROOT / "build" / "bench"
PEERS = ("supervisor", "circus")
INSTALLED = {"PYTHONPATH": ""}


@functools.cache
def commands():
    """Our wheel beside the peers, all byte-compiled. The SDK stays out, since `queen` would import it."""
    with scratch() as folder:
        sources = copy_sources(folder / "sources")
        if (HOME / "bin" / "circusd").exists():
            pip(HOME / "bin" / "python", "install", "--force-reinstall", "--no-deps", sources)
        else:
            shutil.rmtree(HOME, ignore_errors=True)
            install(HOME, sources, *PEERS)
    return HOME / "bin"


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="queen-bench-", dir="/tmp") as folder:
        yield Path(folder).resolve()


def launch(folder, program="queen-supervisor", *arguments, **options):
    return Master(folder, *arguments, program=(commands() / program,), env=INSTALLED, **options)


def run(program, *arguments, cwd=None):
    """The seconds that an installed command takes."""
    command, variables = [commands() / program, *map(str, arguments)], environment(**INSTALLED)
    began = time.monotonic()
    subprocess.run(command, cwd=cwd, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def median_of(measure, rounds):
    return statistics.median(measure() for _ in range(rounds))


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()


def moment_when(condition, gap=0.0005, timeout=600):
    """When `condition` was first seen to hold. Looking takes at most a fifth of a core."""
    deadline = time.monotonic() + timeout
    while True:
        before = time.monotonic()
        if condition():
            return time.monotonic()
        if before > deadline:
            raise TimeoutError(f"not within {timeout} s")
        time.sleep(max(gap, 4 * (time.monotonic() - before)))


def idle_cpu(pid, seconds):
    """Milliseconds a second, over all its threads."""

    def nanoseconds():
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))

    before = nanoseconds()
    time.sleep(seconds)
    return (nanoseconds() - before) / 1e6 / seconds


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / 2**20


def show(name, value, unit):
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    print(f"{name:68} {value:9.{digits}f} {unit}", flush=True)


def main_of(description, *parts):
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    chosen = parser.parse_args().parts or list(by_name)
    if unknown := set(chosen) - set(by_name):
        parser.error(f"there is no part {unknown.pop()}")
    commands()
    for name in chosen:
        by_name[name]()
