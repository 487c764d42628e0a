"""The `queen-worker` command: a worker, or a fork server whose children are workers."""

import gc
import io
import os
import sys

from queen.supervisor.worker import fork_server, settings
from queen.supervisor.worker.application import load_function
from queen.supervisor.worker.log import Fatal, log
from queen.supervisor.worker.report import Report
from queen.supervisor.worker.stop import Stop


def main() -> int:
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A timeout ends in SIGKILL, which would lose what the job had printed.
        sys.stdout.reconfigure(line_buffering=True)
    try:
        if protocol := os.environ.pop("QUEEN_FORK_SERVER", None):
            return _serve_forks(protocol, arguments)
        return _work(arguments)
    except Fatal as error:
        log(str(error))
        return 1


def _work(arguments: list[str]) -> int:
    report = Report(os.environ.get("QUEEN_SUPERVISOR_REPORT_FILE"))
    report.starting()
    stop = Stop()
    stop.listen()
    try:
        chosen = settings.parse(arguments, os.environ)
        _prepare_sdk()
        from queen.supervisor.worker.consumer import Consumer

        function = load_function(chosen.target)
        gc.freeze()  # What is imported stays, and not scanning it makes the exit quick.
        return Consumer(chosen, function, report, stop).run()
    finally:
        report.stopping()
        stop.ignore()


def _serve_forks(protocol: str, arguments: list[str]) -> int:
    server = fork_server.ForkServer(protocol)
    target = settings.parse_target(arguments)
    _prepare_sdk()
    from queen.supervisor.worker.warm_up import warm_up

    warm_up()
    load_function(target)
    gc.collect()
    gc.freeze()  # A collection in a child would otherwise copy every page that it scans.
    request = server.serve()
    if request is None:
        return 0
    # The request holds the whole command, wrappers and interpreter options included.
    sys.argv[1:] = own_arguments = request.argv[-len(arguments) :]
    return _work(own_arguments)


def _prepare_sdk() -> None:
    try:
        from queen.supervisor.worker import sdk
    except ImportError as error:
        raise Fatal(f"the queen-mq SDK is needed ({error}): pip install 'queen-supervisor[worker]'") from None
    sdk.prepare()
