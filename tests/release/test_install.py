"""What queen-install publishes, and the manifests, archives and directories that it refuses."""

import hashlib
import os
import stat
from unittest import mock

from queen.supervisor import __version__
from queen.supervisor.release import install
from queen.supervisor.release.target import host_target, target_name
from tests.release.case import InstallerCase, member, run


class Publishing(InstallerCase):
    def test_both_commands_run(self):
        self.install()
        self.assertEqual((self.launched(), run(self.path / "bin" / "queen-ctl").stdout), ("new", "ctl\n"))

    def test_the_path_defaults_to_the_variable(self):
        self.installer(*self.release().arguments, QUEEN_SUPERVISOR_INSTALL_PATH=str(self.path))
        self.assertEqual(self.launched(), "new")

    def test_a_pin_is_accepted_in_either_case(self):
        release = self.release()
        result = self.installer(
            "--path", self.path, *release.arguments, "--manifest-sha256", release.pin().upper()
        )
        self.assertIn(f"{release.pin()} (pinned)", result.stdout)

    def test_it_takes_the_hosts_target(self):
        release = self.release()
        other = {**release.entry, "sha256": "0" * 64}
        release.rewrite_manifest(targets={"a-first": other, host_target(): release.entry, "z-last": other})
        self.assertEqual(self.installer("--path", self.path, *release.arguments).returncode, 0)

    def test_targets_are_named_alike_on_every_system(self):
        for host, name in [
            (("Linux", "x86_64", "glibc"), "linux-x86_64"),
            (("Linux", "aarch64", "glibc"), "linux-arm64"),
            (("Linux", "x86_64", ""), "linux-x86_64-musl"),
            (("Darwin", "arm64", ""), "macos-arm64"),
        ]:
            self.assertEqual(target_name(*host), name)

    def test_the_receipt_is_format_1(self):
        release = self.release()
        self.installer("--path", self.path, *release.arguments)
        version = (self.path / "bin").resolve().parent
        files = ["bin/queen-supervisor", "libexec/_internal/library.so"]
        files += ["libexec/queen-ctl", "libexec/queen-install", "libexec/queen-supervisor"]
        self.assertEqual(
            (version / "receipt").read_text().splitlines(),
            [
                "queen-supervisor-receipt 1",
                f"version {__version__}",
                f"target {host_target()}",
                f"manifest-sha256 {release.pin()}",
                f"archive-sha256 {release.entry['sha256']}",
                *(f"file {hashlib.sha256((version / f).read_bytes()).hexdigest()} {f}" for f in files),
            ],
        )

    def test_modes_depend_on_neither_the_umask_nor_the_archive(self):
        self.addCleanup(os.umask, os.umask(0o077))
        version = self.install(extra=[member("top/setuid", mode=0o6777), member("top/open", mode=0o666)])
        paths = [self.path, version.parent, version, *version.rglob("*")]
        self.assertEqual({stat.S_IMODE(path.stat().st_mode) for path in paths}, {0o755, 0o644})

    def test_wrong_usage_exits_2(self):
        files, path, url = self.release().arguments, ["--path", self.path], "https://127.0.0.1:1"
        for arguments in (
            files,
            path,
            [*path, *files[:2]],
            [*path, *files, "--base-url", url],
            [*path, *files, "--manifest-sha256", "abc"],
            [*path, *files, "--manifest-sha256", ""],
        ):
            self.assertEqual(self.installer(*arguments).returncode, 2, arguments)
        self.assertFalse(self.path.exists())


