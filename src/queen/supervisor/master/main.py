"""queen-supervisor: the service of `twistd -n queen`, without twistd's search for plugins."""

import sys

from queen.supervisor.master.options import parse_options
from queen.supervisor.master.startup import prepare


def main() -> None:
    prepare(parse_options(sys.argv[1:], "queen-supervisor")).run()
