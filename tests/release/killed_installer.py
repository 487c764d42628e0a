"""For each number on stdin, runs queen-install, kills it before that step, and prints its exit status."""

import os
import signal
import sys

from queen.supervisor.release.main import main


def die_before(step):
    def count(event, arguments):
        nonlocal step
        if event == "open" or event.startswith(("os.", "fcntl.", "subprocess.")):
            step -= 1
            if step == -1:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


if __name__ == "__main__":
    # Once to the end first, so that imports are not among the steps.
    sys.stdout = sys.stderr
    print(main(), file=sys.__stdout__, flush=True)
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            die_before(int(line))
            os._exit(main())
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=sys.__stdout__, flush=True)
