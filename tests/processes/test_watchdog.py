"""The watchdog's script alone, where a master cannot easily take it."""

import os
import resource
import signal
import subprocess

from twisted.internet.task import Clock

from queen.supervisor.processes.children import Children
from queen.supervisor.processes.watchdog import SCRIPT, Watchdog
from tests.support.case import Case
from tests.support.forking import NO_SUCH_PID
from tests.support.programs import require_root
from tests.support.waiting import wait_until

# Process limits count by user, and do not bind root.
UNUSED_ID = 61000 + os.getpid() % 4000


class WatchdogTests(Case):
    def start(self, script, **options):
        process = subprocess.Popen(["/bin/sh", "-c", script], cwd="/", start_new_session=True, **options)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def worker(self, stubborn=False, **options):
        script = ("trap '' TERM; " if stubborn else "") + "echo; exec sleep 3600"
        process = self.start(script, stdout=subprocess.PIPE, **options)
        process.stdout.readline()
        return process

    def abandon(self, lines, **options):
        """Start a watchdog, and end its input after `lines`."""
        read, write = os.pipe()
        watchdog = self.start(SCRIPT, stdin=read, **options)
        os.close(read)
        with open(write, "w") as pipe:
            pipe.write("".join(f"{line}\n" for line in lines))
        return watchdog

    def test_at_the_process_limit_workers_are_still_stopped_and_then_killed(self):
        require_root("acting as another user")
        user = {"user": UNUSED_ID, "group": UNUSED_ID}
        polite, stubborn = self.worker(**user), self.worker(stubborn=True, **user)
        watchdog = self.abandon(
            ["grace 1", f"worker {polite.pid}", f"worker {stubborn.pid}", "starting unheard-of"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (3, 3)),
            **user,
        )
        self.assertEqual(
            [each.wait(30) for each in (polite, stubborn, watchdog)], [-signal.SIGTERM, -signal.SIGKILL, 0]
        )

    def test_a_new_shell_learns_of_more_groups_than_a_pipe_would_hold(self):
        first, last, clock = self.worker(), self.worker(stubborn=True), Clock()
        watchdog = Watchdog(clock, Children(clock), grace=1)
        for pid in (first.pid, *range(NO_SUCH_PID, NO_SUCH_PID + 4094), last.pid):
            watchdog.add(pid)
        watchdog.startService()
        self.addCleanup(watchdog._shell.popen.wait)
        watchdog.stopService()
        self.assertEqual([first.wait(30), last.wait(30)], [-signal.SIGTERM, -signal.SIGKILL])

    def test_a_forgotten_group_is_left_alone_however_many_came_and_went(self):
        kept, forgotten, reused = self.worker(), self.worker(), self.worker()
        churn = [f"worker {reused.pid}", f"forget {reused.pid}"] * 5000
        lines = ["grace 60", f"worker {kept.pid}", f"worker {forgotten.pid}", *churn]
        watchdog = self.abandon([*lines, f"worker {reused.pid}", f"forget {forgotten.pid}"])
        self.assertEqual([kept.wait(30), reused.wait(30)], [-signal.SIGTERM] * 2)
        wait_until(lambda: watchdog.poll() == 0, "the watchdog to leave")
        self.assertIsNone(forgotten.poll())
