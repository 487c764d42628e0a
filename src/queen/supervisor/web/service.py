"""The HTTP server's routes, who may use each, and its start."""

from collections.abc import Callable, Reversible

from twisted.logger import Logger

from queen.supervisor.config.listen import format_listen
from queen.supervisor.config.model import Http
from queen.supervisor.control.interface import Controls
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.documents import Document
from queen.supervisor.state.locks import Ownership
from queen.supervisor.web.access import Token, is_cross_site
from queen.supervisor.web.actions import Actions
from queen.supervisor.web.address import Address, current_token, generate_token, url_of, write_address
from queen.supervisor.web.listener import Listener, bind
from queen.supervisor.web.messages import Request, Response, text
from queen.supervisor.web.page import CHALLENGE, Page
from queen.supervisor.web.reports import Reports
from queen.supervisor.web.server import Answer, Server

READING = ("GET", "HEAD")

log = Logger()


class Web:
    """Making one takes the port and reads the token, or raises `StateError` or `ConfigError`."""

    def __init__(
        self,
        reactor: Reactor,
        settings: Http,
        ownership: Ownership,
        controls: Controls,
        events: Reversible[Document],
        has_fleet: Callable[[], bool],
    ) -> None:
        self._reactor, directory = reactor, ownership.directory
        self._socket = bind(settings.host, settings.port)
        self._bound = self._socket.getsockname()[:2]
        if settings.token_file is None:
            generate_token(directory)
        self._token = Token(lambda: current_token(directory, settings.token_file), reactor.seconds)
        self._unrecorded: str | None = None
        try:
            write_address(
                directory, Address(ownership.instance_id, url_of(*self._bound), settings.token_file)
            )
        except OSError as error:
            # A full disk must not keep the workers down.
            self._unrecorded = error.strerror
        self._page = Page()

        reports, actions = Reports(reactor, directory, controls, events, has_fleet), Actions(controls)
        self.published = reports.published
        self._probes: dict[str, Answer] = {"/livez": reports.live, "/readyz": reports.ready}
        self._routes: dict[str, tuple[tuple[str, ...], Answer]] = {
            "/metrics": (READING, reports.metrics),
            "/api/status": (READING, reports.status),
            "/api/overview": (READING, reports.overview),
            "/api/detail": (READING, reports.detail),
            "/api/fleet": (READING, reports.fleet),
            "/api/pause": (("POST",), actions.pause),
            "/api/continue": (("POST",), actions.resume),
            "/api/restart": (("POST",), actions.restart),
        }

    def start(self) -> None:
        """After the first status has been published."""
        server = Server(self._reactor, self._answer)
        Listener(self._reactor, self._socket, server, server.make_room).start()
        log.info(
            "probes, metrics and the dashboard are on http://{address}; queen-ctl dashboard signs you in",
            event="http_listening",
            address=format_listen(*self._bound),
        )
        if self._unrecorded:
            message = "cannot record that address ({cause}), so queen-ctl dashboard will not find it"
            log.warn(message, event="http_address_failed", cause=self._unrecorded)

    async def _answer(self, request: Request) -> Response:
        if request.method in READING and request.path in self._probes:
            return await self._probes[request.path](request)
        signed_in = self._token.admits(request)
        if request.method in READING and request.path == "/":
            return self._page.signed_in if signed_in else self._page.signed_out
        if not signed_in:
            return text(401, "a bearer token is needed", CHALLENGE)
        if is_cross_site(request):
            return text(403, "requests from other sites are refused")
        if request.path not in self._routes:
            return text(404, "not found")
        methods, answer = self._routes[request.path]
        if request.method not in methods:
            return text(405, f"use {methods[0]}", {"allow": ", ".join(methods)})
        return await answer(request)
