"""Looks after the state directory and obeys its `control.json`."""

import math
import time

from twisted.logger import Logger

from queen.supervisor.control.server import ControlSocket
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.loops import Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.words import Refused
from queen.supervisor.state import control_file
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.handover import Handover
from queen.supervisor.state.locks import Ownership
from queen.supervisor.state.worker_files import WorkerFiles

# The whole path is checked this often, and always before a control file is read.
VERIFY_SECONDS = 2

log = Logger()


class StateUpkeep(Part):
    next_tick = -math.inf

    def __init__(
        self,
        ownership: Ownership,
        files: WorkerFiles,
        socket: ControlSocket,
        commands: Commands,
    ) -> None:
        self._ownership, self._files = ownership, files
        self._socket, self._commands = socket, commands
        self._files_trouble = Trouble("worker_files", "new workers have all their directories again")
        self._request_trouble = Trouble("control_file", "control.json can be read again")
        self._trusted, self._verified_at = True, -math.inf
        self._last_nonce: str | None = None
        self._upgraded = False

    def startService(self) -> None:
        if not self._upgraded:
            self._files.clear()

    def is_busy(self) -> bool:
        # One is that of the upgrade itself.
        return len(self._socket.sessions) > 1

    def hand_over(self, handover: Handover) -> None:
        if self.is_busy():
            raise Refused("another queen-ctl command is still running; try again when it has ended")
        owned, socket = self._ownership, self._socket.fileno()
        handover.ownership = handover.keep(owned.fd), owned.instance_id, owned.started_at
        handover.control_socket = socket and handover.keep(socket)
        self._files.hand_over(handover)

    def take_over(self, handover: Handover) -> None:
        self._upgraded, self._socket.inherited = True, handover.control_socket
        self._files.take_over(handover)

    def on_tick(self, now: float) -> None:
        if self._ownership.directory.exists(control_file.CONTROL) and self._is_trusted():
            self._obey_request()
        if now - self._verified_at >= VERIFY_SECONDS and self._is_trusted():
            self._verified_at = now
            self._socket.mend()
            if missing := self._files.prepare():
                self._files_trouble.report(
                    f"cannot make the directory {missing[0]}, so workers cannot report there"
                )
            else:
                self._files_trouble.clear()

    def _is_trusted(self) -> bool:
        """A directory that others can write, or that a second master could take, ends this master."""
        if self._trusted:
            try:
                self._ownership.verify()
            except StateError as error:
                self._trusted = False
                say(Note("error", "state_failed", str(error)))
                self._commands.shut_down("for lack of a safe state directory", exit_status=1)
        return self._trusted

    def _obey_request(self) -> None:
        commands, instance = self._commands, self._ownership.instance_id
        try:
            if content := control_file.take(self._ownership.directory):
                name, self._last_nonce = control_file.check(content, instance, self._last_nonce, time.time())
                {"pause": commands.pause, "continue": commands.resume}.get(name, commands.terminate)()
        except (control_file.Dropped, Refused) as reason:
            log.warn("dropped a control request: {reason}", event="control_dropped", reason=str(reason))
        except (OSError, StateError) as error:
            self._request_trouble.report(f"cannot read control.json: {error}")
        else:
            self._request_trouble.clear()
