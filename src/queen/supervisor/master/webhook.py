"""One POST to the webhook. It blocks: Twisted cannot tunnel through a proxy, and the standard library can."""

import ssl
from http.client import HTTPException
from urllib import request
from urllib.error import URLError
from urllib.parse import urlsplit

from queen.supervisor.access import in_ascii, request_headers
from queen.supervisor.trust import tls_context

LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unanswered(Exception):
    """Its message does not quote the URL, which is a secret."""


def post(url: str, content: bytes, seconds: float) -> tuple[int, int | None]:
    """The answer's status, and the delay that it asks for. No redirect is followed, and no body is read."""
    parts = urlsplit(in_ascii(url))
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    own = {"Content-Type": "application/json", "User-Agent": "queen-supervisor"}
    headers = {name.decode(): value.decode() for name, value in request_headers(url, None, own).items()}
    proxies = {} if parts.hostname in LOOPBACK else request.getproxies_environment()
    proxied = parts.scheme in proxies and not request.proxy_bypass(urlsplit(address).netloc)
    try:
        opener = request.OpenerDirector()
        opener.add_handler(request.ProxyHandler(proxies))
        opener.add_handler(request.UnknownHandler())
        opener.add_handler(request.HTTPHandler())
        opener.add_handler(request.HTTPSHandler(context=tls_context()))
        with opener.open(request.Request(address, content, headers), timeout=seconds) as answer:
            delay = answer.headers.get("retry-after", "").strip()
            return answer.status, int(delay[:9]) if delay.isdecimal() else None
    except (OSError, HTTPException, ValueError) as error:
        raise Unanswered(_words(error) + f", by way of {parts.scheme}_proxy" * proxied) from None


def _words(error: object) -> str:
    error = error.reason if isinstance(error, URLError) else error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS failed: {error.verify_message}; SSL_CERT_FILE can name a private CA"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "not a valid address or answer"
