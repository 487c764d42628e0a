"""DIR/bin/queen-supervisor, in front of a master that becomes the command in its arguments."""

import os
import shutil
import signal
import subprocess

from tests.release.case import InstallerCase, run


class Starting(InstallerCase):
    def setUp(self):
        super().setUp()
        self.version = self.install()

    def test_arguments_arrive_unchanged(self):
        result = run(self.launcher, "printf", "[%s]", "--php", "a b", "", "*", "$HOME")
        self.assertEqual(result.stdout, "[--php][a b][][*][$HOME]")

    def test_the_master_takes_over_the_process_and_its_signals(self):
        command = [self.launcher, "sh", "-c", "echo $$; exec sleep 60"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            pid = int(process.stdout.readline())
            process.terminate()
        self.assertEqual((pid, process.returncode), (process.pid, -signal.SIGTERM))

    def test_an_early_reload_does_not_kill_the_master(self):
        self.assertEqual(run(self.launcher, "sh", "-c", "kill -HUP $$; echo alive").stdout, "alive\n")

    def test_environment_and_directory_are_the_callers(self):
        here = self.folder()
        variables = {"PATH": os.defpath, "file": "mine", "name": "mine", "CDPATH": "/usr", "PWD": str(here)}
        launched, direct = (
            sorted(line for line in run(master, "env", env=variables, cwd=here).stdout.split("\n"))
            for master in (self.launcher, self.version / "libexec" / "queen-supervisor")
        )
        self.assertEqual(launched, direct)
        self.assertIn(f"PWD={here}", launched)

    def test_by_a_relative_path_or_a_symlink_or_after_a_move(self):
        moved = self.path.rename(self.path.with_name("with space *"))
        links = self.folder()
        (links / "first").symlink_to(moved / "bin" / "queen-supervisor")
        (links / "second").symlink_to("first")
        for command in (["bin/queen-supervisor"], ["sh", "bin/queen-supervisor"], [links / "second"]):
            self.assertEqual(run(*command, cwd=moved).stdout, "new\n")


class Refusing(InstallerCase):
    def setUp(self):
        super().setUp()
        self.version = self.install()
        self.library = self.version / "libexec" / "_internal" / "library.so"

    def test_a_change_to_any_file(self):
        files = [path for path in self.version.rglob("*") if path.is_file() and not path.is_symlink()]
        self.assertEqual(len(files), 7)
        for path in files:
            content = path.read_bytes()
            path.write_bytes(content + b"#")
            self.assertFailed(run(self.launcher), str(path.relative_to(self.version)))
            path.write_bytes(content)
        self.assertEqual(self.launched(), "new")

    def test_a_missing_file(self):
        for path in (self.library, self.version / "receipt.sha256", self.version / "receipt"):
            path.unlink()
            self.assertFailed(run(self.launcher), f"{path} is missing")

    def test_an_added_file(self):
        for name in ("libc.so.6", ".hidden", "library", "*"):
            added = self.library.with_name(name)
            added.touch()
            self.assertFailed(run(self.launcher), f"{added} is not in the receipt")
            added.unlink()

    def test_a_symlink_or_a_pipe_in_the_place_of_a_file(self):
        self.library.symlink_to(shutil.move(self.library, self.folder()))
        self.assertFailed(run(self.launcher), f"{self.library} is a symlink")
        self.library.unlink()
        os.mkfifo(self.library)
        self.assertFailed(run(self.launcher), f"{self.library} is not a plain file")

    def test_a_link_that_leads_elsewhere(self):
        link = self.version / "bin" / "queen-ctl"
        link.unlink()
        link.symlink_to(self.library)
        self.assertFailed(run(self.launcher), f"{link} is not a link to libexec/queen-ctl")

    def test_a_master_that_is_not_executable(self):
        (self.version / "libexec" / "queen-supervisor").chmod(0o644)
        self.assertFailed(run(self.launcher), "libexec/queen-supervisor is not executable")

    def test_a_receipt_of_another_format(self):
        receipt = self.version / "receipt"
        receipt.write_text(receipt.read_text().replace("receipt 1", "receipt 2"))
        self.assertFailed(run(self.launcher), "not a receipt of format 1")
