"""Who may ask: the bearer of a token, from no other site.

There are no cookies, so a browser adds no credential by itself. The page keeps the token in storage that only
its own origin can read, which leaves a page of another site, or of a name rebound to this address, with none.
"""

import hmac
from collections.abc import Callable
from contextlib import suppress

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.state.directory import StateError
from queen.supervisor.web.messages import Request

REREAD_SECONDS = 1


class Token:
    """Follows its file, so that a rotated Secret needs no restart."""

    def __init__(self, read: Callable[[], str], now: Callable[[], float]) -> None:
        self._read, self._now = read, now
        self._token, self._read_at = read(), now()

    def admits(self, request: Request) -> bool:
        if self._now() - self._read_at >= REREAD_SECONDS:
            self._read_at = self._now()
            with suppress(ConfigError, StateError):
                self._token = self._read()
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode("latin-1").strip(), self._token.encode()
        )


def is_cross_site(request: Request) -> bool:
    """Matters behind a proxy that signs users in by a cookie and adds the token itself."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers send that header only to https and to localhost.
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
