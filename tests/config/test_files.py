"""Which files are trusted."""

import os

from queen.supervisor.config.files import read_private, read_token, read_trusted
from tests.config.case import SECRET, ConfigCase


class Trust(ConfigCase):
    def test_a_json_file_is_private(self):
        self.assertEqual(read_private(self.write("a", "x", 0o400)), b"x")
        for mode in (0o640, 0o700):
            self.assertFault(f"chmod 600 '{self.home}/b c'", read_private, self.write("b c", "x", mode))

    def test_only_json_may_not_be_a_symlink(self):
        link = self.home / "link"
        link.symlink_to(self.write("a", "x"))
        self.assertFault("symlink", read_private, str(link))
        self.assertEqual(read_trusted(str(link)), b"x")

    def test_others_may_read_but_not_everyone_write(self):
        self.assertEqual(read_token(self.write("a", "x", 0o664)), "x")
        self.assertFault("chmod o-w", read_token, self.write("a", SECRET, 0o666))

    def test_owners(self):
        path = self.write("a", "x")
        real = os.stat(path)

        def owned_by(uid):
            self.patch(os, "fstat", lambda _: os.stat_result((*real[:4], uid, *real[5:])))

        self.patch(os, "geteuid", lambda: 1000)
        owned_by(0)
        self.assertEqual(read_trusted(path), b"x")
        self.assertFault("sudo -u root", read_private, path)
        owned_by(1001)
        self.assertFault("with sudo -u", read_trusted, path)

    def test_only_regular_files(self):
        os.mkfifo(self.home / "pipe", 0o600)
        for read in (read_private, read_trusted):
            self.assertFault("not a regular file", read, str(self.home / "pipe"))
            self.assertFault("not a regular file", read, str(self.home))
            self.assertFault("No such file", read, str(self.home / "gone"))

    def test_a_token_file_holds_one_token(self):
        self.assertEqual(read_token(self.write("a", b"\xef\xbb\xbfabc\r\n")), "abc")
        self.assertFault("empty", read_token, self.write("a", "\n"))
        for content in (f"{SECRET}\nmore".encode(), f"Bearer {SECRET}".encode(), b"\xff"):
            self.assertFault("the token alone", read_token, self.write("a", content))
