"""A copy of the Laravel application in tests/laravel/app, with its settings and its journal of jobs."""

import contextlib
import functools
import hashlib
import itertools
import json
import shutil
import sqlite3
import subprocess
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from twisted.trial.unittest import SkipTest

from queen.supervisor.laravel import provider_source
from tests.support.broker import push_items
from tests.support.postgres import USER
from tests.support.programs import ROOT, environment, require

APPLICATION = ROOT / "tests" / "laravel" / "app"
VERSION_SCRIPT = r"require 'Illuminate/autoload.php'; echo Illuminate\Foundation\Application::VERSION;"
INSTALL_HINT = "apt-get install php-cli php-laravel-framework php-pgsql php-sqlite3"
ORDERS, INVOICES = r"App\Handlers\Orders", r"App\Handlers\Invoices"
WORK = r"App\Jobs\Work@handle"
STRIPES = 64
STEPS = {"nested", "allocate", "fail", "sleep", "until", "kill", "throw", "throw_while", "query_error"}
STEPS |= {"release", "hook_throws", "watch"}
TRAITS = {
    "name",
    "tries",
    "timeout",
    "backoff",
    "max_exceptions",
    "retry_for",
    "delay",
    "partition",
    "sort",
}
TRAITS |= {"batch", "transaction", "rate_limited", "throttled", "without_overlapping", "own_middleware"}
TABLES = """
CREATE TABLE IF NOT EXISTS failed_jobs (
    id {serial} PRIMARY KEY, uuid text UNIQUE, connection text, queue text, payload text, exception text,
    failed_at timestamp
);
CREATE TABLE IF NOT EXISTS job_batches (
    id text PRIMARY KEY, name text, total_jobs integer, pending_jobs integer, failed_jobs integer,
    failed_job_ids text, options text, cancelled_at integer, created_at integer, finished_at integer
);
"""
# Shared, so that one release of an application does not push behind the job of another.
TURNS = itertools.count()


@functools.cache
def laravel_version():
    """The major version of the Laravel that the first `php` on PATH finds, or a skip."""
    found = subprocess.run([require("php", INSTALL_HINT), "-r", VERSION_SCRIPT], capture_output=True)
    if found.returncode:
        raise SkipTest(f"Laravel is missing: {INSTALL_HINT}")
    return int(found.stdout.partition(b".")[0])


def has_laravel(version):
    """For tests of what older versions lack. `make test-laravel13` runs them."""
    try:
        return laravel_version() >= version
    except SkipTest:
        return False


class JobRecord(NamedTuple):
    """One attempt at a job. Times are seconds since the epoch."""

    id: str
    pid: int
    release: str
    queue: str
    attempt: int
    pushed: float
    started: float
    finished: float | None = None
    slept: float | None = None  # how long the job's one call of sleep() lasted
    handler: str | None = None  # the class, under `queen:consume`
    name: str | None = None
    number: int | None = None  # its place among the jobs of one `dispatch`, from 1


def _job_data(seconds, steps):
    if unknown := steps.keys() - STEPS:
        raise TypeError(f"no such step: {', '.join(sorted(unknown))}")
    data = {name: str(value) if isinstance(value, Path) else value for name, value in steps.items()}
    if isinstance(steps.get("throw"), bytes):
        data |= {"throw": True, "message": steps["throw"].hex()}
    return {"pushed": time.time(), "seconds": seconds, **data}


