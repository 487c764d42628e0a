"""The Deployment's container, made of namespaces: its user, volumes, read-only root and PID 1.

The host's system and Python stand in for the image. The network is the host's, with no seccomp filter.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from twisted.trial.unittest import SkipTest

from tests.deploy.manifests import FOLDER, instructions, pod_spec
from tests.support.programs import BIN, ROOT, require

IMAGE = ("/usr", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix, ROOT / "src")
DEVICES = ("/dev/null", "/dev/urandom")
NAMESPACES = ("--mount", "--propagation=private", "--pid", "--fork", "--kill-child")


class Pod:
    """Lays out the volumes in `folder`, as the kubelet would. `files` is their content, by volume."""

    def __init__(self, folder, files, spec=None):
        self._unshare = require("unshare", "install util-linux")
        if (
            os.geteuid()
            or subprocess.run([self._unshare, *NAMESPACES, "true"], capture_output=True).returncode
        ):
            raise SkipTest("this needs root, with the right to make mount and PID namespaces")
        self._folder, self._spec = folder, spec or pod_spec()
        [self.container] = self._spec["containers"]
        (folder / "root").mkdir()
        for volume in self._spec["volumes"]:
            self._lay_out(volume, files.get(volume["name"], {}))

    def volume(self, name):
        return self._folder / "volumes" / name

    def command(self, words):
        """Runs `words` as PID 1 of a new container on these volumes."""
        root = self._folder / "root"
        steps = [["mount", "-t", "tmpfs", "-o", "mode=755", "image", root]]

        def bind(source, target, mode):
            inside = f"{root}{target}"
            steps.append(
                ["mkdir", "-p", inside] if os.path.isdir(source) else ["install", "-D", os.devnull, inside]
            )
            steps.append(["mount", "--bind", "-o", mode, source, inside])

        # Volumes first, or the one at /tmp would hide a checkout there.
        for mount in self.container["volumeMounts"]:
            bind(self.volume(mount["name"]), mount["mountPath"], "ro" if mount.get("readOnly") else "rw")
        for path in filter(os.path.exists, IMAGE):
            bind(path, path, "ro")
        for path in DEVICES:
            bind(path, path, "rw")
        bind(FOLDER / "jobs.py", "/app/jobs.py", "ro")
        steps += [["mkdir", root / "proc"], ["mount", "-t", "proc", "proc", root / "proc"]]
        if self.container["securityContext"]["readOnlyRootFilesystem"]:
            steps.append(["mount", "-o", "remount,bind,ro", root])
        steps.append(["exec", "chroot", root, *self._as_the_user(), *words])
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        return [self._unshare, *NAMESPACES, "sh", "-ec", f"umask 022\n{script}"]

    def exec(self, pid, *words):
        """As `kubectl exec`, in the container whose first process is `pid`."""
        command = ["nsenter", f"--target={pid}", "--mount", "--pid", "--root", "--wd", *self._as_the_user()]
        return subprocess.run([*command, *words], capture_output=True, text=True, timeout=60)

    def _as_the_user(self):
        user = self._spec["securityContext"]
        [image] = instructions("ENV")
        variables = image.replace("/opt/queen/bin", str(BIN)).replace("$PATH", "/usr/bin:/bin").split()
        variables += [f"{each['name']}={each['value']}" for each in self.container["env"]]
        return [
            shutil.which("setpriv", path="/usr/bin:/bin"),
            f"--reuid={user['runAsUser']}",
            f"--regid={user['runAsGroup']}",
            f"--groups={user['fsGroup']}",
            *("--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"),
            *("env", "HOME=/", *variables),
        ]

    def _lay_out(self, volume, files):
        path, group = self.volume(volume["name"]), self._spec["securityContext"]["fsGroup"]
        path.mkdir(parents=True)
        os.chown(path, 0, group)
        # tmpfs is sticky, and fsGroup adds setgid. Secrets are in memory too.
        in_memory = "secret" in volume or volume.get("emptyDir", {}).get("medium") == "Memory"
        path.chmod(0o3777 if in_memory else 0o2777)
        if files:
            (path / "..version").mkdir(0o755)
            (path / "..data").symlink_to("..version")
        for name, content in files.items():
            (path / "..version" / name).write_text(content)
            (path / "..version" / name).chmod(volume.get("secret", {}).get("defaultMode", 0o644))
            (path / name).symlink_to(Path("..data", name))
