"""Fits the queen-mq SDK to a supervised process.

The worker uses the SDK's HTTP client and not its `Queen` facade, which cannot set a lease's length,
turns a failed pop into an empty one, and can only be made on the main thread.
"""

import logging
import os
import ssl
import sys
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import httpx
from queen import Queen
from queen.http import HttpClient

in_own_request = ContextVar("in_own_request", default=False)


@cache
def prepare() -> None:
    """Call before the application is imported."""
    # A job that makes a client to push more jobs would get handlers that exit mid-job on SIGTERM.
    Queen._setup_graceful_shutdown = lambda self: None  # type: ignore[method-assign]
    # httpx logs each request at INFO, which would fill the application's log with our polls.
    logging.getLogger("httpx").addFilter(lambda record: not in_own_request.get())
    # httpcore tries this import several times a request, and searches the whole path when it is missing.
    if find_spec("sniffio") is None:
        sys.modules["sniffio"] = None  # type: ignore[assignment]


def client(url: str, headers: dict[bytes, bytes]) -> HttpClient:
    """A client for one endpoint that makes one attempt: retries depend on the lease and on SIGTERM."""
    context = trusted_authorities() if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return HttpClient(
        base_url=url,
        headers=headers,  # type: ignore[arg-type]
        retry_attempts=1,
        retry_429={"max_attempts": 1},
        transport=httpx.AsyncHTTPTransport(verify=context),  # type: ignore[arg-type]
    )


def trusted_authorities() -> ssl.SSLContext:
    """httpx's default context. Loading it takes tens of milliseconds, so every client shares one."""
    return _load_authorities(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _load_authorities(*cache_key: str | None) -> ssl.SSLContext:
    return httpx.create_ssl_context()
