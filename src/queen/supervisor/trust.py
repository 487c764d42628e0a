"""Whom to trust over TLS, for the worker, the webhook and the master's broker client."""

import os
import ssl
from contextlib import suppress
from functools import cache


def tls_context() -> ssl.SSLContext:
    return _load_authorities(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


@cache
def _load_authorities(file: str | None, directory: str | None) -> ssl.SSLContext:
    """This takes tens of milliseconds, so every connection shares the result."""
    context = ssl.create_default_context(cafile=file, capath=directory)
    # Python 3.13 made this the default. It refuses plain private CAs that the master's broker client accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if bundle := extra_authorities():
        context.load_verify_locations(bundle)
    return context


def extra_authorities() -> str | None:
    """For a system that has none where OpenSSL looks, as macOS, unless the environment names its own."""
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        with suppress(ImportError):
            import certifi

            return certifi.where()
    return None
