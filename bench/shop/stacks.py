"""What keeps an application's workers running: our master, supervisord or Celery's own."""

import contextlib
import json
import shlex
import signal
import subprocess
from typing import NamedTuple

import tomli_w

from bench.peers import SUPERVISORD
from bench.shop import applications
from tests.support.master import Master
from tests.support.programs import BIN, require
from tests.support.waiting import wait_until

# shutdown_grace, and the margin that the manual gives an outer monitor.
STOP_SECONDS = 90
WRONG_USAGE = 2


class Redis:
    def __init__(self, folder):
        program, socket = require("redis-server", "apt-get install redis-server"), folder / "redis"
        command = [program, "--port", "0", "--unixsocket", socket, "--save", ""]
        self._process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        self.url = f"redis+socket://{socket}"
        wait_until(socket.exists, "Redis")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()


class Runner(contextlib.ExitStack):
    """Closing it ends every process that it started."""

    def __init__(self, application, webhook):
        super().__init__()
        self.application, self.folder, self.webhook = application, application.folder, webhook

    def launch(self, *command, folder=None):
        process = Master(folder or self.folder, program=command, env=self.application.variables)
        self.master = self.enter_context(process)

    def stop(self, seconds=STOP_SECONDS):
        """Whether it stopped in that time."""
        self.master.signal(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.master.process.wait(seconds)
        return self.master.process.poll() is not None

    def deploy(self):
        """Whether the release behind the link was taken, and what was said."""
        self.stop()
        self.start()
        return True, ""

    def roll_back(self, move_the_link):
        move_the_link()
        return self.deploy()


class Supervisord(Runner):
    def start(self):
        command = f"{shlex.join(self.application.worker)}\ndirectory=%(here)s/current"
        stanza = SUPERVISORD.format(count=applications.WORKERS).replace("sleep 3600", command)
        (self.folder / "peer.conf").write_text(stanza.replace("NONE", "AUTO"))
        self.launch(BIN / "supervisord", "-c", "peer.conf")

    def deploy(self):
        """Laravel's workers, like ours, leave on SIGTERM once their job is done, and are then replaced."""
        command = [BIN / "supervisorctl", "-c", "peer.conf", "signal", "TERM", "all"]
        subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        return True, ""


class CeleryWorker(Runner):
    def start(self):
        self.launch(*self.application.worker, folder=(self.folder / "current").resolve())


class Ours(Runner):
    def start(self):
        watched = {"http": {"listen": "127.0.0.1:0"}, "notify": {"url": self.webhook}}
        (self.folder / "queen.toml").write_text(tomli_w.dumps(self.application.configuration() | watched))
        self.launch(self.application.product.commands / "queen-supervisor")
        self.master.until(lambda: self.master.status().get("pid") == self.master.pid, "a status", 120)

    def ctl(self, *words):
        return self.application.product.run("queen-ctl", *words, "--state-directory", self.master.state)

    def ask(self, *words):
        """None if this installation cannot say."""
        done = self.ctl(*words, "--json")
        return None if done.returncode else json.loads(done.stdout)

    def deploy(self):
        return _result(self.ctl("restart"))

    def roll_back(self, move_the_link):
        done = self.ctl("rollback")
        if done.returncode == WRONG_USAGE:
            return super().roll_back(move_the_link)
        move_the_link()
        return _result(done)

    def pause(self, pool):
        return _result(self.ctl("pause", pool))

    def replace_master(self):
        done = self.ctl("upgrade")
        return super().deploy() if done.returncode == WRONG_USAGE else _result(done)


def _result(done):
    return not done.returncode, (done.stderr if done.returncode else done.stdout).strip()


class Stack(NamedTuple):
    application: type
    runner: type


STACKS = {
    "laravel": Stack(applications.Laravel, Ours),
    "laravel-supervisord": Stack(applications.Laravel, Supervisord),
    "django": Stack(applications.Django, Ours),
    "django-supervisord": Stack(applications.Django, Supervisord),
    "celery": Stack(applications.Celery, CeleryWorker),
    "celery-retries": Stack(applications.RetryingCelery, CeleryWorker),
}
