"""Makes sure that forked workers will share nothing that the application's import left open."""

import fcntl
import gc
import os
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from queen.supervisor.worker.integrations import django_support

# For a thread that was told to stop, as a pool's are when it is closed.
THREAD_SECONDS = 0.2


def open_descriptors() -> set[int]:
    # The listing's own descriptor is among the names, and is closed by now.
    return {int(name) for name in os.listdir("/dev/fd") if os.path.lexists(f"/dev/fd/{name}")}


def hazards(inherited: set[int]) -> list[str]:
    """Close what its owner will open again, and name what is left."""
    django_support.close_connections()
    _empty_sqlalchemy_pools()
    spared = [threading.main_thread(), *_flush_telemetry()]
    gc.collect()
    threads = [thread for thread in threading.enumerate() if thread not in spared]
    for thread in threads[:10]:
        with suppress(RuntimeError):  # One that native code started cannot be joined.
            thread.join(THREAD_SECONDS)
    left = [f"the thread {thread.name!r}" for thread in threads if thread.ident in sys._current_frames()]
    left += filter(None, map(_hazard, sorted(open_descriptors() - inherited)))
    return list(dict.fromkeys(left))


def _flush_telemetry() -> Iterator[threading.Thread]:
    """The threads of OpenTelemetry's batch processors, which start again in a child, as gRPC's do not.

    With nothing left to send, they open no connection later that workers would share.
    """
    for thread in threading.enumerate():
        owner: Any = getattr(getattr(thread, "_target", None), "__self__", None)
        if thread.name.startswith("OtelBatch") and owner and "grpc" not in sys.modules:
            owner.force_flush()
            yield thread


def _empty_sqlalchemy_pools() -> None:
    if module := sys.modules.get("sqlalchemy.engine"):
        for engine in gc.get_objects():
            # An in-memory database would be lost with its connection, and a copy of it does no harm.
            if issubclass(type(engine), module.Engine) and engine.url.database not in (None, ":memory:"):
                with suppress(Exception):
                    engine.dispose()


def _hazard(descriptor: int) -> str | None:
    """Logs and datagrams can be shared: nothing is read back from them."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISSOCK(mode):
        with socket.socket(fileno=os.dup(descriptor)) as copy:
            if copy.type == socket.SOCK_DGRAM:
                return None
            with suppress(OSError):
                if peer := copy.getpeername():
                    return f"a connection to {':'.join(map(str, peer[:2])) if type(peer) is tuple else peer}"
        return "a socket, such as an event loop's"
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY:
        return None
    if stat.S_ISREG(mode):
        return f"the open file {os.path.realpath(f'/dev/fd/{descriptor}')}"
    return "a pipe" if stat.S_ISFIFO(mode) else None
