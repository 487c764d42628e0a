"""How quickly the bundle answers and starts. Run `make release`, then `python -m bench.release_start`."""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.release.bundle import FILES, why_unusable
from tests.support.broker import DevBroker
from tests.support.master import Master, fixed, write_config
from tests.support.programs import BIN, environment

ROUNDS = 15
PROBES = 3
WORKER = ["/bin/sh", "-c", "echo first worker; exec sleep 3600"]


def seconds_of(*command):
    began = time.monotonic()
    subprocess.run(command, env=environment(), stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def one_start(name, program, ctl, folder):
    began = time.monotonic()
    with Master(folder, program=[program], stdout=subprocess.PIPE) as master:
        if b"first worker\n" not in master.process.stdout:
            sys.exit(f"the master started no worker:\n{master.log()}")
        yield f"{name} to first worker", time.monotonic() - began
        master.until_started().until_running(1)
        for _ in range(PROBES):
            # In turns, so that a busy machine slows both alike.
            yield "python -c pass", seconds_of(sys.executable, "-c", "pass")
            yield "bundled queen-ctl status", seconds_of(ctl, "status", "--state-directory", master.state)
        master.signal(signal.SIGTERM)
        master.exit_status()


def main():
    if reason := why_unusable():
        sys.exit(reason)
    samples = {}
    with DevBroker() as broker, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        seconds_of(BIN / "queen-install", "--path", folder / "queen", *FILES)
        write_config(folder, broker.url, {"jobs": fixed(WORKER)})
        commands = (folder / "queen" / "bin").resolve()
        programs = {
            "launcher": commands / "queen-supervisor",
            "bundled master, unchecked,": commands.with_name("libexec") / "queen-supervisor",
        }
        for _ in range(ROUNDS):
            for name, program in programs.items():
                for what, seconds in one_start(name, program, commands / "queen-ctl", folder):
                    samples.setdefault(what, []).append(seconds * 1000)
    for what, values in samples.items():
        print(f"{what:44} median {statistics.median(values):4.0f} ms, worst {max(values):4.0f} ms")


if __name__ == "__main__":
    main()