class TamperedManifest(InstallerCase):
    def test_another_manifest_than_the_pinned_one(self):
        pin = self.release("genuine").pin()
        self.assertRefusedUnrun(self.release("forged"), "--manifest-sha256", "--manifest-sha256", pin)

    def test_another_version_format_or_target(self):
        release = self.release()
        for changes, cause in [
            ({"version": __version__ + ".1"}, f"this installer is {__version__}"),
            ({"format": 2}, "format is 2"),
            ({"format": True}, "format is True"),
            ({"targets": []}, "no targets"),
            ({"targets": {"other\n": release.entry}}, f"no archive for {host_target()}"),
            ({"targets": {host_target(): None}}, "name for"),
        ]:
            release.rewrite_manifest(**changes)
            self.assertRefusedUnrun(release, cause)

    def test_a_malformed_entry(self):
        release = self.release()
        wrong = {"name": ["../a", "a?b", "", 1], "size": [0, "1", True, 1 << 40], "sha256": ["abc", None]}
        for key, values in wrong.items():
            for value in values:
                release.rewrite_manifest(targets={host_target(): {**release.entry, key: value}})
                self.assertRefusedUnrun(release, f"manifest's {key} for")

    def test_no_manifest_at_all(self):
        release = self.release()
        for content, cause in [
            (b"<html>", "not JSON"),
            (b"\xff", "not JSON"),
            (b"[" * 500_000, "not JSON"),
            (b"[]", "not a JSON object"),
            (b" " * (2 << 20), "larger than 1 MiB"),
        ]:
            release.manifest.write_bytes(content)
            self.assertRefusedUnrun(release, cause)
        release.manifest.unlink()
        self.assertRefusedUnrun(release, f"{release.manifest}: No such file")


class TamperedArchive(InstallerCase):
    def test_a_changed_byte_that_leaves_it_valid(self):
        release = self.release()
        content = bytearray(release.archive.read_bytes())
        content[4] ^= 1  # gzip's timestamp
        release.archive.write_bytes(content)
        self.assertRefusedUnrun(release, "archive's SHA-256")

    def test_another_size(self):
        release = self.release()
        content = release.archive.read_bytes()
        for changed in (content[:-1], content + b"\0"):
            release.archive.write_bytes(changed)
            self.assertRefusedUnrun(release, "archive's size")

    def test_a_missing_command(self):
        for name in ("queen-supervisor", "queen-ctl", "queen-install"):
            self.assertRefusedUnrun(self.release(without=f"top/{name}"), f"has no {name}")

    def test_an_executable_of_another_version(self):
        self.assertRefused(self.release(reports=__version__ + "1").arguments, f"not version {__version__}")

    def test_an_executable_that_fails(self):
        release = self.release(on_version="echo GLIBC_9 not found >&2; exit 3")
        self.assertRefused(release.arguments, "status 3: GLIBC_9 not found")

    def test_an_executable_that_hangs(self):
        self.install("previous")
        with mock.patch.object(install, "VERSION_SECONDS", 0.1):
            self.assertRefused(self.release(on_version="exec sleep 60").arguments, "did not report")


class UnsafeDirectory(InstallerCase):
    def attempt(self, path):
        return self.installer("--path", path, *self.release().arguments)

    def test_a_symlink_as_parent_or_as_the_directory(self):
        real = self.folder()
        self.path.symlink_to(real)
        for path in (self.path / "queen", self.path, f"{self.path}/"):
            self.assertFailed(self.attempt(path), f"{self.path} is a symlink")
        self.assertEqual(list(real.iterdir()), [])

    def test_a_missing_parent_or_a_file(self):
        self.assertFailed(self.attempt(self.path / "queen"), "create the parent")
        self.path.touch()
        self.assertFailed(self.attempt(self.path), "is not a directory")

    def test_writable_by_others(self):
        self.path.mkdir()
        for mode in (0o775, 0o757, 0o1777):
            self.path.chmod(mode)
            self.assertFailed(self.attempt(self.path), "group- or world-writable")
        self.assertEqual(list(self.path.iterdir()), [])

    def test_another_users(self):
        self.path.mkdir(0o755)
        with mock.patch.object(os, "geteuid", return_value=os.geteuid() + 1):
            self.assertFailed(self.attempt(self.path), "belongs to uid")

    def test_a_bin_directory_that_is_not_ours(self):
        self.path.mkdir(0o755)
        (self.path / "bin").mkdir()
        self.assertFailed(self.attempt(self.path), "not made by queen-install")

    def test_a_name_that_the_loader_would_split(self):
        self.assertFailed(self.attempt(self.path.with_name("a:b")), "dynamic loader")
