"""Sets Django up, and gives each job what a request would get. An application may have no Django."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from queen.supervisor.worker.hooks import around_any, on_start
from queen.supervisor.worker.job import Job


@cache
def set_up() -> None:
    """Before the application is imported, as its models need."""
    name = os.environ.get("DJANGO_SETTINGS_MODULE")
    # Settings that cannot be found yet are left to an application that extends the path itself.
    if name and find_spec("django") and find_spec(name.partition(".")[0]):
        import_module("django").setup()


@cache
def attach() -> None:
    """After the application is imported, which may have set Django up itself."""
    if _is_in_use():
        from queen.supervisor.worker.integrations import django_connections

        close_connections()
        django_connections.attach()
        # What multiprocessing hands down to a new process, before that imports the function to run.
        import_module("multiprocessing").current_process()._config["queen"] = _SetUpInChild()
        on_start(_keep_locale)
        # Django keeps a cache's client in the context, where threads would share it or each job make its own.
        import_module("django.core.cache").caches._connections = import_module("asgiref.local").Local(True)


def close_connections() -> None:
    if _is_in_use():
        from queen.supervisor.worker.integrations import django_connections

        django_connections.close()
        import_module("django.core.cache").close_caches()


def _is_in_use() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)


class _SetUpInChild:
    def __getstate__(self) -> bool:
        return True

    def __setstate__(self, state: bool) -> None:
        set_up()


def _keep_locale() -> None:
    """A copy of the context is not enough: asgiref ties these to a thread, or changes them in place."""
    translation, timezone = import_module("django.utils.translation"), import_module("django.utils.timezone")
    language, zone = translation.get_language(), timezone.get_current_timezone()

    def restore(job: Job) -> Iterator[None]:
        if translation.get_language() != language:
            translation.activate(language) if language else translation.deactivate_all()
        if timezone.get_current_timezone() is not zone:
            timezone.activate(zone)
        yield

    around_any.insert(0, contextmanager(restore))
