"""One small application in Python and in Laravel, for trying what becomes of jobs that fail.

Each has the pool `jobs` on the queue `default`, with default settings but for the keys that it is given.
A job is a dict of `seconds` and any of `until`, `kill` and `throw`: see shop_jobs.py.
"""

import json
import shutil
import time
import uuid
from pathlib import Path

import tomli_w

from tests.support.broker import push_items
from tests.support.laravel import STRIPES, JobRecord, LaravelApp
from tests.support.master import write_config
from tests.support.programs import BIN

QUEUE, GROUP, MOST_WORKERS = "default", "laravel", 10


class Shop:
    def __init__(self, folder, broker):
        self.folder, self.broker, self._pushed = Path(folder), broker, 0

    def push(self, jobs, queue=QUEUE, partitions=STRIPES):
        """Returns their ids."""
        items = []
        for job in jobs:
            self._pushed += 1
            id, data = str(uuid.uuid4()), {"seconds": 0, "pushed": time.time(), **job}
            place = {"queue": queue, "partition": f"laravel-{self._pushed % partitions:04d}"}
            items.append({**place, "transactionId": id, "payload": self._payload(id, data)})
        push_items(self.broker.url, items)
        return [item["transactionId"] for item in items]

    def break_service(self, error="The database is down."):
        (self.folder / "error").write_text(error)
        (self.folder / "error").replace(self.folder / "down")

    def mend_service(self):
        (self.folder / "down").unlink()

    def started(self):
        """The tries that got past the service."""
        return [record for record in self._journal() if record.finished is None]

    def finished(self):
        return [record for record in self._journal() if record.finished is not None]

    def dead(self):
        return len(self.broker.dead_letters(QUEUE))

    def pending(self):
        return self.broker.depth(QUEUE, GROUP)["pending"]

    def _journal(self):
        lines = (self.folder / "journal.jsonl").read_bytes().split(b"\n")[:-1]
        return [JobRecord(**json.loads(line)) for line in lines]


class PythonShop(Shop):
    job_name = "shop_jobs:handle"

    def __init__(self, folder, broker, top=None, **keys):
        super().__init__(folder, broker)
        shutil.copy(Path(__file__).with_name("shop_jobs.py"), folder)
        (self.folder / "journal.jsonl").touch()
        command = [str(BIN / "queen-worker"), self.job_name]
        self.plain_command = [*command, f"--queue={QUEUE}", f"--group={GROUP}", f"--url={broker.url}"]
        pool = {"command": command, "consumer_group": GROUP, "queues": [QUEUE], "max_processes": MOST_WORKERS}
        write_config(folder, broker.url, {"jobs": pool | keys}, **{"poll_interval": 3, **(top or {})})

    def _payload(self, id, data):
        return data


class LaravelShop(Shop):
    job_name = "Dependent"

    def __init__(self, folder, broker, top=None, *, provider=True, prefork=False, **keys):
        super().__init__(folder, broker)
        top = dict(top or {})
        options = {
            "connections": {"queen": top.pop("connection", {})},
            "settings": {"prefork": prefork, **top},
        }
        self.app = LaravelApp(
            folder, broker.url, listener=provider, pools={"jobs": {"queues": [QUEUE]}}, **options
        )
        self.plain_command = [
            self.app.php,
            str(self.app.artisan),
            "queue:work",
            "queen",
            "--tries=3",
            "--sleep=1",
        ]
        (self.folder / "queen.toml").write_text(tomli_w.dumps({"laravel": {}, "supervisors": {"jobs": keys}}))

    def _payload(self, id, data):
        job = {"displayName": self.job_name, "job": r"App\Jobs\Dependent@handle"}
        return {"uuid": id, **job, "queenDueAt": data["pushed"], "data": data}
