"""The dashboard's verdict: one title, the reasons for it, and notices of what else is worth knowing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from queen.supervisor.policy.words import count, listed
from queen.supervisor.state.documents import Document
from queen.supervisor.state.notices import notices
from queen.supervisor.web.faults import Fault, Faults, Kind
from queen.supervisor.web.figures import name_of
from queen.supervisor.web.snapshot import Snapshot

MOST_REASONS = 4
MOST_NAMES = 2
LONGEST_MESSAGE = 600
CAPS = ("pool_max", "queue_max", "partitions", "memory", "bottleneck")
HOLDS = {
    "maintenance": "the application is in maintenance mode, so no job is taken",
    "paused": "the application has paused the queue, so no job is taken",
}


def verdict(snapshot: Snapshot, faults: Faults) -> Document:
    status = snapshot.status
    level, title, reasons = _judge(snapshot, faults)
    # What someone ordered or refused is never folded away, however many faults there are.
    orders = _orders(status) if status["state"] in ("running", "paused") else []
    return {
        "level": level,
        "title": title,
        "reasons": [*map(shortened, reasons[:MOST_REASONS] + orders)],
        "more": [*map(shortened, reasons[MOST_REASONS:])],
        "notices": [*map(shortened, _notices(status))],
    }


def shortened(words: str) -> str:
    return words if len(words) <= LONGEST_MESSAGE else words[: LONGEST_MESSAGE - 1] + "…"


def _judge(snapshot: Snapshot, faults: Faults) -> tuple[str, str, list[str]]:
    status, assessed, lanes = snapshot.status, snapshot.assessed, snapshot.status["pool_status"]
    if status["state"] in ("terminating", "stopped"):
        return "warn", "Shutting down", [f"{count(status['draining'], 'worker')} left to drain"]
    if not assessed["live"]:
        return "bad", "Not live", [assessed["liveness_issue"], "status.json is not being kept fresh"]
    if status["paused"]:
        return "warn", "Paused", ["No worker starts and the broker is not read until you continue"]

    held = _said_once((name_of(lane), HOLDS[lane["held"]]) for lane in lanes if lane.get("held"))
    if faults:
        named: list[tuple[str, Fault]] = [("/".join(key), f) for key, each in faults.items() for f in each]
        named.sort(key=lambda pair: pair[1].kind.rank)
        level, title = named[0][1].kind.value
        reasons = _said_once(((name, _gist(fault)) for name, fault in named), queues=len(lanes))
        return level, title, reasons + held
    if status.get("refused") and not status["roll"]:
        return "warn", "Release refused", held
    if any(lane["pool_paused"] for lane in lanes):
        return "warn", "Partly paused", held
    if roll := status["roll"]:
        done = roll["workers"] - roll["remaining"]
        return "busy", "Replacing workers", [f"{done} of {roll['workers']} replaced"]
    if held:
        return "off", "On hold", held
    if growing := sum(lane["running"] < lane["desired"] for lane in lanes):
        return "busy", "Scaling up", [f"Starting workers for {count(growing, 'queue')}"]
    capped = sum(lane["scaling"]["bound"] in CAPS for lane in lanes if "scaling" in lane)
    caveat = f"; a limit caps {capped} of them" if capped else ""
    release = f", on release {listed(list(status['releases']))}" if status.get("releases") else ""
    return "good", "Healthy", [f"All queues have their desired workers{release}{caveat}"]


def _orders(status: Document) -> list[str]:
    paused = dict.fromkeys(lane["supervisor"] for lane in status["pool_status"] if lane["pool_paused"])
    refused = [_refusal(status["refused"])] if status.get("refused") else []
    subject = f"pools {listed([*paused])} are" if len(paused) > 1 else f"pool {listed([*paused])} is"
    back = [f"rolled back, but {status['rolled_back']}"] if status.get("rolled_back") else []
    return refused + back + [f"{subject} paused"] * bool(paused)


def _gist(fault: Fault) -> str:
    """The queue's row has the rest. Without their errors, queues that fail together share one line."""
    return fault.words.partition("; ")[0] if fault.kind in (Kind.FAILING, Kind.SLOW) else fault.words


def _refusal(refused: Document) -> str:
    release = f"Release {refused['release']}" if refused["release"] else "The new code"
    old = "may be gone from the disk" if refused["old_code_gone"] else "goes on"
    return f"{release} was refused, and the previous code {old}: {refused['reason']}"


def _notices(status: Document) -> Iterator[str]:
    if len(releases := status.get("releases", {})) > 1:
        each = ", ".join(f"{name} ({count(workers, 'worker')})" for name, workers in releases.items())
        yield f"{len(releases)} releases are running: {each}."
    yield from notices(status, status["pool_status"])


def _said_once(sayings: Iterable[tuple[str, str]], queues: int = 0) -> list[str]:
    """One line for each thing that is said, after the names of those that it is said of."""
    subjects = defaultdict[str, dict[str, None]](dict)
    for name, words in sayings:
        subjects[words][name] = None
    return [f"{_listed(list(names), queues)}: {words}" for words, names in subjects.items()]


def _listed(names: list[str], queues: int) -> str:
    return f"All {queues} queues" if MOST_NAMES < len(names) == queues else listed(names, MOST_NAMES)
