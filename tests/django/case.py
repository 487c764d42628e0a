"""A Django project in a folder, whose code runs in processes of its own."""

import json
import sys
import textwrap

from twisted.trial.unittest import SkipTest

from tests.support.manual import output_of
from tests.worker.case import WorkerCase, require_packages

TARGET = "queen.supervisor.django.worker:run"
SETTINGS = """
SECRET_KEY = "not-a-secret"
INSTALLED_APPS = ["shop"]
TASKS = {{"default": {{"BACKEND": {backend!r}, "QUEUES": [], "OPTIONS": {options!r}}}}}
"""
TASKS = """
import asyncio
from django.tasks import task
from jobs import note
from queen.supervisor.worker import GiveUp, Postpone, Retry, current_job

QUEUE = {queue!r}

@task(queue_name=QUEUE)
def ship(name, **more):
    job = current_job()
    note("ran", name=name, more=more, kind=job.name, partition=job.partition, job=job.id)

@task(queue_name=QUEUE)
async def mail(name):
    await asyncio.sleep(0)
    note("ran", name=name, kind=current_job().name)
"""
PRELUDE = """
import django, json
django.setup()
from datetime import timedelta
from django.utils import timezone
from queen.supervisor.django import EnqueueError, in_partition
from shop.tasks import *

def say(value):
    print(json.dumps(value))

def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


def require_tasks():
    require_packages("django")
    import django

    if django.VERSION < (6,):
        raise SkipTest("django.tasks needs Django 6, and so Python 3.12 or newer")


class DjangoCase(WorkerCase):
    def setUp(self):
        require_tasks()
        super().setUp()
        (self.home / "shop").mkdir()
        self.write("shop/__init__.py", "")
        self.write("shop/tasks.py", TASKS.format(queue=self.queue))
        self.configure()

    def variables(self):
        return {**super().variables(), "DJANGO_SETTINGS_MODULE": "shop.settings"}

    def configure(self, backend="queen.supervisor.django.Backend", **options):
        (self.home / "shop/settings.py").write_text(SETTINGS.format(backend=backend, options=options))

    def write(self, name, source):
        """Adds to the file."""
        with open(self.home / name, "a") as file:
            file.write(textwrap.dedent(source))

    def shell(self, source, **variables):
        """Runs it as a web server would, and returns what it gave to `say`."""
        command = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(source)]
        output = output_of(command, self.home, **self.variables() | variables)
        return [json.loads(line) for line in output.splitlines()]

    def work(self, jobs, *flags):
        self.assert_exits(self.start(f"--max-jobs={jobs}", *flags, target=TARGET), 0)

    def errors(self):
        return [row["errorMessage"] for row in self.broker.dead_letters(self.queue)]
