"""The bundle's queen-supervisor."""

import sys

from queen.supervisor.release.bundled import enter_bundle

if __name__ == "__main__":
    enter_bundle()

    from queen.supervisor.master.main import main

    sys.exit(main())
