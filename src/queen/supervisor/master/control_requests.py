"""Applies the requests that arrive in `control.json`."""

import time
from collections.abc import Callable

from twisted.logger import Logger

from queen.supervisor.master.commands import Commands
from queen.supervisor.master.loops import Trouble
from queen.supervisor.policy.roll import Refused
from queen.supervisor.state import control_file
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.locks import Ownership

log = Logger()


class ControlRequests:
    def __init__(self, ownership: Ownership, commands: Commands, is_trusted: Callable[[], bool]) -> None:
        self._ownership, self._is_trusted = ownership, is_trusted
        self._actions: dict[str, Callable[[], str]] = {
            "pause": commands.pause,
            "continue": commands.resume,
            "terminate": commands.terminate,
        }
        self._last_nonce: str | None = None
        self._trouble = Trouble("control_file", "control.json can be read again")

    def poll(self) -> None:
        if not (self._ownership.directory.exists(control_file.CONTROL) and self._is_trusted()):
            return
        try:
            if content := control_file.take(self._ownership.directory):
                instance = self._ownership.instance_id
                command, self._last_nonce = control_file.check(
                    content, instance, self._last_nonce, time.time()
                )
                self._actions[command]()
        except (control_file.Dropped, Refused) as reason:
            log.warn("dropped a control request: {reason}", event="control_dropped", reason=str(reason))
        except (OSError, StateError) as error:
            self._trouble.report(f"cannot read control.json: {error}")
        else:
            self._trouble.clear()
