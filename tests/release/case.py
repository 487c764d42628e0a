"""Tiny releases whose programs are shell scripts, and the installer run on them."""

import contextlib
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from unittest import mock

from queen.supervisor import __version__
from queen.supervisor.release.main import main
from queen.supervisor.release.target import host_target
from tests.support.case import Case

MASTER = """#!/bin/sh
if [ "$1" = --version ]; then
  echo >>{ran}
  {on_version}
  echo queen-supervisor {reports}
elif [ $# = 0 ]; then
  echo {label}
else
  exec "$@"
fi
"""


def member(name, content=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), 0o755
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, content


def run(*command, **options):
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, **options
    )


class FakeRelease:
    """Its master prints `label`, or becomes the command that its arguments name."""

    def __init__(self, folder, label="new", reports=__version__, on_version="", extra=(), without=None):
        self.folder, self.ran = folder, folder / "ran"
        self.manifest, self.archive = folder / "manifest.json", folder / "release.tar.gz"
        self.arguments = ["--manifest", self.manifest, "--archive", self.archive]
        master = MASTER.format(ran=self.ran, label=label, reports=reports, on_version=on_version)
        members = [
            member("top", type=tarfile.DIRTYPE),
            member("top/queen-supervisor", master.encode()),
            member("top/queen-ctl", b"#!/bin/sh\necho ctl\n"),
            member("top/queen-install", b"#!/bin/sh\n"),
            member("top/_internal/library.so", b"code", mode=0o644),
            *extra,
        ]
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for info, content in members:
                if info.name != without:
                    archive.addfile(info, io.BytesIO(content))
        self.vouch_for(packed.getvalue())

    def vouch_for(self, content):
        """Make `content` the archive, with a manifest that matches it."""
        self.archive.write_bytes(content)
        self.entry = {
            "name": self.archive.name,
            "size": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        self.rewrite_manifest()

    def rewrite_manifest(self, **changes):
        document = {"format": 1, "version": __version__, "targets": {host_target(): self.entry}}
        self.manifest.write_text(json.dumps({**document, **changes}))

    def pin(self):
        return hashlib.sha256(self.manifest.read_bytes()).hexdigest()


class InstallerCase(Case):
    def setUp(self):
        self.path = self.folder() / "queen"
        self.launcher = self.path / "bin" / "queen-supervisor"

    def release(self, label="new", **options):
        return FakeRelease(self.folder(), label, **options)

    def installer(self, *arguments, **variables):
        """queen-install, in this process because that is much quicker."""
        argv, stdout, stderr = ["queen-install", *map(str, arguments)], io.StringIO(), io.StringIO()
        with (
            mock.patch.object(sys, "argv", argv),
            mock.patch.dict(os.environ, {"QUEEN_SUPERVISOR_INSTALL_PATH": "", "no_proxy": "*", **variables}),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            try:
                status = main()
            except SystemExit as usage:
                status = usage.code
        return subprocess.CompletedProcess(argv, status, stdout.getvalue(), stderr.getvalue())

    def install(self, label="new", **options):
        """Returns the directory of the version that it published."""
        result = self.installer("--path", self.path, *self.release(label, **options).arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return (self.path / "bin").resolve().parent

    def launched(self):
        result = run(self.launcher)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.strip()

    def versions(self):
        return {path for path in (self.path / "versions").iterdir() if path.name != ".lock"}

    def assertFailed(self, result, cause):
        lines = [line for line in result.stderr.splitlines() if not line.startswith("downloading ")]
        self.assertEqual((result.returncode, result.stdout, len(lines)), (1, "", 1), result.stderr)
        self.assertIn(cause, lines[0])

    def assertRefused(self, arguments, cause, **variables):
        """In one line, with the previous installation working and nothing left beside it."""
        if not self.launcher.exists():
            self.install("previous")
        before = self.versions()
        result = self.installer("--path", self.path, *arguments, **variables)
        self.assertFailed(result, cause)
        self.assertEqual((self.launched(), self.versions()), ("previous", before))
        return result

    def assertRefusedUnrun(self, release, cause, *arguments):
        self.assertRefused([*release.arguments, *arguments], cause)
        self.assertFalse(release.ran.exists())
