"""How much memory the container has left, from Linux's cgroup files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

# Growth stops this far short of the limit, since jobs allocate too.
RESERVE = 0.1
# cgroup v1 has no word for "no limit", only a huge number.
NO_LIMIT = 2**60


class Files(NamedTuple):
    limit: str
    usage: str
    # The line of memory.stat for cache that the kernel gives up before it kills.
    reclaimable: str


V2 = Files("memory.max", "memory.current", "inactive_file")
V1 = Files("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


class ContainerMemory:
    def __init__(self, root: Path = Path("/")) -> None:
        self._groups: list[tuple[Path, Files]] = []
        with suppress(OSError, ValueError):
            self._groups = [each for each in _ancestry(root) if (each[0] / each[1].limit).exists()]

    def headroom(self) -> int | None:
        """Bytes under the tightest limit above us; None if there is no limit."""
        found = []
        for folder, files in self._groups:
            # "max" is not a number, and no limit.
            with suppress(OSError, ValueError, KeyError):
                limit = int((folder / files.limit).read_bytes())
                if limit < NO_LIMIT:
                    stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    used = int((folder / files.usage).read_bytes()) - int(stat.get(files.reclaimable, 0))
                    found.append(int(limit * (1 - RESERVE)) - used)
        return min(found, default=None)


def _ancestry(root: Path) -> Iterator[tuple[Path, Files]]:
    """Inside a container the path may be the host's, and only the mount's own top exists."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            own = PurePosixPath(path.lstrip("/"))
            yield from ((mount / folder, V1 if controllers else V2) for folder in (own, *own.parents))
