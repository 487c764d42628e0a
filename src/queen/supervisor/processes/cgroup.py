"""How much memory the container has left, and its CPU quota, from Linux's cgroup files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

# Growth stops this far short of the limit, since jobs allocate too.
RESERVE = 0.1
# cgroup v1 has no word for "no limit", only a huge number.
NO_LIMIT = 2**60


class Files(NamedTuple):
    # The lowest counts: past `memory.high` the kernel slows every process to a crawl.
    limits: tuple[str, ...]
    usage: str
    # The lines of memory.stat for cache that the kernel gives up before it kills.
    reclaimable: tuple[str, ...]


V2 = Files(("memory.max", "memory.high"), "memory.current", ("inactive_file", "active_file"))
V1 = Files(("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))


class ContainerMemory:
    def __init__(self, root: Path = Path("/")) -> None:
        self._groups: list[tuple[Path, str, Files]] = []
        with suppress(OSError, ValueError):
            self._groups = [
                (folder, name, V1 if is_v1 else V2)
                for folder, is_v1 in _ancestry(root, "memory")
                for name in (V1 if is_v1 else V2).limits
                if (folder / name).exists()
            ]

    def headroom(self) -> int | None:
        """Bytes under the tightest limit above us; None if there is no limit."""
        found = []
        for folder, name, files in self._groups:
            # "max" is not a number, and no limit.
            with suppress(OSError, ValueError, KeyError):
                limit = int((folder / name).read_bytes())
                if limit < NO_LIMIT:
                    stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    cache = sum(int(stat.get(line, 0)) for line in files.reclaimable)
                    used = int((folder / files.usage).read_bytes()) - cache
                    found.append(int(limit * (1 - RESERVE)) - used)
        return min(found, default=None)


def cpu_quota(root: Path = Path("/")) -> float | None:
    """In cores, under the tightest limit above us."""
    found = []
    with suppress(OSError, ValueError):
        for folder, is_v1 in _ancestry(root, "cpu"):
            # "max" and -1 mean no limit.
            with suppress(OSError, ValueError):
                names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_v1 else ("cpu.max",)
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                found += [quota / period] if quota > 0 else []
    return min(found, default=None)


def _ancestry(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """Inside a container the path may be the host's, and only the mount's own top exists."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = PurePosixPath(path.lstrip("/"))
            yield from ((mount / folder, bool(controllers)) for folder in (own, *own.parents))
