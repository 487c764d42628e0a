"""The reports and exit markers that workers leave in the state directory."""

import itertools
import math
import os
from contextlib import suppress

from queen.supervisor.policy.observations import Activity, Report
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.reader import POP_FAILURES

REPORTS = "reports"
EXITS = "exits"
TELEMETRY = "telemetry"
REPORT_BYTES = 128
MARKER_BYTES = 64
MOST_LEFTOVERS = 8192

ACTIVITIES: dict[bytes, Activity] = {
    b"starting": "starting",
    b"idle": "idle",
    b"busy": "busy",
    b"stopping": "stopping",
}


def parse_report(content: bytes) -> Report | None:
    fields = content.partition(b"\n")[0].split()
    if not 4 <= len(fields) <= 5 or fields[0] not in ACTIVITIES:
        return None
    try:
        since, jobs, worked, *timeout = float(fields[1]), int(fields[2]), *map(float, fields[3:])
    except ValueError:
        return None
    if not all(0 <= number < 1e15 and math.isfinite(number) for number in (since, jobs, worked, *timeout)):
        return None
    return Report(ACTIVITIES[fields[0]], since, jobs, worked, timeout[0] if timeout else None)


class WorkerFiles:
    def __init__(self, directory: StateDirectory, instance_id: str) -> None:
        self._directory = directory
        # A dead master's workers may still be writing theirs.
        self._prefix = f"{REPORTS}/{instance_id[:12]}-"
        self._last: dict[int, tuple[bytes, Report | None]] = {}
        self._ready: set[str] = set()

    def clear(self) -> None:
        self.prepare()
        for name in self._ready - {TELEMETRY}:
            with suppress(OSError), os.scandir(f"{self._directory.path}/{name}") as entries:
                for entry in itertools.islice(entries, MOST_LEFTOVERS):
                    self._directory.remove(f"{name}/{entry.name}")
        with suppress(OSError), os.scandir(self._directory.path) as entries:
            for entry in itertools.islice(entries, MOST_LEFTOVERS):
                if entry.name.startswith(".status.json.") and entry.name.endswith(".tmp"):
                    self._directory.remove(entry.name)

    def prepare(self) -> list[str]:
        """Returns the directories that cannot be made. Workers run without those."""
        names = (REPORTS, EXITS, TELEMETRY)
        self._ready = {name for name in names if self._directory.make_private(name)}
        return [f"{self._directory.path}/{name}" for name in names if name not in self._ready]

    def environment(self, worker_id: int, telemetry: bool) -> dict[str, str | None]:
        root, ready = self._directory.path, self._ready
        return {
            "QUEEN_SUPERVISOR_TELEMETRY_DIR": f"{root}/{TELEMETRY}" if telemetry else None,
            "QUEEN_SUPERVISOR_EXITS_DIR": f"{root}/{EXITS}" if EXITS in ready else None,
            "QUEEN_SUPERVISOR_REPORT_FILE": self.report_path(worker_id) if REPORTS in ready else None,
            "QUEEN_SUPERVISOR_LEASE_SOCKET": None,
        }

    def report_path(self, worker_id: int) -> str:
        return f"{self._directory.path}/{self._report_name(worker_id)}"

    def read_report(self, worker_id: int) -> Report | None:
        """None, too, if the read fails or catches a write half done."""
        last = self._last.get(worker_id)
        content = self._read(self._report_name(worker_id), REPORT_BYTES)
        if last is None or last[0] != content:
            last = self._last[worker_id] = content, parse_report(content)
        return last[1]

    def take_marker(self, pid: int) -> str | None:
        """Read the marker of a worker that has exited, and remove all that it left among the exits."""
        name = f"{EXITS}/{pid}"
        # Most leave nothing, and asking is much quicker than failing.
        names = name, f"{name}.tmp", name + POP_FAILURES
        left = [each for each in names if os.access(each, os.F_OK, dir_fd=self._directory.fd)]
        content = self._read(name, MARKER_BYTES) if name in left else b""
        for each in left:
            self._directory.remove(each)
        return content.decode(errors="replace").strip() or None

    def has_telemetry(self, pid: int) -> bool:
        return self._directory.exists(f"{TELEMETRY}/{pid}.json")

    def forget_marker(self, pid: int) -> None:
        for suffix in ("", ".tmp"):
            self._directory.remove(f"{EXITS}/{pid}{suffix}")

    def forget_report(self, worker_id: int) -> None:
        self._last.pop(worker_id, None)
        self._directory.remove(self._report_name(worker_id))

    def _read(self, name: str, limit: int) -> bytes:
        """Empty if it cannot be read. Any mode will do, since the directory is private."""
        try:
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._directory.fd)
            try:
                return os.read(fd, limit)
            finally:
                os.close(fd)
        except OSError:
            return b""

    def _report_name(self, worker_id: int) -> str:
        return f"{self._prefix}{worker_id}.report"
