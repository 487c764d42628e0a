"""Everything that can refuse a start, done before any worker exists."""

import os
import signal
import sys
import time
from typing import TYPE_CHECKING

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.links import targets_on_the_way_to, through_current
from queen.supervisor.config.load import load, source_files
from queen.supervisor.config.source import choose_source
from queen.supervisor.master.options import HANDOVER_FD, STOP_SIGNALS, Options
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.locks import Ownership

if TYPE_CHECKING:
    from queen.supervisor.master.lifecycle import Master


def prepare(options: Options) -> "Master":
    """The service, ready to start; or a message and exit status 1."""
    try:
        if fd := os.environ.pop(HANDOVER_FD, None):
            return _take_over(options, int(fd))
        _take_signals_until_the_reactor_runs()
        if options.check_upgrade:
            from queen.supervisor.master.upgrade_check import check

            check(options)
        return _begin(options)
    except (ConfigError, StateError) as error:
        raise SystemExit(f"queen-supervisor: {error}") from None


def _begin(options: Options) -> "Master":
    source = through_current(choose_source(options.config, options.php, options.artisan, os.environ))
    targets = targets_on_the_way_to(*source_files(source, os.environ))
    loaded = load(source, os.environ)
    ownership = Ownership(StateDirectory(loaded.config.state_directory, create=True), time.time())

    # Twisted takes a third of a second to import, which a refusal need not wait for.
    from queen.supervisor.reactor import installed_reactor

    # First, since any other import might install the default.
    reactor = installed_reactor()
    from queen.supervisor.master.beginning import afresh
    from queen.supervisor.master.wiring import assemble

    return assemble(reactor, options, afresh(reactor, source, loaded, targets, ownership))


def _take_over(options: Options, fd: int) -> "Master":
    """The old master has blocked the signals, and they stay so until there are workers to drain."""
    from queen.supervisor.reactor import installed_reactor

    reactor = installed_reactor()
    from queen.supervisor.master.beginning import handed_over
    from queen.supervisor.master.wiring import assemble

    return assemble(reactor, options, handed_over(reactor, fd))


def _take_signals_until_the_reactor_runs() -> None:
    """There is nothing to drain yet.

    Children inherit blocked and ignored signals but not handlers, so this also gives workers a clean start.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
