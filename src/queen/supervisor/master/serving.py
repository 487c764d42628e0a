"""The HTTP server as a part of the master. Only a master that serves HTTP pays for importing it."""

import os
from collections.abc import Callable

from twisted.logger import Logger

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.model import Config
from queen.supervisor.control.interface import Controls
from queen.supervisor.master.beginning import Beginning
from queen.supervisor.master.logs import LOGS
from queen.supervisor.master.options import Options
from queen.supervisor.master.tree import Part
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.directory import StateError
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover

log = Logger()


class Serving(Part):
    """Making one takes the port, or raises `StateError` or `ConfigError`."""

    def __init__(
        self,
        reactor: IReactor,
        options: Options,
        begun: Beginning,
        controls: Controls,
        config: Callable[[], Config],
    ) -> None:
        http, handover, self._web, self._fault = options.http_of(config()), begun.handover, None, ""
        inherited, old = (
            (handover.http_socket, options.http_of(handover.written)) if handover else (None, None)
        )
        if inherited is not None and not (http and old and (http.host, http.port) == (old.host, old.port)):
            os.close(inherited)
            inherited = None
        if http is None:
            return
        from queen.supervisor.web.service import Web

        try:
            self._web = Web(
                reactor,
                http,
                begun.ownership,
                controls,
                LOGS.recent,
                lambda: bool(config().remote_status),
                inherited,
            )
        except (ConfigError, StateError) as error:
            # It worked a moment ago, in the upgrade's check. Now the workers matter more.
            if handover is None:
                raise
            self._fault = f"{error}; mend that, and run queen-ctl upgrade again"

    def startService(self) -> None:
        if self._web:
            self._web.start()
        elif self._fault:
            log.error("{text}", text=self._fault, event="http_failed")

    def on_status(self, status: Document) -> None:
        if self._web:
            self._web.published(status)

    def is_busy(self) -> bool:
        return self._web is not None and self._web.is_answering()

    def hand_over(self, handover: Handover) -> None:
        handover.http_socket = handover.keep(self._web.fileno()) if self._web else None
