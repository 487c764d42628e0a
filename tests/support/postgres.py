"""A real PostgreSQL server, on a UNIX socket."""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from twisted.trial.unittest import SkipTest

from tests.support.waiting import wait_until

USER = "shop"
# PostgreSQL refuses to run as root.
UNPRIVILEGED = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}


@functools.cache
def programs():
    on_path = shutil.which("initdb")
    for initdb in [on_path] if on_path else Path("/usr/lib/postgresql").glob("*/bin/initdb"):
        return Path(initdb).resolve().parent
    raise SkipTest("PostgreSQL is missing: apt-get install postgresql")


def _new_folder():
    folder = tempfile.mkdtemp(prefix="queen-", dir="/tmp")
    if UNPRIVILEGED:
        shutil.chown(folder, **UNPRIVILEGED)
    return folder


@functools.cache
def _empty_cluster():
    """Made once for each process, as a copy is much quicker than `initdb`."""
    command = [programs() / "initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", f"--username={USER}"]
    folder = _new_folder()
    atexit.register(shutil.rmtree, folder)
    subprocess.run([*command, "data"], cwd=folder, stdout=subprocess.DEVNULL, check=True, **UNPRIVILEGED)
    return f"{folder}/data"


class Postgres:
    """Running once constructed. Use `Postgres(case)` in a test and `with Postgres()` elsewhere."""

    def __init__(self, case=None):
        empty, self.folder = _empty_cluster(), _new_folder()
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, **UNPRIVILEGED}
        subprocess.run(["cp", "-Rp", empty, "data"], check=True, **self._options)
        self.url = f"postgresql+psycopg://{USER}@/postgres?host={self.folder}"
        self.start()
        if case is not None:
            case.addCleanup(self.remove)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.remove()

    def start(self):
        command = [programs() / "postgres", "-F", "-D", "data", "-h", "", "-k", self.folder]
        self._server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options)
        wait_until(lambda: self._psql("SELECT 1").returncode == 0, "PostgreSQL")

    def stop(self):
        self._end(signal.SIGINT)

    @contextlib.contextmanager
    def crashed(self):
        """It goes with no checkpoint and no goodbye to its clients, and recovers from its log afterwards."""
        self._end(signal.SIGQUIT)
        try:
            yield
        finally:
            self.start()

    def remove(self):
        self._end(signal.SIGQUIT)
        shutil.rmtree(self.folder, ignore_errors=True)

    def query(self, sql):
        result = self._psql(sql)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def _end(self, number):
        self._server.send_signal(number)
        self._server.wait(20)

    def _psql(self, sql):
        command = [programs() / "psql", "-XAt", "-h", self.folder, "-U", USER, "-c", sql, "postgres"]
        return subprocess.run(command, capture_output=True, text=True)
