"""Makes `current_job()` work in a task that Django's ImmediateBackend runs, as in unit tests."""

import time
from contextvars import Token
from typing import Any

from django.tasks.backends.immediate import ImmediateBackend
from django.tasks.signals import task_finished, task_started

from queen.supervisor.worker.job import CURRENT, Job

_marks: dict[str, Token[Job]] = {}


def _begin(sender: type, task_result: Any, **more: object) -> None:
    if issubclass(sender, ImmediateBackend):
        task, path = task_result.task, task_result.task.module_path
        payload = {"task": path, "id": task_result.id, "args": task_result.args, "kwargs": task_result.kwargs}
        partition = getattr(task, "partition", f"{path}:0")
        job = Job(task_result.id, task.queue_name, partition, 1, time.time(), payload, path)
        _marks[job.id] = CURRENT.set(job)


def _end(task_result: Any, **more: object) -> None:
    if mark := _marks.pop(task_result.id, None):
        CURRENT.reset(mark)


task_started.connect(_begin)
task_finished.connect(_end)
