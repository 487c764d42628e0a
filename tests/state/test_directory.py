"""The trust rules."""

import os
import pwd
import stat
import subprocess

from queen.supervisor.state.directory import StateDirectory, StateError
from tests.state.case import StateCase
from tests.support.programs import require_root


class TrustTests(StateCase):
    def opened(self, path):
        directory = StateDirectory(str(path), create=True)
        os.close(directory.fd)
        return directory.path

    def refusal(self, path):
        return str(self.assertRaises(StateError, self.opened, path))

    def assertMended(self, path, words):
        """The refusal says `words`, and the command that it prints is the cure."""
        refusal = self.refusal(path)
        self.assertIn(words, refusal)
        subprocess.run(refusal.rpartition("run: ")[2].removeprefix("sudo "), shell=True, check=True)
        self.opened(path)

    def test_a_new_leaf_is_private_whatever_the_umask_or_a_setgid_parent_say(self):
        self.path.chmod(0o2700)
        before = os.umask(0o277)
        self.addCleanup(os.umask, before)
        self.assertEqual(stat.S_IMODE(os.stat(self.opened(self.path / "new")).st_mode), 0o700)

    def test_the_path_is_absolute_and_plain(self):
        for path in ("state", "/", f"{self.path}/../state"):
            self.assertIn("must be absolute", self.refusal(path))

    def test_an_ancestor_that_others_can_write_must_be_sticky(self):
        storage = self.path / "my storage"
        storage.mkdir()
        storage.chmod(0o1777)
        self.opened(storage / "state")
        storage.chmod(0o775)
        self.assertMended(storage / "state", f"others can write to {storage} (mode 0775)")

    def test_only_the_leaf_is_created(self):
        self.assertMended(self.path / "a" / "b" / "state", f"{self.path}/a does not exist")

    def test_a_leaf_is_never_repaired(self):
        for mode in (0o750, 0o2700):
            self.path.chmod(mode)
            self.assertMended(self.path, f"its mode is {mode:04o}")

    def test_what_belongs_to_another_user_is_refused_with_no_advice_to_take_it(self):
        require_root("giving a directory away")
        for owner, name in ((12345, "'#12345'"), (pwd.getpwnam("nobody").pw_uid, "nobody")):
            os.chown(self.path, owner, -1)
            for refusal in map(self.refusal, (self.path, self.path / "inner")):
                self.assertIn(f"sudo -u {name}", refusal)
                self.assertNotIn("chown", refusal)

    def test_an_ancestor_may_be_a_link_to_a_trusted_place_and_the_leaf_may_not(self):
        link, loop = self.path.parent / "link", self.path.parent / "loop"
        link.symlink_to("state")
        loop.symlink_to("loop")
        self.assertEqual(self.opened(link / "inner"), str(self.path / "inner"))
        self.assertIn("real directory", self.refusal(link))
        self.assertIn("loop", self.refusal(loop / "inner"))
        self.path.chmod(0o777)
        self.assertIn(f"others can write to {self.path}", self.refusal(link / "inner"))

    def test_a_file_must_be_regular_private_and_of_a_size_that_is_allowed(self):
        os.mkfifo(self.path / "fifo", 0o600)
        (self.path / "link").symlink_to(self.write("good", b"123"))
        self.write("open", b"1", 0o644)
        self.write("empty", b"")
        self.write("large", b"1234")
        for name in ("fifo", "link", "open", "empty", "large"):
            self.assertRaises((StateError, OSError), self.directory.read, name, 3)
        self.assertEqual(self.directory.read("good", 3), b"123")
