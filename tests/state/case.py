import fcntl
import json
import os
import time

from queen.supervisor.state.directory import StateDirectory
from tests.support.case import Case
from tests.support.programs import EXAMPLES


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


class StateCase(Case):
    def setUp(self):
        self.path = self.folder() / "state"
        self.directory = StateDirectory(str(self.path), create=True)
        self.addCleanup(os.close, self.directory.fd)

    def write(self, name, content, mode=0o600):
        path = self.path / name
        path.parent.mkdir(0o700, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        path.chmod(mode)
        return path

    def pose_as_upstream(self, **changes):
        """Leave the files of a live Rust master, and hold its lock."""
        status = example("status") | {"engine": "rust", "updated_at_epoch": int(time.time()), **changes}
        self.write("status.json", status)
        self.lock = self.write("supervisor.lock", {key: status[key] for key in ("pid", "instance_id")}).open()
        self.addCleanup(self.lock.close)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        return status
