"""The side that runs: `queen-worker queen.supervisor.django.worker:run`. Importing it loads the tasks."""

import inspect
import os
import socket
import sys
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

import django
from django.apps import apps
from django.conf import settings
from django.tasks import Task, TaskContext, TaskResult, TaskResultStatus, task_backends
from django.tasks.base import TaskError
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from queen.supervisor.django.backend import Backend, declared, ready_result
from queen.supervisor.worker import GiveUp, Postpone, Retry, current_job, job_name

_SHAPE = {"task": str, "id": str, "args": list, "kwargs": dict}
_HOST = socket.gethostname()


@job_name
def _path(payload: Any) -> str | None:
    is_task = type(payload) is dict and all(type(payload.get(key)) is kind for key, kind in _SHAPE.items())
    return payload["task"] if is_task else None


def run(payload: Any) -> Awaitable[None] | None:
    if (path := _path(payload)) is None:
        raise GiveUp("this job was not enqueued as a Django task")
    result = _started(declared.get(path) or _search(path), payload)
    if inspect.iscoroutinefunction(result.task.func):
        return _run_async(result)
    try:
        task_started.send(Backend, task_result=result)
        _succeeded(result, _call(result))
    except BaseException as error:
        _raised(result, error)
        raise
    finally:
        # A receiver's fault must not run a finished task again.
        task_finished.send_robust(Backend, task_result=result)
    return None


async def _run_async(result: TaskResult) -> None:
    try:
        await task_started.asend(Backend, task_result=result)
        _succeeded(result, await _call(result))
    except BaseException as error:
        _raised(result, error)
        raise
    finally:
        await task_finished.asend_robust(Backend, task_result=result)


def _call(result: TaskResult) -> Any:
    context = [TaskContext(task_result=result)] if result.task.takes_context else []
    return result.task.func(*context, *result.args, **result.kwargs)


def _search(path: str) -> Task:
    """For a task that only a view imports, or that was defined for another backend."""
    if urls := getattr(settings, "ROOT_URLCONF", None):
        import_module(urls)
    module, _, name = path.rpartition(".")
    found = declared.get(path) or getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not issubclass(type(found), Task):
        # An ordinary failure, since the next release may know it.
        raise LookupError(f"there is no task {path!r} in any app's tasks module, the views or IMPORTS")
    return found


def _started(task: Task, payload: dict[str, Any]) -> TaskResult:
    job, now = current_job(), timezone.now()
    if job.queue != task.queue_name:
        with suppress(InvalidTask):
            task = task.using(queue_name=job.queue)
    zone = UTC if settings.USE_TZ else None
    result = ready_result(
        task, payload, datetime.fromtimestamp(job.pushed_at, zone) if job.pushed_at else now
    )
    # Django counts tries by this list. Nobody records which workers made the earlier ones.
    workers = [""] * (job.attempt - 1) + [f"{_HOST}:{os.getpid()}"]
    _set(result, status=TaskResultStatus.RUNNING, started_at=now, last_attempted_at=now, worker_ids=workers)
    return result


def _succeeded(result: TaskResult, value: object) -> None:
    _set(result, status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now(), _return_value=value)


def _raised(result: TaskResult, error: BaseException) -> None:
    if isinstance(error, Postpone) or (isinstance(error, Retry) and not error.reason):
        return _set(result, status=TaskResultStatus.READY)
    path = f"{type(error).__module__}.{type(error).__qualname__}"
    errors = [TaskError(exception_class_path=path, traceback="".join(traceback.format_exception(error)))]
    return _set(result, status=TaskResultStatus.FAILED, finished_at=timezone.now(), errors=errors)


def _set(result: TaskResult, **values: object) -> None:
    """A result is frozen for all but its backend."""
    for name, value in values.items():
        object.__setattr__(result, name, value)


def _load_tasks() -> None:
    if not apps.ready:
        django.setup()
    autodiscover_modules("tasks")
    for backend in task_backends.all():
        if isinstance(backend, Backend):
            backend.producer()  # This checks the options.
            for name in backend.options.get("IMPORTS", ()):
                import_module(name)


_load_tasks()
