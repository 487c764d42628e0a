"""What a master must remember for the next one: one small file, with a section for each part that needs it.

Times in it must be on the wall clock, since it outlasts a reboot. A section that this version does not know
is kept as it is.
"""

import threading
from typing import Any, Literal, TypeVar

import msgspec
from twisted.internet.defer import Deferred, maybeDeferred, succeed
from twisted.python.failure import Failure

from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.reactor import IReactor, Timer, in_thread
from queen.supervisor.state.directory import StateDirectory, StateError
from queen.supervisor.state.handover import Handover

T = TypeVar("T")

NOTEBOOK = "notebook.json"
NOTEBOOK_BYTES = 4 * 2**20
RETRY_SECONDS = 1
# Neither a command nor a stop waits longer for the disk.
SAVE_SECONDS = 2


class File(msgspec.Struct):
    version: Literal[1]
    sections: dict[str, Any]


class Notebook(Part):
    def __init__(self, reactor: IReactor, directory: StateDirectory) -> None:
        self.sections: dict[str, Any] = {}
        # Why some of what the last master wrote is lost.
        self.damage: str | None = None
        self._reactor, self._directory, self._soon = reactor, directory, Timer(reactor, self._save)
        self._trouble = Trouble("notebook_write", f"{NOTEBOOK} is being written again")
        # Only a thread that holds the lock replaces what is known to be on the disk.
        self._saved, self._storing = self.sections, threading.Lock()

    def load(self) -> None:
        try:
            content = self._directory.read(NOTEBOOK, NOTEBOOK_BYTES)
            self.sections = self._saved = msgspec.json.decode(content, type=File).sections
        except FileNotFoundError:
            pass
        except (OSError, StateError, ValueError, RecursionError) as error:
            self.damage = str(error)

    def read(self, section: str, shape: type[T]) -> T:
        """`shape` is a Struct whose defaults stand for whatever was not written."""
        try:
            return msgspec.convert(self.sections.get(section, {}), shape, str_keys=True)
        except msgspec.ValidationError as error:
            self.damage = f"{section}: {error}"
            return shape()

    def write(self, section: str, value: object) -> None:
        """Returns at once. Only a change reaches the disk."""
        if (plain := msgspec.json.decode(msgspec.json.encode(value))) != self.sections.get(section):
            self.sections = {**self.sections, section: plain}
            self._soon.within(RETRY_SECONDS if self._trouble.fault else 0)

    def saved(self) -> Deferred[str | None]:
        """Fires with None once all that was written is on the disk, or else with the reason."""
        self._save().chainDeferred(answer := Deferred[str | None]())
        return answer.addTimeout(SAVE_SECONDS, self._reactor, lambda *_: "the disk is slow")

    stopService = saved

    def is_busy(self) -> bool:
        return self._saved is not self.sections and not self._trouble.fault

    def hand_over(self, handover: Handover) -> None:
        handover.notebook = self.sections

    def take_over(self, handover: Handover) -> None:
        """The file may be behind."""
        self._soon.within(0)

    def _save(self) -> Deferred[str | None]:
        self._soon.cancel()
        if self._saved is self.sections:
            return succeed(None)
        stored = maybeDeferred(in_thread, self._reactor, self._store)
        return stored.addCallbacks(lambda _: self._trouble.clear(), self._failed)

    def _store(self) -> None:
        with self._storing:
            if (sections := self.sections) is not self._saved:
                self._directory.write(NOTEBOOK, msgspec.json.encode(File(1, sections)), durably=True)
                self._saved = sections

    def _failed(self, failure: Failure) -> str:
        fault = getattr(failure.value, "strerror", None) or str(failure.value)
        self._trouble.report(f"cannot write {NOTEBOOK} ({fault}); a new master would miss later orders")
        self._soon.within(RETRY_SECONDS)
        return fault
