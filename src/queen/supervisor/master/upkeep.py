"""Checks that the ground is still there: the state directory, and the release that workers start in."""

import math
import os

from twisted.logger import Logger

from queen.supervisor.control.server import ControlSocket
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Trouble
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.locks import Ownership
from queen.supervisor.state.worker_files import WorkerFiles

# The whole path is walked this often, and always before a control file is read.
VERIFY_SECONDS = 2
EXPORT_AGAIN_SECONDS = 10

log = Logger()


class Upkeep:
    def __init__(
        self,
        engine: Engine,
        ownership: Ownership,
        files: WorkerFiles,
        socket: ControlSocket,
        commands: Commands,
        deploys: Deploys,
        has_export: bool,
    ) -> None:
        self.state_failed = False
        self._engine, self._ownership, self._files, self._socket = engine, ownership, files, socket
        self._trouble = Trouble("worker_files", "new workers have all their directories again")
        self._commands, self._deploys, self._has_export = commands, deploys, has_export
        self._verified_at = self._exported_at = -math.inf

    def check(self) -> None:
        now = self._engine.now()
        if now - self._verified_at >= VERIFY_SECONDS and self.is_trusted():
            self._verified_at = now
            self._prepare_files()
            self._follow_release(now)
            self._socket.mend()

    def is_trusted(self) -> bool:
        """A directory that others can write, or that a second master could take, ends this master."""
        if not self.state_failed:
            try:
                self._ownership.verify()
            except StateError as error:
                self.state_failed = True
                log.error("{text}", text=str(error), event="state_failed")
                if self._engine.policy.state != "terminating":
                    self._commands.terminate("for lack of a safe state directory")
        return not self.state_failed

    def _prepare_files(self) -> None:
        if missing := self._files.prepare():
            self._trouble.report(f"cannot make the directory {missing[0]}, so workers cannot report there")
        else:
            self._trouble.clear()

    def _follow_release(self, now: float) -> None:
        cwd = self._engine.policy.config.cwd
        due = self._has_export and now - self._exported_at >= EXPORT_AGAIN_SECONDS and not self._deploys.busy
        if due and self._engine.policy.state != "terminating" and not os.path.isdir(cwd):
            self._exported_at = now
            log.warn("{cwd} is gone; exporting the configuration again", event="release_gone", cwd=cwd)
            # Its workers have no code left to load, so a gap is better than keeping them.
            self._commands.reload_unattended(force=True)
