"""Endpoints, credentials and secrets, by the same rules for the master and its workers. There is no I/O."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import unquote, urlsplit

T = TypeVar("T")

REDACTED = "[redacted]"
# After these answers a token file is read again, since it may have been rotated.
UNAUTHORISED = (401, 403)

is_header_name = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII).fullmatch
is_header_value = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]*").fullmatch
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?(/[^ ?#\\]*)?", re.IGNORECASE)
SECRET_WORD = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private)[_-]?key)"
# The first group of each stays, and the rest of the match is a secret.
_SHAPES = (
    # scheme://user:SECRET@host
    r"(://[^\s/:@]*:)[^\s/]+(?=@)",
    # password=SECRET, and 'password': 'SECRET'. A bare word after a colon is prose: "bad token: expired".
    rf"""(?i)({SECRET_WORD}(?:=|["']?\s?[:=]\s?(?=b?["'])))(?:b?"[^"]*"?|b?'[^']*'?|[^\s&"']+)""",
    # Bearer SECRET, but not "Basic authentication".
    r"(\b(?:Bearer|Basic) )(?![A-Za-z][a-z]*\b)[\w.~+/=-]{8,}",
)


def is_endpoint(url: str) -> bool:
    try:
        return bool(url.isprintable() and _ENDPOINT.fullmatch(in_ascii(url))) and urlsplit(url).port != 0
    except ValueError:
        return False


def in_ascii(url: str) -> str:
    if url.isascii():
        return url
    from hyperlink import URL  # Slow to import, and seldom needed.

    return URL.from_text(url).to_uri().to_text()


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1).rstrip("/")


def failover_order(endpoints: Sequence[T], answered_last: T) -> list[T]:
    return sorted(endpoints, key=lambda endpoint: endpoint is not answered_last)


def is_token(text: str) -> bool:
    return text != "" and text.isprintable() and " " not in text


def token_in(content: bytes) -> str:
    """The token that a file holds. Raises ValueError with what to mend."""
    if not (token := content.decode("utf-8-sig", "surrogateescape").strip()):
        raise ValueError("the file is empty; put the token in it")
    if not is_token(token):
        raise ValueError("the file must hold the token alone: one line of UTF-8, with no spaces")
    return token


def request_headers(url: str, token: str | None, headers: Mapping[str, str]) -> dict[bytes, bytes]:
    """A token wins over a login in the URL, and that over an Authorization header."""
    sent = {name.lower(): value for name, value in headers.items()}
    if token or _login(url):
        sent["authorization"] = f"Bearer {token}" if token else f"Basic {_login(url)}"
    return {name.encode(): value.encode().strip() for name, value in sent.items()}


def without_secrets(text: str, token: str | None, headers: Mapping[str, str], urls: Iterable[str]) -> str:
    """For words that are not ours, such as a proxy's or a job's. Call it before cutting a text short."""
    secrets = {token or "", *(value.strip() for value in headers.values())}
    secrets |= {secret.rpartition(" ")[2] for secret in secrets}  # "Basic x" may be echoed as "x".
    secrets |= {part for url in urls for part in (_login(url), urlsplit(url).password or "")}
    secrets |= {form for secret in secrets for form in (unquote(secret), json.dumps(secret)[1:-1])}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED) if len(secret) > 3 else text  # Shorter ones are in any text.
    return text


def without_what_looks_secret(text: str, known: Iterable[str]) -> str:
    """For a job's error, which may quote secrets of the application that nobody has told us of."""
    text = without_secrets(text, None, {secret: secret for secret in known}, ())
    for shape in _SHAPES:
        text = re.sub(shape, rf"\1{REDACTED}", text)
    return text


def _login(url: str) -> str:
    user, password = urlsplit(url).username or "", urlsplit(url).password or ""
    return b64encode(unquote(f"{user}:{password}").encode()).decode() if user or password else ""
