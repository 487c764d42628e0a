"""Figures that are worked out from the status. None means unknown."""

from queen.supervisor.history import values
from queen.supervisor.state.documents import Document

LaneKey = values.Lane

# The key of all queues together, which the page passes on to the history.
ALL = values.ALL
LONG_WAIT_SECONDS = 60


def key_of(lane: Document) -> LaneKey:
    return lane["supervisor"], lane["queue"]


def name_of(lane: Document) -> str:
    return "/".join(key_of(lane))


def served_lanes(status: Document) -> list[Document]:
    """Without those that a reload has removed, which nobody reads any more."""
    return [lane for lane in status["pool_status"] if not lane["removed"]]


def depths_of(status: Document) -> dict[tuple[str, str, str], int | None]:
    """By connection, consumer group and queue. Two pools may serve the same one."""
    pools = {pool["name"]: pool for pool in status["configuration"]["supervisors"]}
    depths: dict[tuple[str, str, str], int | None] = {}
    for lane in served_lanes(status):
        pool = pools[lane["supervisor"]]
        if depths.get(key := (pool["connection"], pool["consumer_group"], lane["queue"])) is None:
            depths[key] = lane["depth"]
    return depths


def total_depth(status: Document) -> int | None:
    """The sum of only some queues would look like a backlog that has cleared."""
    depths = depths_of(status).values()
    return None if None in depths else sum(filter(None, depths))


def longest_wait(status: Document) -> tuple[float | None, str | None]:
    """With its queue's name. A short wait is not called the longest while another is unknown."""
    waits = {name_of(lane): lane["estimated_wait_seconds"] for lane in served_lanes(status)}
    name = max(waits, key=lambda name: waits[name] or 0)
    if None in waits.values() and (waits[name] or 0) < LONG_WAIT_SECONDS:
        return None, None
    return waits[name], name


def busy_of(lane: Document) -> int | None:
    """Workers that report nothing are judged by the broker's leases, so by nothing while it is silent."""
    if not lane["running"]:
        return 0
    return lane.get("busy") if lane.get("reporting") or lane["depth"] is not None else None
