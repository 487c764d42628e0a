"""One line for each event, as text or JSON."""

import os
import re
import time
from collections import deque
from collections.abc import Collection

import msgspec
from twisted.logger import ILogObserver, LogEvent, Logger, LogLevel, formatEvent
from zope.interface import implementer

from queen.supervisor import __version__
from queen.supervisor.master.log_writer import LogWriter
from queen.supervisor.master.tree import Part
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.state.documents import Document, iso
from queen.supervisor.state.handover import Handover

STDOUT = 1
FLUSH_SECONDS = 1
RECENT_EVENTS = 200
FIELDS = ("pool", "queue", "kind", "pid", "pids", "cause", "size", "connection", "endpoint")
# Routine for a busy pool: in the log, but not worth a place among the recent events.
ROUTINE = ("start", "exit")
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
CONTROL_BUT_NEWLINE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")

log = Logger()


class Notes(Part):
    """Logs the master's start, and then what the policy has to say."""

    actions = (Note,)

    def __init__(self, source: object, warnings: Collection[str], state: str, death: str | None) -> None:
        self._death = death
        self._runs, self._warnings = f"runs {source}, with its state in {state}", warnings

    def startService(self) -> None:
        if self._death:
            say(Note("error", "master_died", self._death))
        message = f"queen-supervisor {__version__} (pid {os.getpid()}) {self._runs}"
        say(Note("info", "started", message))
        for warning in self._warnings:
            log.warn("{text}", text=warning, event="config_warning")

    def on_action(self, note: Note) -> None:
        say(note)

    def hand_over(self, handover: Handover) -> None:
        LOGS.writer.flush(FLUSH_SECONDS)

    def amend_status(self, status: Document) -> None:
        status["log_lines_dropped"] = LOGS.writer.dropped


def as_text(record: Document) -> str:
    pid = f"[{record['pid']}]" if record.get("pid") else ""
    if "pool" in record:
        subject = record["pool"] + (f"/{record['queue']}" if "queue" in record else "") + f"{pid}: "
    else:
        subject = f"connection {record['connection']}: " if "connection" in record else ""
    return CONTROL_CHARACTERS.sub(
        _escaped, f"{record['time']} {record['level']:5} {subject}{record['message']}"
    )


@implementer(ILogObserver)
class Logs:
    def __init__(self) -> None:
        self.json = False
        self.recent: deque[Document] = deque(maxlen=RECENT_EVENTS)
        self.writer = LogWriter(STDOUT, self._describe_loss)

    def __call__(self, event: LogEvent) -> None:
        if record := _record(event):
            self.writer.write(self._line(record))

    def remember(self, event: LogEvent) -> None:
        """An observer of its own, so that it works beside twistd's --logfile too."""
        routine = event.get("event") in ROUTINE and event["log_level"] == LogLevel.info
        if not routine and (record := _record(event)):
            self.recent.append(record)

    def worker_output(self, pool: str, queue: str, pid: int, lines: bytes) -> None:
        if not self.writer.has_room(from_worker=True):
            self.writer.drop(lines.count(b"\n") + 1)
            return
        text = lines.decode(errors="backslashreplace").replace("\r\n", "\n").removesuffix("\r")
        record = {
            "time": _timestamp(time.time()),
            "level": "out",
            "event": "output",
            "pool": pool,
            "queue": queue,
            "pid": pid,
        }
        if self.json:
            encoded = b"".join(self._line({**record, "message": line}) for line in text.split("\n"))
        else:
            prefix = as_text({**record, "message": ""})
            encoded = (
                prefix + CONTROL_BUT_NEWLINE.sub(_escaped, text).replace("\n", "\n" + prefix) + "\n"
            ).encode()
        self.writer.write(encoded)

    def _line(self, record: Document) -> bytes:
        return (msgspec.json.encode(record) if self.json else as_text(record).encode()) + b"\n"

    def _describe_loss(self, lines: int) -> bytes:
        message = f"{lines} lines were dropped because the log was not being read fast enough"
        return self._line(
            {"time": _timestamp(time.time()), "level": "warn", "event": "log_dropped", "message": message}
        )


# A process has one stdout, and twistd asks for its observer by name, with no arguments.
LOGS = Logs()


def observer() -> Logs:
    return LOGS


def _record(event: LogEvent) -> Document | None:
    """None for Twisted's own chatter."""
    level = event["log_level"]
    if level < LogLevel.warn and not event.get("log_namespace", "").startswith("queen."):
        return None
    message = event["text"] if event.get("log_format") == "{text}" else formatEvent(event)
    if "log_failure" in event:
        message += "\n" + event["log_failure"].getTraceback()
    return {
        "time": _timestamp(event["log_time"]),
        "level": "error" if level == LogLevel.critical else level.name,
        "event": event.get("event", "internal"),
        **{name: event[name] for name in FIELDS if event.get(name) is not None},
        "message": message.encode(errors="backslashreplace").decode(),
    }


def _timestamp(epoch: float) -> str:
    return f"{iso(epoch)[:-1]}.{int(epoch % 1 * 1000):03}Z"


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
