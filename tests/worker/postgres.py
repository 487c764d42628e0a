"""A real PostgreSQL server, on a UNIX socket."""

import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from twisted.trial.unittest import SkipTest

from tests.support.waiting import wait_until

# PostgreSQL refuses to run as root.
UNPRIVILEGED = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}


@functools.cache
def programs():
    on_path = shutil.which("initdb")
    for initdb in [on_path] if on_path else Path("/usr/lib/postgresql").glob("*/bin/initdb"):
        return Path(initdb).resolve().parent
    raise SkipTest("PostgreSQL is missing: apt-get install postgresql")


class Postgres:
    def __init__(self, case):
        initdb = programs() / "initdb"
        self.folder = tempfile.mkdtemp(prefix="queen-", dir="/tmp")
        case.addCleanup(shutil.rmtree, self.folder)
        if UNPRIVILEGED:
            shutil.chown(self.folder, **UNPRIVILEGED)
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, **UNPRIVILEGED}
        subprocess.run(
            [initdb, "--no-sync", "--auth=trust", "--username=shop", "data"], check=True, **self._options
        )
        self.url = f"postgresql+psycopg://shop@/postgres?host={self.folder}"
        self.start()
        case.addCleanup(self.stop)

    def start(self):
        command = [programs() / "postgres", "-F", "-D", "data", "-h", "", "-k", self.folder]
        self._server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options)
        wait_until(lambda: self._psql("SELECT 1").returncode == 0, "PostgreSQL")

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait(20)

    def query(self, sql):
        result = self._psql(sql)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def _psql(self, sql):
        command = [programs() / "psql", "-XAt", "-h", self.folder, "-U", "shop", "-c", sql, "postgres"]
        return subprocess.run(command, capture_output=True, text=True)
