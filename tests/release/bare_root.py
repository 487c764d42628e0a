"""A root file system that holds only what it is given, entered through a mount namespace."""

import os
import re
import shlex
import shutil
from pathlib import Path

from twisted.trial.unittest import SkipTest

from tests.release.case import run
from tests.support.programs import require

HINT = "run on Linux with util-linux, as root or with user namespaces allowed"
# The rest of glibc, and zlib: all that the manual asks of a host.
BASE_LIBRARIES = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libz.so.1")


class BareRoot:
    def __init__(self, case):
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        self._unshare = [require("unshare", HINT), *user, "--mount"]
        self.path, self._shared = case.folder(), []
        (self.path / "tmp").mkdir()
        self.share("/dev", "/proc")
        self.add_programs("/bin/sh", *map(shutil.which, ("cat", "sha256sum", "sleep")))
        (libc,) = self.path.rglob("libc.so.6")
        for name in BASE_LIBRARIES:
            path = "/" / libc.relative_to(self.path).with_name(name)
            self.add_file(path, path)
        if (probe := run(*self.command("/bin/sh", "-c", ":"))).returncode != 0:
            raise SkipTest(f"cannot make a mount namespace ({probe.stderr.strip()}): {HINT}")

    def add_file(self, source, path):
        self._inside(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, self._inside(path))

    def add_programs(self, *programs):
        libraries = re.findall(r"(/\S+) \(0x", run(require("ldd", HINT), *programs).stdout)
        for path in {*programs, *libraries}:
            self.add_file(path, path)

    def share(self, *directories):
        """They appear at their own paths. The mounts exist only in the namespace, and end with it."""
        for directory in directories:
            self._inside(directory).mkdir(parents=True, exist_ok=True)
            self._shared.append(str(directory))

    def command(self, *command):
        """Each step is an exec, so the process that is started is the command's."""
        steps = [shlex.join(["mount", "--rbind", path, str(self._inside(path))]) for path in self._shared]
        unshare = shlex.join([self._unshare[0], "--root", str(self.path)])
        return [
            *self._unshare,
            "/bin/sh",
            "-c",
            " && ".join([*steps, f'exec {unshare} "$@"']),
            "sh",
            *command,
        ]

    def _inside(self, path):
        return self.path / Path(path).relative_to("/")
