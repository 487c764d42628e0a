"""Everything that can refuse a start, done before any worker exists."""

import os
import time
from typing import TYPE_CHECKING

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.load import load
from queen.supervisor.config.source import choose_source
from queen.supervisor.master import signals
from queen.supervisor.master.options import Options
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.locks import Ownership

if TYPE_CHECKING:
    from queen.supervisor.master.lifecycle import Master


def prepare(options: Options) -> "Master":
    """The service, ready to start; or a message and exit status 1."""
    signals.take_until_the_reactor_runs()
    try:
        source = choose_source(options.config, options.php, options.artisan, os.environ)
        loaded = load(source, os.environ)
        ownership = Ownership(StateDirectory(loaded.config.state_directory, create=True), time.time())

        # Twisted takes a third of a second to import, which a refusal need not wait for.
        from queen.supervisor.master.wiring import assemble

        return assemble(options, source, loaded, ownership)
    except (ConfigError, StateError) as error:
        raise SystemExit(f"queen-supervisor: {error}") from None
