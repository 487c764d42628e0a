"""The one way into the history for an event: a `Note`, which rides through the log to the recorder."""

from typing import Any

from twisted.logger import Logger, LogLevel

from queen.supervisor.policy.actions import Note

log = Logger()


def say(note: Note) -> None:
    fields: dict[str, Any] = {**note.fields, "text": note.message, "event": note.event, "note": note}
    log.emit(LogLevel.lookupByName(note.level), "{text}", **fields)
