"""The kqueue of macOS, as far as Twisted uses it, made from `poll`. Importing this adds it to `select`."""

import select
from typing import NamedTuple

READ, WRITE, ADD, DELETE = select.POLLIN, select.POLLOUT, 1, 2


class Event(NamedTuple):
    ident: int
    filter: int
    flags: int = 0
    data: int = 0
    fflags: int = 0


class Queue:
    def __init__(self):
        self._wanted = set()
        print("a kqueue was made", flush=True)

    def control(self, changes, most, seconds):
        for change in changes:
            (self._wanted.add if change.flags == ADD else self._wanted.discard)(change[:2])
        if not most:
            return []
        poll = select.poll()
        for fd, _ in self._wanted:
            poll.register(fd, sum(kind for kind in (READ, WRITE) if (fd, kind) in self._wanted))
        ready = dict(poll.poll(seconds * 1000))
        ended = select.POLLHUP | select.POLLERR
        return [Event(fd, kind) for fd, kind in self._wanted if ready.get(fd, 0) & (kind | ended)]


if not hasattr(select, "kqueue"):
    select.kqueue, select.kevent = Queue, Event
    select.KQ_FILTER_READ, select.KQ_FILTER_WRITE = READ, WRITE
    select.KQ_EV_ADD, select.KQ_EV_DELETE, select.KQ_EV_EOF = ADD, DELETE, 0x8000
