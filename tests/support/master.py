"""A real master in a process of its own, and the base of the tests that run one."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import tomli_w

from tests.support.broker import ChosenBroker
from tests.support.case import Case
from tests.support.programs import BIN, environment
from tests.support.waiting import wait_until

SUPERVISOR = (BIN / "queen-supervisor",)
TWISTD = (BIN / "twistd", "-n", "queen")
SLEEPER = ["sleep", "3600"]
# In a log line, or from a crash. A worker's own traceback is neither.
OWN_TRACEBACK = r'Traceback \(most recent call last\):\\n|File ".*/supervisor/master/'


def puppet(*flags):
    """The command of a worker that acts as its flags say; see puppet.py."""
    return [sys.executable, "-IS", str(Path(__file__).with_name("puppet.py")), *map(str, flags)]


def pool(command=SLEEPER, **keys):
    return {"command": command, "consumer_group": "test", **keys}


def fixed(command=SLEEPER, count=1, **keys):
    """A pool that always runs `count` workers."""
    return pool(command, balance="simple", processes=count, max_processes=count, **keys)


def write_config(folder, urls, pools, **top):
    """Write `folder`/queen.toml, whose state directory is `folder`/state."""
    connection = {"urls": [urls] if isinstance(urls, str) else urls, **top.pop("connection", {})}
    document = {"state_directory": "state", "poll_interval": 1, **top}
    document |= {"connections": {"queen": connection}, "supervisors": pools}
    path = Path(folder) / "queen.toml"
    path.write_text(tomli_w.dumps(document))
    return path


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def ctl(*words, cwd=None, timeout=60, **variables):
    command = [BIN / "queen-ctl", *map(str, words)]
    return subprocess.run(
        command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=timeout
    )


class Master:
    """Starts at once, in `folder`. Close it, or use it in a `with`, to end all that it started."""

    def __init__(self, folder, *arguments, program=SUPERVISOR, state=None, env=None, **popen):
        self.folder = Path(folder)
        self.state = Path(state or self.folder / "state")
        self._mark = uuid.uuid4().hex
        self._log = self.folder / f"master-{self._mark}.log"
        with self._log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **popen}
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                cwd=self.folder,
                env=environment(TEST_MARK=self._mark, PWD=str(self.folder), **env or {}),
                start_new_session=True,
                **options,
            )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def log(self):
        return self._log.read_text(errors="replace")

    def status(self):
        """`status.json` as it stands; empty until there is one."""
        try:
            return json.loads((self.state / "status.json").read_bytes())
        except FileNotFoundError:
            return {}

    def lanes(self, pool=None, queue=None):
        lanes = self.status().get("pool_status", [])
        return [
            each for each in lanes if pool in (None, each["supervisor"]) and queue in (None, each["queue"])
        ]

    def lane(self, pool=None, queue=None):
        [lane] = self.lanes(pool, queue)
        return lane

    def pids(self, pool=None, queue=None):
        return [pid for lane in self.lanes(pool, queue) for pid in lane["pids"]]

    def ctl(self, *words, **options):
        return ctl(*words, "--state-directory", self.state, **options)

    def do(self, *words):
        """Run a queen-ctl command that must succeed, and return what it printed."""
        done = self.ctl(*words)
        if done.returncode:
            raise AssertionError(f"queen-ctl {words} gave {done.returncode}: {done.stderr}\n{self.log()}")
        return done.stdout

    def until(self, condition, what, timeout=30):
        return wait_until(condition, lambda: f"{what}; the master's log ends:\n{self.log()[-4000:]}", timeout)

    def until_started(self):
        self.until(lambda: self.status().get("pid") == self.pid, "the first status")
        return self

    def until_logged(self, text, times=1, timeout=30):
        self.until(lambda: self.log().count(text) >= times, f"{text!r} in the log", timeout)

    def until_running(self, count, pool=None, queue=None, *, but=()):
        """Wait for exactly `count` workers, none of them in `but`, and return their pids."""

        def reached():
            pids = self.pids(pool, queue)
            return len(pids) == count and not set(pids) & set(but) and [pids]

        return self.until(reached, f"{count} workers")[0]

    def until_ready(self, count, pool=None, queue=None, *, but=()):
        """As `until_running`, for workers that have also reported ready."""
        pids = self.until_running(count, pool, queue, but=but)
        self.until(lambda: sum(each in ("idle", "busy") for each in self.reports()) >= count, "their reports")
        return pids

    def reports(self):
        """The state that each reporting worker is in at this moment."""
        states = []
        for path in self.state.glob("reports/*.report"):
            with contextlib.suppress(OSError):
                states.append(path.read_text().partition(" ")[0])
        return states

    def signal(self, number):
        os.kill(self.pid, number)

    def exit_status(self, timeout=30):
        self.until(lambda: self.process.poll() is not None, "the master to exit", timeout)
        return self.process.returncode

    def descendants(self):
        """Every live process that came from this master, even after the master has gone."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != self.pid and process.environ().get("TEST_MARK") == self._mark:
                    found.append(process.pid)
        return [pid for pid in found if is_alive(pid)]

    def close(self):
        self.process.kill()
        self.process.wait()
        while strays := self.descendants():
            for pid in strays:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        if self.process.stdout:
            self.process.stdout.close()


class MasterCase(Case):
    """`self.here` is the master's folder. A test fails if a master that it started logs a traceback."""

    @functools.cached_property
    def here(self):
        return self.folder()

    @functools.cached_property
    def broker(self):
        return ChosenBroker.start(self)

    def configure(self, pools, urls=None, **top):
        return write_config(self.here, urls or self.broker.url, pools, **top)

    def launch(self, *arguments, folder=None, **options):
        """Start a master without waiting for it."""
        master = Master(folder or self.here, *arguments, **options)
        self.addCleanup(lambda: self.assertNotRegex(master.log(), OWN_TRACEBACK))
        self.addCleanup(master.close)
        return master

    def start(self, pools, urls=None, **top):
        self.configure(pools, urls, **top)
        return self.launch().until_started()
