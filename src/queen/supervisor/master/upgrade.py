"""The old master's part of an upgrade: have the installed version check itself, and then become it.

`exec` keeps the pid, and with it the children, the lock and the listening sockets. Workers go on taking jobs
throughout. The new master begins with this one's configuration and workers, and rolls them as in a restart.
"""

import os
import signal
from collections.abc import Mapping
from typing import NoReturn

from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import deferLater

from queen.supervisor import __version__
from queen.supervisor.config.export import EXPORT_SECONDS, ExportCommand
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.options import CHECK_UPGRADE, HANDOVER_FD, STOP_SIGNALS
from queen.supervisor.master.program import ARGUMENTS, installed_program
from queen.supervisor.master.releases import Releases
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.words import Refused
from queen.supervisor.state.handover import Checked, Handover, as_file, decode

CHECK_SECONDS = EXPORT_SECONDS + 30
# How long to wait for a moment at which nothing is half done. Supervision goes on meanwhile.
QUIET_SECONDS = 10
LOOK_SECONDS = 0.005
SHOWN_CHARACTERS = 4000
ANSWER = b'{"program"'
# They wait until the new master has handlers for them.
HELD_SIGNALS = (*STOP_SIGNALS, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Upgrade(Part):
    def __init__(
        self, clock: IReactorTime, reader: SourceReader, releases: Releases, environ: Mapping[str, str]
    ) -> None:
        self._clock, self._reader, self._releases, self._environ = clock, reader, releases, environ

    async def run(self) -> NoReturn:
        """Raises `Refused`, with nothing changed."""
        deployed = self._releases.deployed
        handover = Handover(1, __version__, self._reader.source, deployed.written, dict(deployed.targets))
        try:
            checked = handover.checked = await self._check(handover)
            until = self._clock.seconds() + QUIET_SECONDS
            while self._clock.seconds() < until and any(part.is_busy() for part in self.parent.parts):
                await deferLater(self._clock, LOOK_SECONDS)
            # In the order of a stop, since a part may still have work for one that started before it.
            for part in reversed(self.parent.parts):
                part.hand_over(handover)
            self._become(checked.program, handover)
        except (Refused, OSError) as error:
            raise Refused(f"{error}\nThe master carries on as version {__version__}.") from None

    async def _check(self, handover: Handover) -> Checked:
        program = installed_program()
        command = ExportCommand((*program, *ARGUMENTS, CHECK_UPGRADE), ".", self._environ)
        try:
            with as_file(handover) as file:
                code, output = await self._reader.run(command, CHECK_SECONDS, stdin=file)
        except ConfigError:
            raise Refused(f"{program[-1]} cannot be run; install it again") from None
        # Its answer is a line of its own. That holds secrets, so only what comes before is ever shown.
        said, _, answer = output.partition(b"\n" + ANSWER)
        if code == 0 and answer:
            return decode(ANSWER + answer.partition(b"\n")[0], Checked)
        if CHECK_UPGRADE.encode() in said:
            raise Refused("the installed version is too old to take over; restart the master to run it")
        words = said.decode(errors="replace").strip()[-SHOWN_CHARACTERS:].removeprefix("queen-supervisor: ")
        words = words.rpartition("\n")[2] if "Traceback (most recent call last)" in words else words
        ending = f"did not finish within {CHECK_SECONDS} s" if code is None else f"ended with status {code}"
        raise Refused(f"the installed version's check {ending}" + (f": {words}" if words else ""))

    def _become(self, program: list[str], handover: Handover) -> NoReturn:
        with as_file(handover) as file:
            kept = [*handover.descriptors, file.fileno()]
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, HELD_SIGNALS)
            try:
                if self.parent.unheard_signals:
                    raise Refused("the master has just had a signal, which it must heed first")
                for fd in kept:
                    os.set_inheritable(fd, True)
                os.execve(program[0], [*program, *ARGUMENTS], {**os.environ, HANDOVER_FD: str(file.fileno())})
            finally:
                for fd in kept:
                    os.set_inheritable(fd, False)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
