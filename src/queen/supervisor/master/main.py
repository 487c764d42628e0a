"""queen-supervisor: the service of `twistd -n queen`, without twistd's search for plugins."""

import sys

from queen.supervisor.master.options import parse_options
from queen.supervisor.master.startup import prepare


def main() -> None:
    service = prepare(parse_options(sys.argv[1:], "queen-supervisor"))

    from twisted.internet import reactor as installed
    from twisted.logger import globalLogBeginner

    from queen.supervisor.master.logs import observer
    from queen.supervisor.reactor import Reactor

    reactor: Reactor = installed
    globalLogBeginner.beginLoggingTo([observer()])
    service.startService()
    reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
    reactor.run()
    service.exit()
