"""Live leases, and the order in which they expire."""

import heapq

import attrs

from queen.supervisor.dev.groups import Cursor


@attrs.define(eq=False)
class Lease:
    expires_at: float
    cursors: dict[Cursor, None]  # an ordered set


@attrs.define
class Leases:
    _live: dict[str, Lease] = attrs.Factory(dict)
    # A heap. Releases and extensions leave their entries as they are; `expired` sorts that out.
    _deadlines: list[tuple[float, str]] = attrs.Factory(list)

    def grant(self, lease_id: str, cursors: list[Cursor], expires_at: float) -> None:
        if len(self._deadlines) > 2 * len(self._live) + 1024:
            self._deadlines = sorted((lease.expires_at, held) for held, lease in self._live.items())
        self._live[lease_id] = Lease(expires_at, dict.fromkeys(cursors))
        heapq.heappush(self._deadlines, (expires_at, lease_id))
        for cursor in cursors:
            cursor.lease_id = lease_id

    def extend(self, lease_id: str, until: float) -> Lease | None:
        lease = self._live.get(lease_id)
        if lease is not None:
            lease.expires_at = max(lease.expires_at, until)
        return lease

    def shorten(self, lease_id: str, until: float) -> Lease:
        lease = self._live[lease_id]
        lease.expires_at = min(lease.expires_at, until)
        heapq.heappush(self._deadlines, (lease.expires_at, lease_id))
        return lease

    def release(self, cursor: Cursor) -> None:
        if cursor.lease_id is None:
            return
        lease = self._live[cursor.lease_id]
        del lease.cursors[cursor]
        if not lease.cursors:
            del self._live[cursor.lease_id]
        cursor.lease_id, cursor.lease_end = None, 0

    def next_deadline(self) -> float | None:
        """No lease expires before this."""
        return self._deadlines[0][0] if self._deadlines else None

    def expired(self, now: float) -> list[Cursor]:
        """The cursors whose lease has run out, which the caller must release."""
        cursors: list[Cursor] = []
        while self._deadlines and self._deadlines[0][0] <= now:
            _, lease_id = heapq.heappop(self._deadlines)
            if (lease := self._live.get(lease_id)) is None:
                continue
            if lease.expires_at <= now:
                cursors.extend(lease.cursors)
            else:
                heapq.heappush(self._deadlines, (lease.expires_at, lease_id))
        return cursors
