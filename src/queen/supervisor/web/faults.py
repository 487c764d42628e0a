"""What is wrong with each queue, in an operator's words."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from queen.supervisor.state.documents import Document
from queen.supervisor.state.issues import describe
from queen.supervisor.state.verdicts import CAPACITY_ONLY
from queen.supervisor.web.figures import LONG_WAIT_SECONDS, LaneKey, key_of, name_of

# Every pool is below its desired size while it grows, so that alone is no fault.
GROWING = "pool_below_desired_capacity"
NO_DEPTH = "queue_depth_unavailable"
CRASHING = "worker_restart_circuit_unhealthy"
NOT_CONSUMING = {"pool_not_consuming", "pool_worker_not_consuming"}


class Kind(Enum):
    """The verdict's level and title for each, the gravest first."""

    NOT_READY = "bad", "Not ready"
    FAILING = "bad", "Jobs failing"
    DEGRADED = "warn", "Degraded"
    SLOW = "warn", "Long wait"

    @property
    def rank(self) -> int:
        return list(Kind).index(self)


class Fault(NamedTuple):
    kind: Kind
    code: str
    words: str


# Only queues that have any, the gravest queue first, and likewise each queue's own.
Faults = dict[LaneKey, list[Fault]]


def find_faults(assessed: Document) -> Faults:
    """Empty unless the master is running: otherwise its state is the cause of every issue."""
    if assessed["state"] != "running":
        return {}
    codes = defaultdict(list)
    for issue in assessed["processing_health_issues"]:
        if "queue" in issue and issue["code"] != GROWING:
            codes[key_of(issue)].append(issue["code"])
    found: Faults = {}
    troubles: list[Document] = []
    # The longest wait comes first among the slow queues. The rest keep their order, so rows do not jump.
    waits = {key_of(lane): _long_wait(lane) for lane in assessed["pool_status"]}
    for lane in assessed["pool_status"]:
        # Workers that serve several queues have their troubles listed under the first.
        if lane.get("scaling", {}).get("bound") != "first_queue":
            troubles = lane.get("troubles", [])
        if lane["pool_paused"] or lane["removed"]:
            continue
        key = key_of(lane)
        if faults := list(_faults_of(lane, codes[key], troubles, waits[key])):
            found[key] = sorted(faults, key=lambda fault: fault.kind.rank)

    def place(key: LaneKey) -> tuple[list[bool], float]:
        kinds = {fault.kind for fault in found[key]}
        return [kind not in kinds for kind in Kind], -waits[key] if kinds == {Kind.SLOW} else 0

    return {key: found[key] for key in sorted(found, key=place)}


def _faults_of(lane: Document, codes: list[str], troubles: list[Document], wait: float) -> Iterator[Fault]:
    # Workers cannot take jobs from a broker that is away, which is no second fault.
    explained = NOT_CONSUMING if lane["depth_error"] else ()
    said = {code: _describe(code, lane) for code in codes if code not in explained}
    for code, words in (said | {each["code"]: each["text"] for each in troubles}).items():
        yield Fault(_kind_of(code), code, words)
    if wait:
        yield Fault(Kind.SLOW, "long_wait", f"jobs wait {duration(wait)}")


def _describe(code: str, lane: Document) -> str:
    if code == NO_DEPTH:
        error = lane["depth_error"]
        return f"the broker gives no depth ({error})" if error else "the broker has not answered yet"
    # Given every queue, `describe` would search them all for each issue.
    words = describe({**lane, "code": code}, {"pool_status": [lane]}).removeprefix(f"{name_of(lane)}: ")
    return f"{words}: {lane['last_incident']}" if code == CRASHING and lane["last_incident"] else words


def _kind_of(code: str) -> Kind:
    if code == "jobs_failing":
        return Kind.FAILING
    return Kind.DEGRADED if code in CAPACITY_ONLY else Kind.NOT_READY


def _long_wait(lane: Document) -> float:
    """0 unless jobs are waiting long now. Those of a queue that is held wait by design."""
    estimated = lane.get("estimated_wait_seconds")
    if estimated == 0 or not lane["depth"] or lane.get("held"):
        return 0
    wait: float = max(estimated or 0, lane.get("measured_wait_seconds") or 0)
    return wait if wait >= LONG_WAIT_SECONDS else 0


def duration(seconds: float) -> str:
    """As the page writes one."""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"
