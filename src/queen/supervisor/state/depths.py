"""The depths in a status, in which two pools may list the same queue. None means unknown."""

from queen.supervisor.state.documents import Document


def served_lanes(status: Document) -> list[Document]:
    """Without those that a reload has removed, which nobody reads any more."""
    return [lane for lane in status["pool_status"] if not lane["removed"]]


def depths_of(status: Document, figure: str = "depth") -> dict[tuple[str, str, str], int | None]:
    """By connection, consumer group and queue. Two pools may serve the same one."""
    pools = {pool["name"]: pool for pool in status["configuration"]["supervisors"]}
    depths: dict[tuple[str, str, str], int | None] = {}
    for lane in served_lanes(status):
        pool = pools[lane["supervisor"]]
        if depths.get(key := (pool["connection"], pool["consumer_group"], lane["queue"])) is None:
            depths[key] = lane.get(figure)
    return depths


def total_depth(status: Document) -> int | None:
    """The sum of only some queues would look like a backlog that has cleared."""
    depths = depths_of(status).values()
    return None if None in depths else sum(filter(None, depths))
