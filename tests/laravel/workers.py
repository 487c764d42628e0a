"""Real workers and fork servers of the test application, started by hand in place of a master."""

import json
import select
import stat
import subprocess

from tests.support.broker import ChosenBroker
from tests.support.case import Case
from tests.support.laravel import LaravelApp
from tests.support.programs import environment
from tests.support.waiting import wait_until

V1, V2 = "queen.fork-server/v1", "queen.fork-server/v2"
WORKER_ARGUMENTS = ["queen", "--queue=default", "--sleep=0.02", "--tries=3", "--quiet"]
PREFETCH = {"queen": {"prefetch": 4, "ack_batch": 4, "lease_renewal": True}}
UNUSED_URL = "http://localhost:6632"  # an export only prints it


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


class WorkerCase(Case):
    def setUp(self):
        self.app = LaravelApp(self.folder(), None, listener=True)  # first, as it may skip
        self.broker = ChosenBroker.start(self)
        self.app.configure(broker_url=self.broker.url)
        self.app.push_url = self.broker.url
        self.gate = self.app.folder / "gate"
        self.output = self.app.folder / "output"
        self.report_file = self.app.state_directory / "report"
        self.telemetry = self.app.state_directory / "telemetry"
        self.exits = self.app.state_directory / "exits"
        self.exits.mkdir(parents=True)
        self.variables = {
            "QUEEN_LARAVEL_CONNECTION": "queen",
            "QUEEN_LARAVEL_CONSUMER_GROUP": "shop",
            "QUEEN_LARAVEL_SUPERVISOR": "jobs",
            "QUEEN_LARAVEL_RETRY_AFTER": "90",
            "QUEEN_SUPERVISOR_EXITS_DIR": str(self.exits),
            "QUEEN_SUPERVISOR_TELEMETRY_DIR": str(self.telemetry),
            "QUEEN_SUPERVISOR_REPORT_FILE": str(self.report_file),
        }

    def work(self, *flags, **variables):
        return self.artisan("queue:work", *WORKER_ARGUMENTS, *flags, **variables)

    def drain(self, *flags, **variables):
        """Run every job that waits, and return the last report's details."""
        self.assertEqual(self.work("--stop-when-empty", *flags, **variables).wait(30), 0, self.log())
        return self.details()

    def artisan(self, *arguments, **variables):
        with self.output.open("a") as output:
            worker = subprocess.Popen(
                [self.app.php, self.app.artisan, *arguments],
                env=environment(**self.variables | variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.addCleanup(worker.wait)
        self.addCleanup(worker.kill)
        return worker

    def until(self, condition, what):
        return wait_until(condition, lambda: f"{what}: {self.log()}")

    def log(self):
        return self.output.read_text(errors="replace") if self.output.exists() else ""

    def report(self):
        return self.report_file.read_text().partition("\n")[0].split() if self.report_file.exists() else []

    def reported(self, state, jobs):
        def matching():
            fields = self.report()
            return fields[0:3:2] == [state, str(jobs)] and fields

        return self.until(matching, f"a report of {state} after {jobs} jobs")

    def details(self):
        """The report's second line."""
        try:
            return json.loads(self.report_file.read_bytes().split(b"\n")[1])
        except (FileNotFoundError, IndexError, ValueError):
            return {}  # not written yet, or being written

    def markers(self):
        return {path.name: path.read_text() for path in self.exits.iterdir()}


class ForkServer:
    """The master's side of `queen:fork-server`."""

    def __init__(self, case, app, version):
        # The shell moves our pipe to fd 3, which Popen cannot do.
        self.process = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                'exec "$@" 3>&1 >/dev/null 2>&1',
                "sh",
                app.php,
                app.artisan,
                "queen:fork-server",
            ],
            env=environment(QUEEN_FORK_SERVER=version, QUEEN_LARAVEL_BLOCK_FOR="inherited"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        case.addCleanup(self.process.stdout.close)
        case.addCleanup(self.close)

    def receive(self):
        if not select.select([self.process.stdout], [], [], 30)[0]:
            raise AssertionError("the fork server said nothing")
        return json.loads(self.process.stdout.readline() or "null")

    def fork(self, **request):
        self.process.stdin.write(json.dumps({"fork": request}).encode() + b"\n")
        return self.receive()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)
