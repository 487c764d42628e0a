"""A copy of the Laravel application in tests/laravel/app, with its settings and its journal of jobs."""

import hashlib
import itertools
import json
import shutil
import subprocess
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from twisted.trial.unittest import SkipTest

from tests.support.broker import push_items
from tests.support.programs import ROOT, environment, require

APPLICATION = ROOT / "tests" / "laravel" / "app"
LISTENER = ROOT / "deploy" / "laravel" / "QueenSupervisorReports.php"
FRAMEWORK = Path("/usr/share/php/Illuminate/autoload.php")
INSTALL_HINT = "apt-get install php-cli php-laravel-framework"
STRIPES = 64
# Shared, so that one release of an application does not push behind the job of another.
TURNS = itertools.count()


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


class LaravelApp:
    """Takes `configure`'s keywords too. Releases given one `journal` also share `queue:restart`."""

    def __init__(self, folder, broker_url, *, journal=None, **options):
        self.php = require("php", INSTALL_HINT)
        if not FRAMEWORK.exists():
            raise SkipTest(f"Laravel is missing: {INSTALL_HINT}")
        self.folder = Path(folder)
        self.artisan = self.folder / "artisan"
        self.journal = Path(journal or self.folder / "journal.jsonl")
        self.push_url = broker_url  # set it to push past a gateway that the workers use
        self._options = {
            "broker_url": broker_url,
            "settings": None,
            "pools": None,
            "connections": None,
            "listener": False,
            "release": "1",
            "crash_at_boot": False,
            "fork_server": None,
        }
        self._records, self._journal_read = [], 0
        self._install()
        self.configure(**options)

    def configure(self, **options):
        """Replace the named options, for processes that boot from now on. The others stay.

        settings: the supervisor's top-level keys. `prefork` and `event_driven` take True; `coordination`
            and `remote_status` take True or a dict. An unknown key passes into the export.
        pools: pool keys by pool name. Without it there is one pool, `default`.
        connections: keys such as `urls`, `bearer_token` and `block_for`, by connection name (`queen`).
        listener: load deploy/laravel/QueenSupervisorReports.php.
        release: what the journal calls this code.
        crash_at_boot: workers exit 1 as they start; the other commands still work.
        fork_server: any of versions=["v1"], boot="fail" or "hang", forks="fail", fork_delay=SECONDS.
        broker_url: the endpoint of connections that list none.
        """
        if unknown := options.keys() - self._options.keys():
            raise TypeError(f"no such option: {', '.join(sorted(unknown))}")
        self._options.update(options)
        options = {name: {} if value is None else value for name, value in self._options.items()}
        supervisor = {"state_directory": self.folder.resolve() / "state", **options.pop("settings")}
        self.state_directory = self.folder / supervisor["state_directory"]
        paths = {"journal": self.journal.resolve(), "cache": self.journal.resolve().with_suffix(".cache")}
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

    def push(
        self, queue, count, seconds=0, *, allocate=0, throw=False, timeout=None, tries=None, until=None,
        nested=False, hashed=False,
    ):  # fmt: skip
        """Push jobs that take `seconds`, and return their ids.

        allocate: MiB that the worker then keeps.
        throw: fail every attempt.
        timeout, tries: the job's own, in place of the worker's.
        until: a path; the job goes on until it exists.
        nested: run a sync job inside this one.
        hashed: pick stripes by id, as Laravel does. By default they take turns, so 64 jobs can run at once.
        """
        data = {"pushed": time.time(), "seconds": seconds, "allocate": allocate, "throw": throw}
        data |= {"until": until and str(until), "nested": nested}
        payload = {"job": r"App\Jobs\Work@handle", "maxTries": tries, "timeout": timeout, "data": data}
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
        shutil.copy(LISTENER, self.folder / "app" / "Providers")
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
