"""Figures that are worked out from the status. None means unknown."""

from queen.supervisor.history.values import key_of
from queen.supervisor.state.depths import served_lanes
from queen.supervisor.state.documents import Document


def name_of(lane: Document) -> str:
    return "/".join(key_of(lane))


def longest_wait(status: Document) -> tuple[float | None, str | None]:
    """With its queue's name. That no job waits is not known while one queue's wait is unknown."""
    waits = {name_of(lane): lane["oldest_wait_seconds"] for lane in served_lanes(status)}
    name = max(waits, key=lambda name: waits[name] or 0)
    if None in waits.values() and not waits[name]:
        return None, None
    return waits[name], name


def busy_of(lane: Document) -> int | None:
    """Workers that report nothing are judged by the broker's leases, so by nothing while it is silent."""
    if not lane["running"]:
        return 0
    return lane.get("busy") if lane.get("reporting") or lane["depth"] is not None else None
