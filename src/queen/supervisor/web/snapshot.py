"""The status with its verdicts, worked out once for all who ask."""

import msgspec
from attrs import frozen

from queen.supervisor.state import verdicts
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.locks import current_owner
from queen.supervisor.state.reader import STATUS, STATUS_BYTES, read_pop_failures, read_status


@frozen(eq=False)
class Snapshot:
    status: Document
    # What `queen-ctl status --json` prints: older than `status` while `status.json` cannot be written.
    assessed: Document
    # The verdicts count whole seconds, so they stay true until this second of Unix time ends.
    second: int


def take_snapshot(directory: StateDirectory, status: Document, now: float) -> Snapshot:
    """The verdicts are on the file, as those of `queen-ctl status` are, so that the two never disagree."""
    try:
        on_disk = _status_on_disk(directory, status)
        failures = read_pop_failures(directory, on_disk)
        assessed = verdicts.assess(on_disk, current_owner(directory), now, failures)
    except (OSError, StateError) as error:
        cause = f"cannot read {STATUS}: {error.strerror}" if isinstance(error, OSError) else str(error)
        assessed = {**verdicts.assess(status, None, now), "liveness_issue": cause}
    return Snapshot(status, assessed, int(now))


def _status_on_disk(directory: StateDirectory, status: Document) -> Document:
    # Nearly always the file is this very value, and comparing takes a tenth of the time of parsing.
    if directory.read(STATUS, STATUS_BYTES) == msgspec.json.encode(status):
        return status
    on_disk = read_status(directory)
    if on_disk.get("instance_id") != status["instance_id"]:
        raise StateError(f"{STATUS} is not this master's")
    return on_disk
