"""One shop for one day, with its own broker, database, services and workers."""

import contextlib
import json
import math
import multiprocessing
import re
import subprocess
import threading
import time
from dataclasses import dataclass, field
from functools import partial

from bench.shop import journal, onlooker
from bench.shop.applications import Celery
from bench.shop.mix import KINDS, USUAL
from bench.shop.services import Services
from bench.shop.stacks import Ours, Redis
from tests.support.postgres import Postgres
from tests.support.programs import ROOT, environment
from tests.support.releases import point

SCHEMA = ROOT / "bench" / "shop" / "schema.sql"
DEAD_LETTERS_A_PAGE = 1000
# The status may be this old, and so may the history of a master that has stopped.
STATUS_LAG = 4
HISTORY_LAG = 20
FORKED = multiprocessing.get_context("fork")
# Set it to make every shop close, and so end its processes, at its next wait.
INTERRUPTED = FORKED.Event()


def _sleep(seconds):
    if INTERRUPTED.wait(seconds):
        raise InterruptedError


@dataclass
class Event:
    """What the day did to some kinds. With `blocks`, no job of theirs could succeed meanwhile."""

    kinds: tuple[str, ...]
    blocks: bool
    began: float
    ended: float = math.inf


@dataclass
class Command:
    name: str
    began: float
    ended: float
    succeeded: bool
    output: str


@dataclass
class Record:
    """All that is known at the end of a day. Only our master leaves sights, a history and counts."""

    began: float = 0
    ended: float = 0
    # The longest that the web tier fell behind, which spreads a burst out.
    push_lag: float = 0
    lives: dict = field(default_factory=dict)
    event: Event | None = None
    commands: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    sights: list = field(default_factory=list)
    history: list = field(default_factory=list)
    # By source: counts by kind, and the span of time within which they were taken.
    counts: dict = field(default_factory=dict)


