"""Brokers in processes of their own: `queen-dev broker`, and upstream's with its PostgreSQL.

Most tests take `ChosenBroker`, which is upstream's when `TEST_BROKER=real` and the stand-in otherwise.
"""

import atexit
import contextlib
import functools
import http.client
import itertools
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from twisted.trial.unittest import SkipTest

from tests.support.postgres import USER, Postgres
from tests.support.programs import BIN, environment, require
from tests.support.waiting import wait_until

PUSH_BATCH = 2000


def request(url, method, path, body=None):
    """The status and the decoded answer, which is None when empty. Safe in any thread."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=70)) as connection:
        encoded = None if body is None else json.dumps(body).encode()
        connection.request(method, path, encoded, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.loads(response.read() or b"null")


def push_items(url, items):
    results = []
    for start in range(0, len(items), PUSH_BATCH):
        results += _expect(201, url, "POST", "/api/v1/push", {"items": items[start : start + PUSH_BATCH]})
    return results


def _expect(expected, url, method, path, body=None):
    status, answer = request(url, method, path, body)
    if status != expected:
        raise AssertionError(f"{method} {path} gave {status}: {answer}")
    return answer


class Broker:
    """Running once constructed. Use `start(case)` in a test and `with` elsewhere."""

    def __init__(self):
        self._pushed = {}

    @classmethod
    def start(cls, case, port=0, **conditions):
        broker = cls(port, **conditions)
        case.addCleanup(broker.stop)
        return broker

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def request(self, method, path, body=None):
        return request(self.url, method, path, body)

    def push(self, queue, payloads, partitions=64, partition=None):
        """Push to one named partition, or to p0, p1... in turn, going on from the previous call."""
        items = []
        for payload in payloads:
            turn = self._pushed[queue] = self._pushed.get(queue, -1) + 1
            items.append(
                {"queue": queue, "partition": partition or f"p{turn % partitions}", "payload": payload}
            )
        return push_items(self.url, items)

    def depth(self, queue, group):
        """The broker's depth answer. The queue must exist: a push or a pop creates it."""
        query = "" if group is None else "?" + urlencode({"group": group})
        return _expect(200, self.url, "GET", f"/api/v1/resources/queues/{quote(queue, safe='')}/depth{query}")

    def configure(self, queue, **options):
        """Options as the broker spells them: `retryDelay` in milliseconds, `delayedProcessing` in seconds."""
        _expect(200, self.url, "POST", "/api/v1/configure", {"queue": queue, "options": options})

    def dead_letters(self, queue):
        """Newest first."""
        rows = {}
        for offset in itertools.count(0, 1000):
            query = urlencode({"queue": queue, "limit": 1000, "offset": offset})
            page = _expect(200, self.url, "GET", f"/api/v1/dlq?{query}")["messages"]
            rows |= {row["id"]: row for row in page}
            if len(page) < 1000:
                break
        return list(rows.values())

    def stop(self):
        """End the broker, if it still runs, and return its exit status."""
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)  # a test may have frozen it
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
        return self._process.wait()


class DevBroker(Broker):
    counts_deliveries = True

    def __init__(self, port=0, **conditions):
        super().__init__()
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in conditions.items()]
        self._process = subprocess.Popen(
            [BIN / "queen-dev", "broker", "--port", str(port), *flags],
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid
        announcement = re.search(r"http://\S+:(\d+)", self._process.stdout.readline())
        if announcement is None:
            raise RuntimeError(f"queen-dev broker did not start (status {self.stop()})")
        self.url, self.port = announcement[0], int(announcement[1])

    def set_conditions(self, **conditions):
        """Any of `commit_seconds`, `late_pop_seconds`, `read_seconds` and `memory_percent`. 0 ends each."""
        _expect(200, self.url, "POST", "/dev/conditions", conditions)

    def stats(self):
        """Counts: `requests` by route, `depth_by_queue`, `kv` (`read`, `write` with timers, and how many
        were `rate_limited`), `dead_letters` ever filed, pending `timers`,
        `parked` long polls, `places` for heavy reads, `pop_timeouts`, and by route the refusals for
        `memory_pressure` and for being `busy`: `stats()["busy"]["depth"]`.
        """
        return _expect(200, self.url, "GET", "/dev/stats")

    def stop(self):
        status = super().stop()
        self._process.stdout.close()
        return status


class RealBroker(Broker):
    """Upstream's, from `QUEEN_ENGINE` or PATH. `with broker.postgres.crashed():` takes its database away.

    Settings are its environment variables, such as `JWT_ENABLED="true"`.
    """

    def __init__(self, port=0, **settings):
        super().__init__()
        if not all(name.isupper() for name in settings):
            self.set_conditions()
        program = require(os.environ.get("QUEEN_ENGINE", "queen"), "run `make real-broker`")
        self.postgres, self.port = Postgres(), port or _free_port()
        self.url, self._log = f"http://127.0.0.1:{self.port}", Path(self.postgres.folder, "broker.log")
        variables = {
            "QUEEN_BIND_ADDR": "127.0.0.1",
            "PORT": str(self.port),
            "PG_HOST": self.postgres.folder,
            "PG_USER": USER,
            "DB_POOL_SIZE": "40",  # within PostgreSQL's default of 100 connections
            "FILE_BUFFER_DIR": f"{self.postgres.folder}/buffer",
            "QUEEN_HOTLIST_RESEED_MS": "500",  # or a pop may find a fired timer only 30 s later
            **settings,
        }
        with open(self._log, "w") as log:
            self._process = subprocess.Popen(
                [program], env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self._process.pid
        try:
            self.version = wait_until(self._version, lambda: f"the broker, which says:\n{self.log()}")
        except BaseException:
            self.stop()
            raise
        self.counts_deliveries = not self.version.startswith("1.")

    def log(self):
        return self._log.read_text()

    def set_conditions(self, **conditions):
        raise SkipTest("only the stand-in can be told to have a bad day")

    def stats(self):
        raise SkipTest("only the stand-in counts its requests")

    def stop(self):
        self._process.kill()  # nothing needs saving, and it would wait for parked pops
        status = super().stop()
        self.postgres.remove()
        return status

    def _version(self):
        assert self._process.poll() is None, self.log()
        with contextlib.suppress(OSError):
            status, answer = self.request("GET", "/health")
            return status == 200 and answer["version"]


@functools.cache
def shared(kind):
    """One broker for all of a process's tests that keep to queues of their own."""
    broker = kind()
    atexit.register(broker.stop)
    return broker


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


ChosenBroker = {"dev": DevBroker, "real": RealBroker}[os.environ.get("TEST_BROKER", "dev")]
