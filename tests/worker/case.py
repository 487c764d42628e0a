"""Real workers against a broker."""

import atexit
import functools
import importlib.util
import json
import re
import shutil
import subprocess
import textwrap
import time
import uuid
from pathlib import Path

from twisted.trial.unittest import SkipTest

from tests.support.broker import ChosenBroker
from tests.support.case import Case
from tests.support.programs import BIN, ROOT, environment
from tests.support.waiting import wait_until

GROUP = "shop"


@functools.cache
def shared_broker():
    """One for all these tests, each of which has its own queue."""
    broker = ChosenBroker()
    atexit.register(broker.stop)
    return broker


def require_packages(*names):
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise SkipTest(f"{missing[0]} is missing: pip install '.[test]'")


class WorkerCase(Case):
    def setUp(self):
        self.broker = shared_broker()
        self.queue = f"orders/{uuid.uuid4().hex} é"
        self.home = self.folder()
        self.exits = self.home / "exits"
        self.exits.mkdir()
        shutil.copy(Path(__file__).with_name("jobs.py"), self.home)

    def variables(self):
        return {
            "QUEEN_URLS": self.broker.url,
            "QUEEN_QUEUE": self.queue,
            "QUEEN_CONSUMER_GROUP": GROUP,
            "QUEEN_POOL": "orders",
            "QUEEN_CONNECTION": "main",
            "QUEEN_SUPERVISOR_REPORT_FILE": str(self.home / "report"),
            "QUEEN_SUPERVISOR_EXITS_DIR": str(self.exits),
            "QUEEN_SUPERVISOR_TELEMETRY_DIR": str(self.home / "telemetry"),
        }

    def start(self, *flags, target="jobs:plain", **variables):
        return self.spawn([BIN / "queen-worker", target, *flags], {**self.variables(), **variables})

    def spawn(self, command, variables, **options):
        with open(self.home / "log", "a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            process = subprocess.Popen(command, cwd=self.home, env=environment(**variables), **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def copy_from_manual(self, *names):
        """The examples whose first line is a comment with one of these file names."""
        manual = (ROOT / "docs" / "python.md").read_text()
        for name in names:
            (self.home / name).write_text(re.search(rf"(?s)\n(# {name}\n.*?)```", manual)[1])

    def application(self, source):
        """The target of `jobs.plain` in a module that first runs `source`."""
        (self.home / "shop.py").write_text(f"from jobs import *\n{textwrap.dedent(source)}")
        return "shop:plain"

    def push(self, name, queue=None, partition=None, **job):
        self.broker.push(queue or self.queue, [{"name": name, **job}], partition=partition)

    def release(self, gate="gate"):
        (self.home / gate).touch()

    def read(self, name):
        path = self.home / name
        return path.read_text() if path.exists() else ""

    def events(self, kind):
        lines = self.read("events").split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def names(self, kind):
        return [event["name"] for event in self.events(kind)]

    def report(self):
        return self.read("report").partition("\n")[0].split()

    def outcomes(self):
        """The report's second line; empty if the read caught a write half done."""
        try:
            return json.loads(self.read("report").split("\n")[1])
        except (IndexError, ValueError):
            return {}

    def require_counted_deliveries(self):
        if not self.broker.counts_deliveries:
            raise SkipTest("this broker counts no deliveries")

    def kinds(self):
        return {kind["name"]: kind for kind in self.outcomes().get("kinds", ())}

    def attempts(self, name):
        return [event["attempt"] for event in self.events("start") if event["name"] == name]

    def hand_back(self, report="report", with_notes=True):
        """As a master does after a death."""
        lines = [json.loads(line) for line in self.read(f"{report}.leases").splitlines() if line.strip()]
        (self.home / f"{report}.leases").unlink()
        notes = [{"op": "put", "ns": "queen-worker", **line.pop("note")} for line in lines]
        for start in range(0, len(notes) * with_notes, 256):
            status, _ = self.broker.request("POST", "/api/v1/kv", {"operations": notes[start : start + 256]})
            self.assertEqual(status, 200)
        time.sleep(max([0, *(line.pop("after") for line in lines)]))
        for line in lines:
            self.broker.request("POST", "/api/v1/ack", {**line, "consumerGroup": GROUP, "status": "retry"})

    def depth(self):
        return self.broker.depth(self.queue, GROUP)

    def unleased(self):
        """A broker that does not tell them apart gives the leased jobs too."""
        depth = self.depth()
        return depth.get("ready", depth["pending"])

    def dead_letters(self):
        return {row["data"]["name"]: row["errorMessage"] for row in self.broker.dead_letters(self.queue)}

    def wait_until_done(self):
        self.wait(lambda: self.depth()["pending"] == 0, "an empty queue")

    def wait(self, condition, what, timeout=20):
        return wait_until(condition, lambda: f"{what}; the log says:\n{self.read('log')}", timeout)

    def wait_for(self, kind, name):
        self.wait(lambda: name in self.names(kind), f"the {kind} of {name}")

    def wait_for_state(self, state):
        self.wait(lambda: self.report()[:1] == [state], f"the report {state}")

    def wait_for_log(self, text):
        self.wait(lambda: text in self.read("log"), f"the words {text!r}")

    def assert_exits(self, process, status):
        self.wait(lambda: process.poll() is not None, "the exit")
        self.assertEqual(process.returncode, status, self.read("log"))
