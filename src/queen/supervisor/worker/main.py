"""The `queen-worker` command: a worker, or a fork server whose children are workers."""

import atexit
import faulthandler
import gc
import importlib
import os
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec

from queen.supervisor.trust import tls_context
from queen.supervisor.worker import settings
from queen.supervisor.worker.log import Fatal, flush_output, log, protect_output
from queen.supervisor.worker.prefork import fork_safety, fork_server
from queen.supervisor.worker.running import child_processes
from queen.supervisor.worker.running.application import load_function
from queen.supervisor.worker.stop import stop

# The application is sound, and its workers must be spawned.
UNFORKABLE_EXIT_STATUS = 3
STDERR = 2
# For a thread that ends by itself at exit, as a pool's do.
THREAD_SECONDS = 0.5
_LOADED_ON_FIRST_USE = ("queen.supervisor.worker.consumer", "encodings.idna", "psutil")


def main() -> int:
    arguments = sys.argv[1:]
    protect_output()
    with suppress(OSError):
        # A crash in native code would otherwise leave no word of where it was.
        faulthandler.enable(STDERR, all_threads=False)
    try:
        protocol = os.environ.pop("QUEEN_FORK_SERVER", None)
        status = _serve_forks(protocol, arguments) if protocol else _work(arguments)
    except Fatal as error:
        log(str(error))
        status = 1
    flush_output()
    if _lasting_threads():
        threading.Thread(target=_exit_despite_threads, args=(status,), daemon=True).start()
    return status


def _lasting_threads() -> list[str]:
    others = set(threading.enumerate()) - {threading.main_thread()}
    return sorted(thread.name for thread in others if not thread.daemon)


def _exit_despite_threads(status: int) -> None:
    """Python would wait for them for ever, and the master could not replace us meanwhile."""
    time.sleep(THREAD_SECONDS)
    if names := _lasting_threads():
        log(f"not waiting for threads that the application left running: {', '.join(names[:5])}")
        try:
            atexit._run_exitfuncs()
            sys.stdout.flush()
        finally:
            os._exit(status)


def _work(arguments: list[str]) -> int:
    stop.listen()
    child_processes.spare_present_children()
    chosen = settings.parse(arguments, os.environ)
    _require_extra()
    from queen.supervisor.worker.broker.client import Broker
    from queen.supervisor.worker.consumer import Consumer
    from queen.supervisor.worker.integrations.secrets import without_application_secrets
    from queen.supervisor.worker.reporting.report import Report

    broker, report = Broker(chosen), Report(chosen)
    report.enter("starting")
    try:
        function = load_function(chosen.target)
        stop.listen()  # Native code may have set handlers.
        gc.freeze()  # What is imported stays, and not scanning it makes the exit quick.
        return Consumer(chosen, broker, report, function).run()
    except Fatal as error:
        report.explain_exit(without_application_secrets(broker.without_secrets(error.brief)))
        raise
    finally:
        report.enter("stopping")
        stop.ignore()


def _serve_forks(protocol: str, arguments: list[str]) -> int:
    server = fork_server.ForkServer(protocol)
    target = settings.parse_target(arguments)
    _warm_up()
    inherited = fork_safety.open_descriptors()
    load_function(target)
    if hazards := fork_safety.hazards(inherited):
        log(
            f"not forking, since importing the application leaves behind {', '.join(hazards)}. "
            "Workers are spawned instead. To fork them, open such things in an on_start hook"
        )
        os._exit(UNFORKABLE_EXIT_STATUS)  # An ordinary exit would wait for the threads.
    gc.freeze()  # A collection in a child would otherwise copy every page that it scans.
    request = server.serve()
    if request is None:
        return 0
    # The request holds the whole command, wrappers and interpreter options included.
    sys.argv[1:] = own_arguments = request.argv[-len(arguments) :]
    return _work(own_arguments)


def _require_extra() -> None:
    if find_spec("httptools") is None:
        raise Fatal("httptools is needed: pip install 'queen-supervisor[worker]'")


def _warm_up() -> None:
    """Pay once for what each worker would load on the way to its first job."""
    _require_extra()

    for name in _LOADED_ON_FIRST_USE:
        importlib.import_module(name)
    with suppress(OSError):  # Only a worker that needs them should fail for want of certificates.
        tls_context()