class LaravelApp:
    """Takes `configure`'s keywords too.

    Releases given one `journal` also share their storage: maintenance mode, `queue:restart`, `queue:pause`
    and the failed jobs. Those are in SQLite, or in `postgres`, a server from tests.support.postgres.
    """

    def __init__(self, folder, broker_url, *, journal=None, storage=None, postgres=None, **options):
        self.php = require("php", INSTALL_HINT)
        self.version = laravel_version()
        self.folder = Path(folder)
        self.artisan = self.folder / "artisan"
        self.journal = Path(journal or self.folder / "journal.jsonl")
        self.storage = Path(storage or self.journal.resolve().with_suffix(".storage"))
        self.provider = self.folder / "app" / "Providers" / "QueenSupervisorReports.php"
        self.push_url = broker_url  # set it to push past a gateway that the workers use
        self._postgres, self._sqlite = postgres, self.storage / "database.sqlite"
        self._options = {
            "broker_url": broker_url,
            "settings": None,
            "pools": None,
            "connections": None,
            "listener": False,
            "release": "1",
            "crash_at_boot": False,
            "broken": False,
            "maintenance_driver": "file",
            "fork_server": None,
            "providers": [],
        }
        self._records, self._journal_read = [], 0
        self._install()
        self.configure(**options)

    def configure(self, **options):
        """Replace the named options, for processes that boot from now on. The others stay.

        settings: the supervisor's top-level keys. `prefork` and `event_driven` take True; `coordination`
            and `remote_status` take True or a dict. An unknown key passes into the export.
        pools: pool keys by pool name. Without it there is one pool, `default`. A pool's `handlers` maps
            queues to ORDERS or INVOICES, which run what `push` sends.
        connections: keys such as `urls`, `bearer_token`, `block_for`, `after_commit`, `lease_renewal`,
            `prefetch` and `ack_batch`, by connection name (`queen`).
        providers: the names of more service providers, whose files you put under `folder`/app.
        listener: load the shipped provider, from the copy at `self.provider`.
        release: what the journal calls this code.
        crash_at_boot: workers exit 1 as they start; the other commands still work.
        broken: put a file in this release that makes every job throw. Running workers see it too.
        maintenance_driver: "file", or from Laravel 9 "cache".
        fork_server: any of boot="fail" or "hang", forks="fail", fork_delay=SECONDS, and versions=["v1"] to
            act as a package from before handlers.
        broker_url: the endpoint of connections that list none.
        """
        if unknown := options.keys() - self._options.keys():
            raise TypeError(f"no such option: {', '.join(sorted(unknown))}")
        self._options.update(options)
        options = {name: {} if value is None else value for name, value in self._options.items()}
        supervisor = {"state_directory": self.folder.resolve() / "state", **options.pop("settings")}
        self.state_directory = self.folder / supervisor["state_directory"]
        paths = {"journal": self.journal.resolve(), "storage": self.storage}
        options["database"] = (
            {"driver": "pgsql", "host": self._postgres.folder, "username": USER, "database": "postgres"}
            if self._postgres
            else {"driver": "sqlite", "database": self._sqlite.resolve()}
        )
        if options.pop("broken"):
            (self.folder / "broken").touch()
        else:
            (self.folder / "broken").unlink(missing_ok=True)
        draft = self.folder / "settings.json.new"
        draft.write_text(json.dumps({**options, **paths, "supervisor": supervisor}, default=str))
        draft.replace(self.folder / "settings.json")

    def run(self, *arguments, **variables):
        """Run an artisan command to its end."""
        return subprocess.run(
            [self.php, self.artisan, *arguments],
            env=environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def do(self, *arguments):
        """Run an artisan command that must succeed: `down`, `up`, `queue:restart`, `queue:retry ID`.

        From Laravel 12 there are also `queue:pause queen:QUEUE` and `queue:resume queen:QUEUE`.
        """
        done = self.run(*arguments)
        if done.returncode:
            raise AssertionError(
                f"artisan {arguments} exited with {done.returncode}: {done.stdout}{done.stderr}"
            )
        return done.stdout

    def push(
        self, queue, count, seconds=0, *, name="Work", timeout=None, tries=None, backoff=None, hashed=False,
        payload=None, **steps,
    ):  # fmt: skip
        """Push jobs that take `seconds`, whatever signals come, and return their ids.

        name: the display name.
        timeout, tries, backoff: the job's own, in place of the worker's. As with upstream's connector, each
            further try is a new message at the back of the partition, which a timer holds for the backoff.
        hashed: pick stripes by id, as Laravel does. By default they take turns, so 64 jobs can run at once.
        payload: keys to lay over the payload. `queenDueAt` is the provider's stamp, which is now by default.

        The other keywords are what the job does, in this order:
        nested: run a sync job. With "throw" that one throws, and this one catches it.
        allocate: keep this many MiB.
        fail: call $job->fail(), and go on.
        sleep: call PHP's sleep() once for these whole seconds, which a signal cuts short. See `slept`.
        until: a path; go on until it exists. The job's `seconds` are spent just before.
        watch: set a handler for SIGTERM, and go on until it is called.
        kill: kill the worker with SIGKILL.
        throw: throw on every try. Give bytes to choose the message.
        throw_while: a path; throw if it exists.
        query_error: throw a QueryException with this `reason`, `sql` and `bindings`; `wrapped` in another.
        release: on the first try, ask for another after this many seconds.
        hook_throws: throw from the hook that Laravel calls when the job has failed for good.
        """
        data = _job_data(seconds, steps)
        payload = {
            "displayName": name,
            "job": WORK,
            "maxTries": tries,
            "timeout": timeout,
            "backoff": backoff,
            "queenDueAt": data["pushed"],
            "data": data,
            **(payload or {}),
        }
        ids = [str(uuid.uuid4()) for _ in range(count)]
        items = [
            {
                "queue": queue,
                "partition": self._stripe(job, hashed),
                "transactionId": job,
                "payload": {"uuid": job, **payload},
            }
            for job in ids
        ]
        push_items(self.push_url, items)
        return ids

    def dispatch(self, queue, seconds=0, *, count=1, **steps):
        """Have Laravel itself dispatch jobs of the class App\\Jobs\\Errand. It takes `push`'s steps, and:

        name, tries, timeout, backoff, max_exceptions: the job's own.
        retry_for: seconds from now to its `retryUntil`.
        delay: seconds.
        partition: its own partition.
        sort: "Unique", or one that runs until it learns of a SIGTERM: "FlagWatching" or "Interruptible".
        batch: put all `count` in one batch.
        transaction: dispatch it inside a transaction that ends in "commit" or "rollBack".
        rate_limited: run behind `RateLimited`, with this many a minute for its name.
        throttled: run behind `ThrottlesExceptions`, which allows this many for its name.
        without_overlapping: `key`, and optionally `release_after` and `expire_after`.
        own_middleware: run behind one that is not Laravel's, "plain" or "locking".
        """
        traits = {name: steps.pop(name) for name in TRAITS & steps.keys()}
        self.do(
            "app:dispatch", queue, *map(json.dumps, (_job_data(seconds, steps), traits)), f"--count={count}"
        )

    def failed(self):
        """The ids in Laravel's failed_jobs table, oldest first."""
        return self.query("SELECT uuid FROM failed_jobs ORDER BY id")

    def query(self, sql):
        """One column, as text."""
        if self._postgres:
            return self._postgres.query(sql).splitlines()
        with contextlib.closing(sqlite3.connect(self._sqlite)) as database:
            return [str(value) for (value,) in database.execute(sql)]

    def started(self):
        """Every attempt that has begun, oldest first."""
        return [record for record in self._read_journal() if record.finished is None]

    def finished(self):
        """Every attempt that ran to its end. The worker acknowledges the job just after."""
        return [record for record in self._read_journal() if record.finished is not None]

    def _install(self):
        # Making the folder first keeps copytree from giving it the checkout's mode, which may be too open.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for entry in APPLICATION.iterdir():
            (shutil.copytree if entry.is_dir() else shutil.copy)(entry, self.folder / entry.name)
        self.provider.write_text(provider_source())
        (self.storage / "framework").mkdir(parents=True, exist_ok=True)
        if self._postgres:
            self._postgres.query(TABLES.format(serial="serial"))
        else:
            with contextlib.closing(sqlite3.connect(self._sqlite)) as database:
                database.executescript("PRAGMA synchronous = off;" + TABLES.format(serial="integer"))
        (self.folder / "storage").symlink_to(self.storage)
        (self.folder / "bootstrap" / "cache").mkdir(parents=True)
        self.journal.touch()

    def _stripe(self, job, hashed):
        slot = int(hashlib.sha256(job.encode()).hexdigest()[:8], 16) if hashed else next(TURNS)
        return f"laravel-{slot % STRIPES:04d}"

    def _read_journal(self):
        with self.journal.open("rb") as journal:
            journal.seek(self._journal_read)
            whole_lines, newline, _ = journal.read().rpartition(b"\n")
        self._journal_read += len(whole_lines + newline)
        self._records += [JobRecord(**json.loads(line)) for line in whole_lines.splitlines()]
        return self._records
