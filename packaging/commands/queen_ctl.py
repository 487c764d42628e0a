"""The bundle's queen-ctl."""

import sys

from queen.supervisor.release.bundled import enter_bundle

if __name__ == "__main__":
    enter_bundle()

    from queen.supervisor.cli.main import main

    sys.exit(main())
