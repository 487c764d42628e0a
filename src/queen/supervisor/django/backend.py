"""The side that enqueues."""

import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from django.core import checks
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, InvalidTaskBackend
from django.tasks.signals import task_enqueued
from django.utils import timezone

from queen.supervisor.django.producer import Producer
from queen.supervisor.worker.job import LONGEST_DELAY

# By path, every task that this process has defined. A job can name no other.
declared: dict[str, Task] = {}
# Django makes a backend for each request. A forked process must not use its parent's connections.
_producers: dict[tuple[int, str], Producer] = {}


@dataclass(frozen=True, slots=True, kw_only=True)
class _TaskInPartition(Task):
    partition: str


def in_partition(task: Task, name: str) -> Task:
    """A copy of the task. Jobs in one partition of a queue run one at a time, in order."""
    if not (isinstance(name, str) and name):
        raise InvalidTask(f"A partition's name must be a string that is not empty, not {name!r}.")
    return _TaskInPartition(**{each.name: getattr(task, each.name) for each in fields(Task)}, partition=name)


def ready_result(task: Task, payload: dict[str, Any], enqueued_at: datetime | None) -> TaskResult:
    return TaskResult(
        task=task,
        id=payload["id"],
        status=TaskResultStatus.READY,
        enqueued_at=enqueued_at,
        started_at=None,
        finished_at=None,
        last_attempted_at=None,
        args=payload["args"],
        kwargs=payload["kwargs"],
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


class Backend(BaseTaskBackend):
    supports_defer = True
    supports_async_task = True

    def validate_task(self, task: Task) -> None:
        """Django calls this whenever it makes a task."""
        super().validate_task(task)
        if _delay(task) > LONGEST_DELAY:
            raise InvalidTask(f"run_after can be at most {LONGEST_DELAY // 86400} days away.")
        declared.setdefault(task.module_path, task)

    def enqueue(self, task: Task, args: Any, kwargs: Any) -> TaskResult:
        if task.func.__module__ == "__main__":
            raise InvalidTask("A worker cannot find a task of __main__. Define it in an app's tasks module.")
        if task.backend != self.alias:  # Otherwise it was validated as it was made.
            self.validate_task(task)
        producer, path = self.producer(), task.module_path
        payload = {"task": path, "id": str(uuid.uuid4()), "args": args, "kwargs": kwargs}
        result = ready_result(task, payload, timezone.now())
        payload.update(args=result.args, kwargs=result.kwargs)  # As Django has checked and converted them.
        partition = task.partition if isinstance(task, _TaskInPartition) else producer.next_partition(path)
        producer.push(result.id, task.queue_name, partition, payload, _delay(task))
        task_enqueued.send(type(self), task_result=result)
        return result

    def check(self, **kwargs: object) -> Iterator[checks.Error]:
        try:
            self.producer()
        except InvalidTaskBackend as error:
            yield checks.Error(str(error), id="queen.E001")

    def producer(self) -> Producer:
        if (key := (os.getpid(), repr(self.options))) not in _producers:
            try:
                _producers.setdefault(key, Producer(self.options))
            except ValueError as error:
                raise InvalidTaskBackend(f"In the OPTIONS of TASKS[{self.alias!r}], {error}.") from None
        return _producers[key]


def _delay(task: Task) -> float:
    return task.run_after.timestamp() - time.time() if task.run_after else 0
