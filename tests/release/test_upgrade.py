"""Upgrades that are killed, that race, or that meet a version still in use."""

import fcntl
import itertools
import os
import shutil
import signal
import subprocess
import sys

from tests.release.case import InstallerCase
from tests.support.programs import BIN, environment
from tests.support.waiting import wait_until


class Upgrade(InstallerCase):
    def start(self, *command, **pipes):
        process = subprocess.Popen(command, env=environment(), text=True, stdout=subprocess.PIPE, **pipes)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_installer(self, release):
        return self.start(
            BIN / "queen-install", "--path", self.path, *release.arguments, stderr=subprocess.PIPE
        )

    def test_the_current_and_the_previous_version_are_kept(self):
        published = [self.install(label) for label in ("one", "two", "three")]
        self.assertEqual((self.launched(), self.versions()), ("three", set(published[1:])))

    def test_a_version_in_use_is_kept_until_it_is_not(self):
        first = self.install("one")
        bundle = os.open(first / "libexec", os.O_RDONLY)
        fcntl.flock(bundle, fcntl.LOCK_SH)
        self.install("two")
        self.install("three")
        self.assertIn(first, self.versions())
        os.close(bundle)
        self.install("four")
        self.assertNotIn(first, self.versions())

    def test_only_our_own_directories_are_pruned(self):
        notes = self.install().with_name("notes")
        notes.mkdir()
        self.install()
        self.assertIn(notes, self.versions())

    def test_installing_again_repairs(self):
        shutil.rmtree(self.install("damaged"))
        self.install("repaired")
        self.assertEqual(self.launched(), "repaired")

    def test_a_kill_before_any_step_leaves_a_working_installation(self):
        self.install("to-be-pruned")
        self.install("previous")
        saved = shutil.copytree(self.path, self.folder() / "saved", symlinks=True)
        release = self.release()
        command = [sys.executable, "-m", "tests.release.killed_installer", "--path", self.path]
        killer = self.start(*command, *release.arguments, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.assertEqual(killer.stdout.readline(), "0\n")

        after_kills = []
        for step in itertools.count():
            shutil.rmtree(self.path)
            shutil.copytree(saved, self.path, symlinks=True)
            print(step, file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) != -signal.SIGKILL:
                break
            after_kills.append(self.launched())
            # The next installer succeeds, and clears the litter.
            self.assertEqual(self.installer("--path", self.path, *release.arguments).returncode, 0)
            self.assertEqual(len(self.versions()), 2)
        self.assertEqual(status, 0)
        self.assertEqual([label for label, _ in itertools.groupby(after_kills)], ["previous", "new"])

    def test_a_second_installer_waits_for_the_first(self):
        self.install("previous")
        gate = self.folder() / "gate"
        self.addCleanup(gate.touch)
        slow = self.release("first", on_version=f"until [ -e {gate} ]; do sleep 0.02; done")
        first = self.start_installer(slow)
        wait_until(slow.ran.exists, "the first installer to be half way")
        second = self.start_installer(self.release("second"))
        self.assertIn("waiting for another installer", second.stderr.readline())
        self.assertEqual(self.launched(), "previous")
        gate.touch()
        self.assertEqual((first.wait(30), second.wait(30), self.launched()), (0, 0, "second"))
