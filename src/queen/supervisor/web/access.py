"""Who may ask: the bearer of a token, from no other site.

There are no cookies, so a browser adds no credential by itself. The page keeps the token in storage that only
its own origin can read, which leaves a page of another site, or of a name rebound to this address, with none.
"""

import hmac
from collections.abc import Callable

from twisted.logger import Logger

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.state.directory import StateError
from queen.supervisor.web.messages import Request

REREAD_SECONDS = 1

log = Logger()


class Token:
    """Follows its file, so that a rotated Secret needs no restart, and a deleted one admits nobody."""

    def __init__(self, read: Callable[[], str], now: Callable[[], float]) -> None:
        self._read, self._now = read, now
        self._token: str | None = read()
        self._read_at = now()

    def for_onlookers(self) -> str:
        """A second token, which changes with this one and does not give it away."""
        return hmac.new((self._token or "").encode(), b"read-only", "sha256").hexdigest()

    def admits(self, request: Request, onlooker: bool = False) -> bool:
        if self._now() - self._read_at >= REREAD_SECONDS:
            self._read_at = self._now()
            self._follow()
        if self._token is None:
            return False
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode("latin-1").strip(), (self.for_onlookers() if onlooker else self._token).encode()
        )

    def _follow(self) -> None:
        had = self._token
        try:
            self._token = self._read()
        except (ConfigError, StateError) as error:
            self._token = None
            if had:
                message = f"a token is refused until its file holds one again: {' '.join(str(error).split())}"
                log.warn("{text}", text=message, event="token_failed")
        if self._token and not had:
            log.info("the token's file can be read again", event="token_recovered")


def is_cross_site(request: Request) -> bool:
    """Matters behind a proxy that signs users in by a cookie and adds the token itself."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers send that header only to https and to localhost.
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
