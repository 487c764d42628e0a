"""`queen-dev broker`: serve the development broker until a signal ends it."""

import contextlib
import gc
import os
import resource
import signal
import sys
import time
from functools import partial
from typing import Any

from twisted.internet.error import CannotListenError
from twisted.internet.protocol import ServerFactory
from twisted.logger import (
    FilteringLogObserver,
    LogLevel,
    LogLevelFilterPredicate,
    globalLogBeginner,
    textFileLogObserver,
)

from queen.supervisor.dev.api import Broker
from queen.supervisor.dev.conditions import Conditions
from queen.supervisor.dev.server import Connection
from queen.supervisor.reactor import installed_reactor

LOOPBACK = "127.0.0.1"
WANTED_FILES = 10_240  # one for each parked pop; also the most that macOS grants


def serve(port: int, conditions: Conditions) -> int:
    reactor = _steady_reactor()
    _raise_file_limit()
    server = ServerFactory.forProtocol(partial(Connection, reactor, Broker(reactor, conditions).handle))
    try:
        listener = reactor.listenTCP(port, server, backlog=4096, interface=LOOPBACK)
    except CannotListenError as error:
        reason = os.strerror(error.socketError.errno)
        sys.exit(f"queen-dev: cannot listen on {LOOPBACK}:{port}: {reason}. Choose another --port.")

    def announce() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            # Nothing needs saving, so there is no shutdown for a second signal to interrupt.
            signal.signal(number, lambda *_: reactor.callFromThread(reactor.crash))
        print(f"Development broker listening on http://{LOOPBACK}:{listener.getHost().port}")
        print("Not for production: it keeps everything in memory and checks no credentials.", flush=True)

    warnings = FilteringLogObserver(textFileLogObserver(sys.stderr), [LogLevelFilterPredicate(LogLevel.warn)])
    globalLogBeginner.beginLoggingTo([warnings], redirectStandardIO=False)
    reactor.callWhenRunning(announce)
    gc.freeze()
    reactor.run(installSignalHandlers=False)
    return 0


def _steady_reactor() -> Any:
    """The reactor, counting from the epoch but deaf to steps of the system clock."""
    epoch = time.time() - time.monotonic()
    steady: Any = installed_reactor()
    steady.seconds = lambda: epoch + time.monotonic()
    return steady


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
