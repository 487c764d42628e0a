"""Archives that match their manifest, and still must not be unpacked."""

import gzip
import tarfile

from queen.supervisor.release import unpack
from tests.release.case import InstallerCase, member


class Members(InstallerCase):
    def test_paths_that_escape(self):
        outside = self.path.parent / "escaped"
        for name in (str(outside), "../../../../escaped", "top/../../../../escaped"):
            self.assertRefusedUnrun(self.release(extra=[member(name)]), "plain relative path")
        self.assertFalse(outside.exists())

    def test_names_that_could_mislead_the_launcher(self):
        for name in ("top/a b", "top/a\nb", "top/*", "top/" + "a/" * 1500 + "b"):
            self.assertRefusedUnrun(self.release(extra=[member(name)]), "plain relative path")

    def test_links_and_devices(self):
        outside = self.folder()
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE):
            extra = [member("top/link", type=kind, linkname=str(outside)), member("top/link/escaped")]
            self.assertRefusedUnrun(self.release(extra=extra), "'top/link' is not a plain file")
        self.assertEqual(list(outside.iterdir()), [])

    def test_a_second_top_directory(self):
        self.assertRefusedUnrun(self.release(extra=[member("other/file")]), "outside its directory")

    def test_a_member_in_the_place_of_another(self):
        for name in ("top/queen-ctl", "top/queen-ctl/file", "top/_internal"):
            self.assertRefusedUnrun(self.release(extra=[member(name)]), "clashes")

    def test_no_archive_at_all(self):
        release = self.release()
        for content in (b"text", gzip.compress(b"text" * 500), release.archive.read_bytes()[:150]):
            release.vouch_for(content)
            self.assertRefusedUnrun(release, "not a valid .tar.gz")


class Caps(InstallerCase):
    def test_a_file_too_large_is_refused_by_its_header(self):
        release = self.release()
        header, _ = member("top/huge", size=(512 << 20) + 1)
        release.vouch_for(gzip.compress(header.tobuf()))
        self.assertRefusedUnrun(release, "more than 512 MiB")

    def test_files_add_up(self):
        self.patch(unpack, "MAX_UNPACKED_BYTES", 1 << 20)
        extra = [member(f"top/{number}", bytes(400_000)) for number in range(3)]
        self.assertRefusedUnrun(self.release(extra=extra), "more than 1 MiB")

    def test_headers_count(self):
        self.patch(unpack, "MAX_UNPACKED_BYTES", 1 << 20)
        extra = [member("top/empty", pax_headers={"comment": "x" * (2 << 20)})]
        self.assertRefusedUnrun(self.release(extra=extra), "more than 1 MiB")

    def test_too_many_members(self):
        self.patch(unpack, "MAX_MEMBERS", 5)
        self.assertRefusedUnrun(self.release(extra=[member("top/sixth")]), "more than 5 members")
