"""queen-ctl simulate."""

import gc
import json
from pathlib import Path

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.output import Failure, say
from queen.supervisor.cli.target import configuration
from queen.supervisor.simulation.summary import figures, render
from queen.supervisor.simulation.trace import TraceError, read_trace
from queen.supervisor.simulation.world import World


def run(arguments: Arguments) -> int:
    config = configuration(arguments)
    # The trace lives to the end, and the collector would walk it again and again.
    gc.disable()
    try:
        jobs = read_trace(
            Path(arguments.trace), [queue for pool in config.pools.values() for queue in pool.queues]
        )
        gc.freeze()
        gc.enable()
        outcome = World(config, arguments.boot, arguments.partitions).run(jobs)
    except TraceError as error:
        raise Failure(error) from None
    say(json.dumps(figures(outcome)) if arguments.json else render(outcome))
    return 0
