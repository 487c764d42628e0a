"""`control.json`: the route by which upstream's CLI and dashboard command a master."""

import json
import os

from queen.supervisor.state import documents, verdicts
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.locks import CONTROL_WAIT_SECONDS, ControlLock, current_owner
from queen.supervisor.state.reader import read_status

CONTROL = "control.json"
CONTROL_BYTES = 16384
COMMANDS = ("pause", "continue", "terminate")


class Dropped(Exception):
    """A request that is not applied."""


def send(directory: StateDirectory, command: str, instance: str | None, now: float) -> None:
    with ControlLock(directory, CONTROL_WAIT_SECONDS) as locked:
        if not locked:
            raise StateError(f"another process has held {directory.path}/control.lock for too long")
        status = read_status(directory)
        fault = verdicts.why_not_live(status, current_owner(directory), now)
        limits = verdicts.timings(status)
        if fault or limits is None:
            raise StateError(f"there is no live master to command: {fault}")
        if instance not in (None, status["instance_id"]):
            raise StateError(f"the running master is instance {status['instance_id']}, not {instance}")
        if directory.exists(CONTROL):
            raise StateError("an earlier command is still pending; try again")
        request = {
            "command": command,
            "nonce": os.urandom(16).hex(),
            "instance_id": status["instance_id"],
            "requested_at": documents.iso(now),
            "requested_at_epoch": int(now),
            "expires_at_epoch": int(now) + limits[1],
        }
        directory.write(CONTROL, json.dumps(request).encode())


def take(directory: StateDirectory) -> bytes | None:
    """Remove and return a pending request. While a sender holds the lock it is left for the next look."""
    with ControlLock(directory, 0) as locked:
        if not (locked and directory.exists(CONTROL)):
            return None
        try:
            return directory.read(CONTROL, CONTROL_BYTES)
        except StateError as error:
            raise Dropped(error) from None
        except OSError as error:
            raise Dropped(f"{CONTROL}: {error.strerror}") from None
        finally:
            if not directory.remove(CONTROL):
                # A directory of that name would block every sender.
                aside = f".{CONTROL}.{os.urandom(8).hex()}.junk"
                os.rename(CONTROL, aside, src_dir_fd=directory.fd, dst_dir_fd=directory.fd)


def check(content: bytes, instance: str, last_nonce: str | None, now: float) -> tuple[str, str]:
    """The command and the nonce of a request that is to be applied."""
    request = documents.parse(content)
    if request is None:
        raise Dropped("it is not a JSON object")
    command, nonce = request.get("command"), request.get("nonce")
    requested, expires = request.get("requested_at_epoch"), request.get("expires_at_epoch")
    if command not in COMMANDS:
        raise Dropped(f"its command is not one of {', '.join(COMMANDS)}")
    if not (isinstance(nonce, str) and 0 < len(nonce.encode()) <= 128 and nonce.isprintable()):
        raise Dropped("its nonce is malformed")
    if not (documents.is_int(requested) and documents.is_int(expires, requested)):
        raise Dropped("its times are malformed")
    if requested > int(now) + verdicts.CLOCK_SKEW_SECONDS:
        raise Dropped("it is dated in the future")
    if expires < int(now):
        raise Dropped("it has expired")
    if request.get("instance_id") != instance:
        raise Dropped("it is for another instance")
    if nonce == last_nonce:
        raise Dropped("it repeats the last one")
    return command, nonce
