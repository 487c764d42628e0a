"""`python -m queen.supervisor.worker`, the same as `queen-worker`."""

import sys

from queen.supervisor.worker.main import main

if __name__ == "__main__":
    sys.exit(main())
