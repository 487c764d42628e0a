"""Finds the application's function."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from operator import attrgetter

from queen.supervisor.worker.log import Fatal

JobFunction = Callable[[object], object]


def load_function(target: str) -> JobFunction:
    module_name, _, name = target.partition(":")
    module = _import(module_name)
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
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise Fatal(f"cannot import {name}: no such module in {directory} or on the path") from None
        raise Fatal(f"cannot import {name}:\n{traceback.format_exc().rstrip()}") from None


def _takes_one_argument(function: JobFunction) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-ins have no signature.
    return True
