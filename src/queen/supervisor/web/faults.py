"""What is wrong with each queue, in an operator's words."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from queen.supervisor.history.values import Lane, key_of, lanes_of
from queen.supervisor.state.documents import Document
from queen.supervisor.state.issues import about_lane
from queen.supervisor.state.verdicts import CAPACITY_ONLY

# Every pool is below its desired size while it grows, so that alone is no fault.
GROWING = "pool_below_desired_capacity"
NO_DEPTH = "queue_depth_unavailable"
KINDS_FAILING = {"jobs_failing", "jobs_hanging", "jobs_put_back", "release_blamed"}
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
Faults = dict[Lane, list[Fault]]


def find_faults(assessed: Document) -> Faults:
    """Empty unless the master is running: otherwise its state is the cause of every issue."""
    if assessed["state"] != "running":
        return {}
    codes = defaultdict(list)
    for issue in assessed["processing_health_issues"]:
        if "queue" in issue and issue["code"] != GROWING:
            codes[key_of(issue)].append(issue["code"])
    found: Faults = {}
    shared: list[Document] = []
    lanes = lanes_of(assessed)
    for key, lane in lanes.items():
        # Workers that serve several queues have their own troubles listed under the first.
        troubles = lane.get("troubles", [])
        if lane.get("scaling", {}).get("bound") == "first_queue":
            troubles = troubles + shared
        else:
            shared = [each for each in troubles if each["code"] not in (*KINDS_FAILING, "long_wait")]
        if lane["pool_paused"] or lane["removed"]:
            continue
        if faults := list(_faults_of(lane, codes[key], troubles)):
            found[key] = sorted(faults, key=lambda fault: fault.kind.rank)

    def place(key: Lane) -> tuple[list[bool], float]:
        # The longest wait comes first among the slow queues. The rest keep their order, so rows do not jump.
        wait = lanes[key].get("oldest_wait_seconds") or 0
        kinds = {fault.kind for fault in found[key]}
        return [kind not in kinds for kind in Kind], -wait if kinds == {Kind.SLOW} else 0

    return {key: found[key] for key in sorted(found, key=place)}


def _faults_of(lane: Document, codes: list[str], troubles: list[Document]) -> Iterator[Fault]:
    # Workers cannot take jobs from a broker that is away, which is no second fault.
    explained = NOT_CONSUMING if lane["depth_error"] else ()
    listed = [(each["code"], each["text"]) for each in troubles]
    others = [code for code in codes if code not in explained and code not in dict(listed)]
    for code, words in [(code, about_lane(code, lane)) for code in others] + listed:
        yield Fault(_kind_of(code), code, words)


def _kind_of(code: str) -> Kind:
    if code in KINDS_FAILING:
        return Kind.FAILING
    return Kind.SLOW if code == "long_wait" else Kind.DEGRADED if code in CAPACITY_ONLY else Kind.NOT_READY
