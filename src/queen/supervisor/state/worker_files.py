"""The files through which workers and the master speak; docs/reports.md gives their formats."""

import fcntl
import hashlib
import itertools
import os
from collections import defaultdict
from contextlib import suppress

import msgspec

from queen.supervisor.policy.turns import GateName, Pace, Turns
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.reader import POP_FAILURES
from queen.supervisor.state.tallies import TALLIES

REPORTS = "reports"
EXITS = "exits"
TELEMETRY = "telemetry"
MARKER_BYTES = 64
TURNS = ".turns"
PACE = ".pace"
BELL = "bell"
LEAVE = ".leave"
WAKE = ".wake"
LEASES = ".leases"
LEASES_BYTES = 4 * 2**20
MOST_LEFTOVERS = 8192


def _gate_file(gate: GateName) -> str:
    """A gate's name holds a job's, which may be any text."""
    return f"{REPORTS}/gate-{hashlib.blake2s(gate.encode(errors='replace'), digest_size=10).hexdigest()}"


class WorkerFiles:
    def __init__(self, directory: StateDirectory, instance_id: str) -> None:
        self._directory = directory
        # A dead master's workers may still be writing theirs.
        self._prefix = f"{REPORTS}/{instance_id[:12]}-"
        self._ready: set[str] = set()
        # By version, the gates of its held kinds.
        self._gates: defaultdict[str, set[str]] = defaultdict(set)
        # Never closed, so that its lock ends only with this process.
        self._alive: int | None = None

    def clear(self) -> None:
        self.prepare()
        for name in self._ready - {TELEMETRY}:
            with suppress(OSError), os.scandir(f"{self._directory.path}/{name}") as entries:
                for entry in itertools.islice(entries, MOST_LEFTOVERS):
                    self._directory.remove(f"{name}/{entry.name}")
        with suppress(OSError), os.scandir(self._directory.path) as entries:
            for entry in itertools.islice(entries, MOST_LEFTOVERS):
                if entry.name.startswith((".status.json.", ".notebook.json.")) and entry.name.endswith(
                    ".tmp"
                ):
                    self._directory.remove(entry.name)
        with suppress(OSError):
            fcntl.flock(alive := self._open_to_write(f"{self._prefix}master"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._alive = alive

    def hand_over(self, handover: Handover) -> None:
        handover.alive = self._alive and handover.keep(self._alive)

    def take_over(self, handover: Handover) -> None:
        """In place of `clear`."""
        self._alive = handover.alive
        self.prepare()

    def prepare(self) -> list[str]:
        """Returns the directories that cannot be made. Workers run without those."""
        names = (REPORTS, EXITS, TELEMETRY)
        self._ready = {name for name in names if self._directory.make_private(name)}
        return [f"{self._directory.path}/{name}" for name in names if name not in self._ready]

    def environment(self, worker_id: int, version: str, telemetry: bool) -> dict[str, str | None]:
        root, ready = self._directory.path, self._ready
        return {
            "QUEEN_SUPERVISOR_TELEMETRY_DIR": f"{root}/{TELEMETRY}" if telemetry else None,
            "QUEEN_SUPERVISOR_EXITS_DIR": f"{root}/{EXITS}" if EXITS in ready else None,
            "QUEEN_SUPERVISOR_REPORT_FILE": self.report_path(worker_id) if REPORTS in ready else None,
            "QUEEN_SUPERVISOR_PACE_FILE": f"{root}/{self._prefix}{version}{PACE}",
            "QUEEN_SUPERVISOR_TURNS_FILE": f"{root}/{self._prefix}{version}{TURNS}",
            "QUEEN_SUPERVISOR_BELL_FILE": f"{root}/{self._prefix}{BELL}",
            "QUEEN_SUPERVISOR_MASTER_FILE": f"{root}/{self._prefix}master" if self._alive else None,
            "QUEEN_SUPERVISOR_TALLIES_DIR": f"{root}/{TALLIES}",
            "QUEEN_SUPERVISOR_LEASE_SOCKET": None,
        }

    def report_path(self, worker_id: int) -> str:
        return f"{self._directory.path}/{self._report_name(worker_id)}"

    def read_report(self, worker_id: int, limit: int) -> bytes:
        return self._read(self._report_name(worker_id), limit)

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

    def forget_report(self, worker_id: int, *, asked_to_leave: bool) -> None:
        if asked_to_leave:
            self._directory.remove(self._report_name(worker_id) + LEAVE)
        if os.access(pipe := self._report_name(worker_id) + WAKE, os.F_OK, dir_fd=self._directory.fd):
            self._directory.remove(pipe)
        self._directory.remove(self._report_name(worker_id))

    def wake(self, worker_id: int) -> None:
        """A worker that misses this finds the job when its sleep ends."""
        name, flags = self._report_name(worker_id) + WAKE, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), open(os.open(name, flags, dir_fd=self._directory.fd), "wb", 0) as pipe:
            pipe.write(b"\n")

    def ask_to_leave(self, worker_id: int) -> bool:
        try:
            os.close(self._open_to_write(self._report_name(worker_id) + LEAVE))
        except OSError:
            return False
        return True

    def has_leases(self, worker_id: int) -> bool:
        return os.access(self._report_name(worker_id) + LEASES, os.F_OK, dir_fd=self._directory.fd)

    def take_leases(self, worker_id: int, *, read: bool) -> bytes:
        name = self._report_name(worker_id) + LEASES
        if not self.has_leases(worker_id):
            return b""
        content = self._read(name, LEASES_BYTES) if read else b""
        self._directory.remove(name)
        return content

    def write_turns(self, version: str, turns: Turns, pace: Pace) -> None:
        """In place, which a full disk allows. A worker that cannot read them keeps what it has."""
        line = msgspec.json.encode(turns, enc_hook=lambda gate: f"{self._directory.path}/{_gate_file(gate)}")
        self._overwrite(version + TURNS, line + b"\n")
        self._overwrite(version + PACE, f"{pace.gap:.6f} {pace.streak} {pace.slow:.3f}\n".ljust(48).encode())
        self._keep_gates(version, {held.gate for kinds in turns.held.values() for held in kinds.values()})

    def forget_turns(self, version: str) -> None:
        for suffix in (TURNS, PACE):
            self._directory.remove(f"{self._prefix}{version}{suffix}")
        self._keep_gates(version, set())
        del self._gates[version]

    def open_bell(self) -> int:
        """For reading. It is open for writing too, so that it never reads as ended."""
        name, folder = self._prefix + BELL, self._directory.fd
        with suppress(FileExistsError):
            os.mkfifo(name, 0o600, dir_fd=folder)
        return os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)

    def has_bell(self) -> bool:
        return self._directory.exists(self._prefix + BELL)

    def _keep_gates(self, version: str, gates: set[GateName]) -> None:
        files = set(map(_gate_file, gates))
        for name in self._gates[version] - files:
            self._directory.remove(name)
        self._gates[version] = files

    def _overwrite(self, name: str, content: bytes) -> None:
        with suppress(OSError), open(self._open_to_write(self._prefix + name), "wb") as file:
            file.write(content)

    def _open_to_write(self, name: str) -> int:
        return os.open(
            name, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._directory.fd
        )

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
