"""What `twistd -n queen` loads."""

import atexit
from collections.abc import Sequence

from twisted.application.service import IService
from twisted.python import usage

from queen.supervisor.master.options import parse_options
from queen.supervisor.master.startup import prepare


class Options(usage.Options):
    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        self.parsed = parse_options(options or [], "twistd -n queen")
        twistd = self.parent
        assert twistd is not None
        if not twistd["nodaemon"]:
            raise usage.UsageError(
                "queen runs in the foreground, under an outer monitor: use twistd -n queen"
            )
        # The state directory's lock is the singleton. A pid file would only refuse a restarted PID 1.
        if twistd["pidfile"] == "twistd.pid":
            twistd["pidfile"] = ""
        if twistd["logger"] is None and twistd["logfile"] in (None, "-") and not twistd["syslog"]:
            twistd["logger"] = "queen.supervisor.master.logs.observer"


def makeService(options: Options) -> IService:
    service = prepare(options.parsed)
    # twistd has no way to choose the exit status.
    atexit.register(service.exit)
    return service
