"""Reads a master's state from its files, as any outside observer does."""

import os

from queen.supervisor.state import documents, verdicts
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.locks import current_owner

STATUS = "status.json"
STATUS_BYTES = 1_048_576
POP_FAILURES = ".pop-failures"
POP_FAILURES_BYTES = 2048


def read_status(directory: StateDirectory) -> Document:
    try:
        status = documents.parse(directory.read(STATUS, STATUS_BYTES))
    except FileNotFoundError:
        raise StateError(f"no master has run in {directory.path}: it has no {STATUS}") from None
    if status is None:
        raise StateError(f"{directory.path}/{STATUS} is not a valid status")
    return status


def read_assessed(directory: StateDirectory, now: float) -> Document:
    status = read_status(directory)
    return verdicts.assess(status, current_owner(directory), now, read_pop_failures(directory, status))


def last_death(directory: StateDirectory) -> str | None:
    """For a master that has yet to write its status: words for the one before, unless that one stopped."""
    try:
        status = read_status(directory)
    except (OSError, StateError):
        return None
    pid, beat = status.get("pid"), status.get("updated_at")
    if status.get("state") == "stopped" or not documents.is_int(pid):
        return None
    return (
        f"the master with pid {pid} recorded no stop after its heartbeat at {beat!s:.30}, so it was killed "
        "or its host went down; a new one has taken over, and any job that was cut off will run again"
    )


def read_pop_failures(directory: StateDirectory, status: Document) -> dict[int, Document]:
    """Pids mean nothing on another host."""
    lanes = status.get("pool_status")
    if status.get("hostname") not in (None, os.uname().nodename) or not isinstance(lanes, list):
        return {}
    try:
        names = set(os.listdir(f"{directory.path}/exits"))
    except OSError:
        return {}
    found = {}
    for pid in (pid for lane in lanes if names for pid in verdicts.pids_of(lane)):
        if (name := f"{pid}{POP_FAILURES}") not in names:
            continue
        try:
            found[pid] = documents.parse(directory.read(f"exits/{name}", POP_FAILURES_BYTES)) or {}
        except (OSError, StateError):
            continue
    return found
