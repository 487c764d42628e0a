"""Finds the application's function."""

import importlib
import inspect
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from operator import attrgetter

from queen.supervisor.worker.integrations import django_support, sentry
from queen.supervisor.worker.log import Fatal

JobFunction = Callable[[object], object]


def load_function(target: str) -> JobFunction:
    module_name, _, name = target.partition(":")
    module = _import(module_name)
    _refuse_green_threads()
    try:
        function: JobFunction = attrgetter(name)(module)
    except AttributeError:
        raise Fatal(f"cannot import {target}: {module!r} has no {name}") from None
    # Found out only by running jobs, these mistakes would dead-letter or skip the whole queue.
    if not callable(function) or not _takes_one_argument(function):
        raise Fatal(f"{target} must be a function of one argument, the job's payload")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Fatal(f"{target} is a generator: calling it would not run the job")
    return function


def _import(name: str) -> object:
    if (directory := os.getcwd()) not in sys.path:
        sys.path.insert(0, directory)
    try:
        django_support.set_up()
        module = importlib.import_module(name)
        django_support.attach()
        sentry.attach()
        return module
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise Fatal(f"cannot import {name}: no such module in {directory} or on the path") from None
        raise Fatal(f"cannot import {name}", error) from None


def _refuse_green_threads() -> None:
    """They would stall the thread that renews leases and enforces the timeout."""
    for primitive in (socket.socket, threading.get_ident, time.sleep):
        if (library := primitive.__module__.partition(".")[0]) in ("gevent", "eventlet"):
            raise Fatal(
                f"the application has let {library} patch the standard library, and queen-worker needs real "
                "threads. Leave the patching to the web server, and set concurrency to run jobs at once"
            )


def _takes_one_argument(function: JobFunction) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-ins have no signature.
    return True