class Shop(contextlib.ExitStack):
    def __init__(self, folder, stack, mix, product):
        super().__init__()
        self.folder, self.stack, self.mix, self.product = folder, stack, mix, product
        self.record, self.ours = Record(), stack.runner is Ours
        self.trading, self._sent = True, {}
        self._jobs, self._releases, self._sending, self._closing = {}, [], threading.Lock(), threading.Event()

    def open(self, broker, pools):
        """Start everything, and return once a first job has succeeded."""
        _sleep(0)
        self.celery = issubclass(self.stack.application, Celery)
        self.broker = self.enter_context(Redis(self.folder) if self.celery else broker())
        self.database, self.services = self.enter_context(Postgres()), self.enter_context(Services())
        self.database.query(SCHEMA.read_text())
        self.address = "{}:{}".format(*self.services.server_address)
        self.application = self.stack.application(
            self.folder, self.product, self.broker.url, self.database, pools
        )
        (self.folder / "journal").touch()
        point(self.folder / "current", self._build(USUAL))
        self._live = self._releases[0]
        self.runner = self.enter_context(
            self.stack.runner(self.application, f"http://{self.address}/webhook")
        )
        self.runner.start()
        self._start_web()
        self.send(self.mix.jobs("order", bad_share=0))
        self.runner.master.until(lambda: any(life.done for life in self.lives().values()), "a first job", 120)
        self.record.began = time.time()
        self._in_background(self._trade, self._closing)
        if self.ours:
            self._in_background(self._look_on, self._closing)

    def wait(self, seconds):
        _sleep(self.mix.about(seconds))

    def wait_into_event(self, seconds):
        """Until that long after it began, so that a slow command does not lengthen it for one stack."""
        _sleep(self.record.event.began + self.mix.about(seconds) - time.time())

    def send(self, jobs):
        self._sent |= {job.id: time.time() for job in jobs}
        with self._sending:
            self._jobs |= {job.id: job for job in jobs}
            lines = (json.dumps(job._asdict() | {"function": KINDS[job.kind].function}) for job in jobs)
            print(*lines, sep="\n", file=self._web.stdin, flush=True)

    def burst(self, kind, count, **options):
        self.send(self.mix.jobs(kind, self.mix.about(count), **options))

    @contextlib.contextmanager
    def stream(self, kind, gap, **options):
        """Meanwhile one more job of this kind comes every `gap` seconds."""

        def keep_sending():
            while not over.wait(gap):
                self.send(self.mix.jobs(kind, **options))

        over = threading.Event()
        self._in_background(keep_sending, over)
        yield
        over.set()

    @contextlib.contextmanager
    def event(self, *kinds, blocks=False):
        self.record.event = Event(kinds, blocks, time.time())
        yield
        self.record.event.ended = time.time()

    @contextlib.contextmanager
    def database_down(self):
        self.database.stop()
        yield
        self.database.start()

    def deploy(self, kinds=USUAL, broken=()):
        """By the manual's recipe, which moves the link back after a refusal. Whether it was taken."""
        point(self.folder / "current", self._build(kinds, broken))
        taken = self.command("deploy", self.runner.deploy)
        if not taken:
            point(self.folder / "current", self._live)
        return taken

    def roll_back(self):
        move_the_link = partial(point, self.folder / "current", self._live)
        self.command("rollback", partial(self.runner.roll_back, move_the_link))

    def command(self, name, action):
        began = time.time()
        succeeded, output = action()
        self.record.commands.append(Command(name, began, time.time(), succeeded, output))
        return succeeded

    def lives(self):
        dead_letters = () if self.celery else self._dead_letters()
        text, kills_at = (self.folder / "journal").read_text(), math.inf if self.celery else journal.TIMEOUT
        return journal.read(text, self._jobs, time.time(), dead_letters, kills_at)

    def settle(self, seconds):
        """Wait for every job to succeed or die, but no longer than this."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            lives = self.lives()
            served = (life for life in lives.values() if life.job.queue == "default")
            if len(lives) == len(self._jobs) and all(life.done or life.dead for life in served):
                return
            _sleep(min(2, seconds / 10))

    def finish(self):
        record = self.record
        if self._web.poll() is not None:
            raise RuntimeError(f"the web tier has ended: {(self.folder / 'web.log').read_text()[-2000:]}")
        if self.ours:
            time.sleep(STATUS_LAG)
            self._ask_the_master()
        record.lives, record.ended = self.lives(), time.time()
        lags = (
            life.pushed - self._sent[id] for id, life in record.lives.items() if life.pushed > record.began
        )
        record.push_lag = max(lags, default=0)
        return record

    def _ask_the_master(self):
        record, asked = self.record, time.time()
        status = self.runner.ask("status") or {}
        if not any(each.name == "upgrade" for each in record.commands):  # a new master counts from nought
            kinds = [kind for lane in status.get("pool_status", []) for kind in lane.get("kinds", [])]
            record.counts["status"] = (kinds, asked - STATUS_LAG, time.time())
        self._closing.set()
        record.messages = list(self.services.messages)
        # The history is read as it would be next morning.
        lag = STATUS_LAG if self.runner.stop(STATUS_LAG) else HISTORY_LAG
        asked = time.time()
        record.history = (self.runner.ask("history") or {}).get("events", [])
        past = self.runner.ask("jobs", "--since", "1h") or {}
        record.counts["history"] = (past.get("jobs", []), asked - lag, time.time())

    def _build(self, kinds, broken=()):
        home = self.folder / "releases" / str(len(self._releases) + 1)
        places = {"journal": str(self.folder / "journal"), "services": self.address}
        self.application.build(home, {"kinds": list(kinds), "broken": list(broken), **places})
        self._releases.append(home)
        return home

    def _start_web(self):
        """From a release that knows every kind, since the web tier is deployed before the workers."""
        with open(self.folder / "web.log", "w") as log:
            options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "text": True}
            variables = environment(**self.application.variables)
            self._web = subprocess.Popen(
                self.application.web, cwd=self._build(KINDS), env=variables, **options
            )
        self.enter_context(self._web)
        self.callback(self._web.kill)

    def _in_background(self, work, stop):
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(stop.set)

    def _trade(self):
        due = time.monotonic()
        for gap, job in self.mix.arrivals():
            due += gap
            if self._closing.wait(due - time.monotonic()):
                return
            if self.trading:
                self.send([job])

    def _look_on(self):
        while not self._closing.wait(1):
            if sight := onlooker.look(self.folder / "state"):
                self.record.sights.append(sight)

    def _dead_letters(self):
        ids, offset = set(), 0
        while True:
            path = f"/api/v1/dlq?queue=default&limit={DEAD_LETTERS_A_PAGE}&offset={offset}"
            rows = self.broker.request("GET", path)[1]["messages"]
            ids.update(re.findall(r"job-[a-z-]+\d+", json.dumps([row["data"] for row in rows])))
            if len(rows) < DEAD_LETTERS_A_PAGE:
                return ids
            offset += len(rows)
