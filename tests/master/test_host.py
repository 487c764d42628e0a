"""A host that misbehaves: its disk, its limits, its clock, and the state directory."""

import os
import re
import resource
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import psutil

from tests.support.master import SUPERVISOR, Master, MasterCase, fixed, is_alive, puppet
from tests.support.programs import BIN, require_linux, require_namespaces

# The master, with a wall clock that is ahead by what the file `step` holds.
STEPPED = """
import pathlib, time
real = time.time
time.time = lambda: real() + int(pathlib.Path("step").read_text() or 0)
from queen.supervisor.master.main import main
main()
"""
# The master, with a policy whose ticks raise while the file `broken` exists.
FAULTY = """
import os
from queen.supervisor.master.engine import Supervision
tick = Supervision.tick
Supervision.tick = lambda *given: 1 / 0 if os.path.exists("broken") else tick(*given)
from queen.supervisor.master.main import main
main()
"""


class StalledPolicyTests(MasterCase):
    def test_every_check_and_probe_fails_until_ticks_complete_again(self):
        self.configure({"jobs": fixed(puppet())}, http_timeout=1, heartbeat_timeout=8)
        master = self.enterContext(
            Master(self.here, "--http", "127.0.0.1:0", program=(sys.executable, "-c", FAULTY))
        )
        master.until_logged("queen-ctl dashboard")
        url = re.search(r"http://127[.\d:]+(?=; queen-ctl)", master.log())[0]

        def probe(path):
            with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
                connection.request("GET", path)
                return connection.getresponse().status

        master.until(lambda: probe("/readyz?capacity") == 200, "full capacity")
        (self.here / "broken").touch()
        master.until(lambda: probe("/livez") == 503, "liveness to fail")
        self.assertEqual([probe("/readyz"), probe("/readyz?capacity")], [503, 503])
        for check in ("--check-liveness", "--check", "--check-capacity"):
            self.assertEqual(master.ctl("status", check).returncode, 1)
        (self.here / "broken").unlink()
        master.until(lambda: probe("/livez") == 200, "liveness to return")


class StateDirectoryTests(MasterCase):
    def test_one_that_is_loosened_or_replaced_drains_the_master_with_status_1(self):
        self.configure({"jobs": fixed()})
        state = self.here / "state"
        harms = {
            "has been removed or replaced": (state / "supervisor.lock").unlink,
            "it has been replaced": lambda: (state.rename(self.here / "old"), state.mkdir(0o700)),
            "its mode is 0755": lambda: state.chmod(0o755),
        }
        for words, harm in harms.items():
            master = self.launch().until_started()
            [pid] = master.until_running(1)
            harm()
            self.assertEqual((master.exit_status(), is_alive(pid)), (1, False))
            self.assertRegex(master.log(), f"{words}|No such file")

    def test_junk_does_not_stop_supervision(self):
        state = self.here / "state"
        for folder in (state, state / "telemetry", state / "reports", state / "control.json"):
            folder.mkdir(0o700)
        for name in ("exits", "control.sock", ".status.json.1.tmp", "status.json"):
            (state / name).write_text("{}")
        os.mkfifo(state / "telemetry" / "1.json", 0o600)
        for number in range(2, 9000):
            (state / "telemetry" / f"{number}.json").touch(0o600)
        self.configure({"jobs": fixed(puppet()) | {"balance": "auto"}})
        master = self.launch().until_started()
        master.until_ready(1)
        master.until(lambda: len(os.listdir(state / "telemetry")) <= 4096, "the telemetry to be pruned")
        master.do("status", "--check")
        self.assertIn(f"cannot make the directory {state}/exits", master.log())
        (state / "control.sock").unlink()
        master.until((state / "control.sock").exists, "a new socket")
        master.do("reload")
        master.do("terminate", "--wait")
        self.assertEqual((master.exit_status(), master.log().count("dropped a control request")), (0, 1))


class ResourceTests(MasterCase):
    def test_a_full_disk_costs_only_the_heartbeat_for_a_while(self):
        (self.here / "disk").mkdir()
        self.configure({"jobs": fixed()}, state_directory="disk/state", http_timeout=1, heartbeat_timeout=8)
        mount = ("sh", "-c", 'mount -t tmpfs -o size=256k,mode=700 none disk && exec "$0"', *SUPERVISOR)
        master = self.launch(program=(*require_namespaces("--mount"), *mount))
        master.until_logged("worker started")
        disk = self.here / f"/proc/{master.pid}/root" / self.here.relative_to("/") / "disk"
        master.state = disk / "state"
        [pid] = master.until_running(1)
        with (disk / "filler").open("wb", buffering=0) as filler:
            # A rewrite of the status frees a block for a moment, so the disk is filled until one fails.
            master.until(lambda: self.fill(filler) or "cannot write status.json" in master.log(), "a failure")
        psutil.Process(pid).terminate()
        master.until_logged("worker started", 2)
        inside = ("nsenter", "--mount", "--target", str(master.pid), BIN / "queen-ctl")

        def run(*words):
            command = [*inside, *words, "--config", self.here / "queen.toml"]
            return subprocess.run(command, capture_output=True, text=True)

        master.until(lambda: "heartbeat" in run("status", "--check-liveness").stderr, "a stale status")
        self.assertIn("restarted jobs: 1 worker replaced", run("restart").stdout)
        (disk / "filler").unlink()
        # Once for each spell, since a worker that leaves can free a block.
        spells = master.log().count("cannot write status.json (No space left on device)")
        master.until_logged("status.json is being written again", spells)
        master.until_running(1, but=[pid])

    def fill(self, file):
        try:
            file.write(bytes(2**20))
        except OSError as error:
            self.assertEqual(error.strerror, "No space left on device")

    def test_with_no_descriptor_left_running_workers_are_unharmed_and_starts_are_retried(self):
        require_linux("changing another process's limits")
        master = self.start({"jobs": fixed(count=2, restart_backoff_max=1)})
        kept, lost = master.until_running(2)
        process = psutil.Process(master.pid)
        limits = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        psutil.Process(lost).terminate()
        master.until_logged("could not be started (")
        self.assertIn("Too many open files", master.log())
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
        self.assertIn(kept, master.until_running(2, but=[lost]))

    def test_workers_need_no_descriptors_of_the_master(self):
        self.configure({"jobs": fixed(count=60)})
        self.launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))).until_running(60)

    def test_steps_of_the_wall_clock_move_no_deadline(self):
        step = self.here / "step"
        step.touch()
        self.configure({"busy": fixed(puppet("busy")), "crashing": fixed(["false"], restart_backoff=30)})
        master = self.launch(program=(sys.executable, "-c", STEPPED))
        [pid] = master.until_ready(1, "busy")
        master.do("pause", "busy")
        for seconds in (86400, -86400):
            before = master.status()["updated_at_epoch"]
            step.write_text(str(seconds))
            master.until(
                lambda before=before: abs(master.status()["updated_at_epoch"] - before) > 80000, "the step"
            )
            beat = master.status()["updated_at_epoch"]
            master.until(
                lambda beat=beat: master.status()["updated_at_epoch"] == beat + 1, "the next heartbeat"
            )
        self.assertEqual((is_alive(pid), master.lane("crashing")["starts"]), (True, 1))
