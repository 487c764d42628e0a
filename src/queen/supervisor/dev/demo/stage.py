"""The demo's processes: a development broker and a real master, in a folder that is removed afterwards."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from queen.supervisor.dev.demo.load import JOURNAL, OUTAGE_FILE
from queen.supervisor.state.documents import Document

MOST_WORKERS = 20
START_SECONDS = 20
CONFIGURATION = """\
state_directory = "state"

[http]
listen = "127.0.0.1:0"

[connections.queen]
urls = ["http://{address}"]

[supervisors.shop]
command = ["queen-worker", "queen.supervisor.dev.demo.job:handle"]
consumer_group = "demo"
queues = ["orders", "reports"]
min_processes_per_queue = 1
max_processes = {most}
prefork = true
"""


class DemoError(Exception):
    pass


class Stage:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.state = folder, folder / "state"
        self._stack, self._log = stack, folder / "master.log"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("QUEEN_")}
        # Our other commands are installed beside this one.
        path = os.pathsep.join([str(Path(sys.argv[0]).resolve().parent), *os.get_exec_path()])
        self._environ = {**inherited, "PATH": path}

        broker = self._start(["queen-dev", "broker", "--port", "0"], stdout=subprocess.PIPE)
        announced = re.search(r"http://(\S+)", broker.stdout.readline() if broker.stdout else "")
        if announced is None:
            raise DemoError("the development broker did not start")
        self._address = announced[1]
        (folder / "queen.toml").write_text(CONFIGURATION.format(address=self._address, most=MOST_WORKERS))
        (folder / JOURNAL).touch()
        self._journal = stack.enter_context((folder / JOURNAL).open())
        with self._log.open("w") as log:
            self._master = self._start(["queen-supervisor"], stdout=log, stderr=log)
        self._wait_for_workers()

    def dashboard_url(self) -> str:
        command = ["queen-ctl", "dashboard", "--state-directory", str(self.state)]
        return subprocess.check_output(command, env=self._environ, text=True).strip()

    def push(self, items: Sequence[Document]) -> None:
        with closing(http.client.HTTPConnection(self._address, timeout=10)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/api/v1/push", json.dumps({"items": items}), headers)
            if (status := connection.getresponse().status) != 201:
                raise DemoError(f"the broker refused a push with HTTP {status}")

    def set_outage(self, away: bool) -> None:
        if away:
            (self.folder / OUTAGE_FILE).touch()
        else:
            (self.folder / OUTAGE_FILE).unlink(missing_ok=True)

    def lanes(self) -> list[Document]:
        if self._master.poll() is not None:
            raise DemoError(f"the master has ended. Its log ends:\n{self._log.read_text()[-2000:]}")
        status = self.state / "status.json"
        return list(json.loads(status.read_bytes())["pool_status"]) if status.exists() else []

    def newly_finished(self) -> list[tuple[int, float]]:
        """Each job's id and wait."""
        return [(int(job), float(waited)) for job, waited in map(str.split, self._journal)]

    def _wait_for_workers(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not any(lane["running"] for lane in self.lanes()):
            if time.monotonic() > deadline:
                raise DemoError(f"no worker has started. The master's log:\n{self._log.read_text()}")
            time.sleep(0.05)

    def _start(self, command: list[str], **output: Any) -> "subprocess.Popen[str]":
        # In a session of its own: Ctrl-C must not end the broker before the workers have drained.
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self._environ,
            stdin=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
            **output,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process


@contextmanager
def staged() -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-demo-"))
        yield Stage(Path(folder), stack)
