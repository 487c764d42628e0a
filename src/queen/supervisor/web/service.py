"""The HTTP server's routes, who may use each, and its start."""

from collections.abc import Callable, Reversible
from functools import partial

from twisted.logger import Logger

from queen.supervisor.config.files import read_token
from queen.supervisor.config.listen import format_listen
from queen.supervisor.config.model import Http
from queen.supervisor.control.interface import Controls
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document
from queen.supervisor.state.locks import Ownership
from queen.supervisor.web.access import Token, is_cross_site
from queen.supervisor.web.actions import Actions
from queen.supervisor.web.address import Address, current_token, generate_token, url_of, write_address
from queen.supervisor.web.listener import Listener
from queen.supervisor.web.messages import Request, Response, json, text
from queen.supervisor.web.page import CHALLENGE, Page
from queen.supervisor.web.reports import Reports
from queen.supervisor.web.server import Answer, Server

READ_METHODS = ("GET", "HEAD")

log = Logger()


class Web:
    """Making one takes the port and reads the tokens, or raises `StateError` or `ConfigError`."""

    def __init__(
        self,
        reactor: IReactor,
        settings: Http,
        ownership: Ownership,
        controls: Controls,
        events: Reversible[Document],
        has_fleet: Callable[[], bool],
        inherited: int | None = None,
    ) -> None:
        directory = ownership.directory
        self._server = Server(reactor, self._answer)
        self._listener = Listener(self._server, settings.host, settings.port, inherited)
        self._bound = self._listener.socket.getsockname()[:2]
        if settings.token_file is None:
            generate_token(directory)
        self._token = Token(lambda: current_token(directory, settings.token_file), reactor.seconds)
        self._read_token = None
        if settings.read_token_file:
            self._read_token = Token(partial(read_token, settings.read_token_file), reactor.seconds)
        address = Address(ownership.instance_id, url_of(*self._bound), settings.token_file)
        try:
            write_address(directory, address)
        except OSError as error:
            # A full disk must not keep the workers down.
            message = "cannot record the HTTP address ({cause}), so queen-ctl dashboard will not find it"
            log.warn(message, event="http_address_failed", cause=error.strerror)
        self._page = Page()

        reports, actions = Reports(reactor, directory, controls, events, has_fleet), Actions(controls)
        self.published = reports.published
        self._probes: dict[str, Answer] = {"/livez": reports.live, "/readyz": reports.ready}
        self._routes: dict[str, tuple[tuple[str, ...], Answer]] = {
            "/metrics": (READ_METHODS, reports.metrics),
            "/api/status": (READ_METHODS, reports.status),
            "/api/overview": (READ_METHODS, lambda request: reports.overview(not self._only_reads(request))),
            "/api/detail": (READ_METHODS, reports.detail),
            "/api/past": (READ_METHODS, reports.past),
            "/api/fleet": (READ_METHODS, reports.fleet),
            "/api/pause": (("POST",), partial(actions.run, controls.pause)),
            "/api/continue": (("POST",), partial(actions.run, controls.resume)),
            "/api/restart": (("POST",), partial(actions.run, partial(actions.deploy, controls.restart))),
            "/api/rollback": (("POST",), partial(actions.run, partial(actions.deploy, controls.rollback))),
            "/api/share": (("POST",), self._share),
        }

    def fileno(self) -> int:
        return self._listener.socket.fileno()

    def is_answering(self) -> bool:
        return bool(self._server.connections)

    def start(self) -> None:
        """After the first status has been published."""
        self._listener.startReading()  # type: ignore[no-untyped-call]
        log.info(
            "probes, metrics and the dashboard are on http://{address}; queen-ctl dashboard signs you in",
            event="http_listening",
            address=format_listen(*self._bound),
        )

    async def _answer(self, request: Request) -> Response:
        if request.method in READ_METHODS and request.path in self._probes:
            return await self._probes[request.path](request)
        only_reads = self._only_reads(request)
        signed_in = only_reads or self._token.admits(request)
        if request.method in READ_METHODS and request.path == "/":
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
        if only_reads and request.method not in READ_METHODS:
            return text(403, "this token may only read; queen-ctl dashboard gives one that may act")
        return await answer(request)

    def _only_reads(self, request: Request) -> bool:
        """True even if the two files have come to hold one token: a scraper must never be able to act."""
        by_file = self._read_token is not None and self._read_token.admits(request)
        return by_file or self._token.admits(request, onlooker=True)

    async def _share(self, request: Request) -> Response:
        return json({"token": self._token.for_onlookers()})
