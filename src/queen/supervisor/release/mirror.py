"""A release under a URL: HTTPS only, redirects included."""

import ssl
from http.client import HTTPException, HTTPMessage
from typing import IO, TextIO
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from queen.supervisor import __version__
from queen.supervisor.release.errors import InstallError
from queen.supervisor.release.local import CHUNK_BYTES, Chunks
from queen.supervisor.release.manifest import NAME, Archive
from queen.supervisor.release.progress import with_progress

SILENCE_SECONDS = 30


class Mirror:
    """Messages name the host alone, because the rest of a URL may hold a token."""

    def __init__(self, base_url: str, progress: TextIO) -> None:
        self._host = _https_host(base_url, "--base-url")
        if "?" in base_url or "#" in base_url:
            raise InstallError("--base-url names a directory, so it cannot have a query or a fragment")
        self._base_url, self._progress = base_url.rstrip("/"), progress

    def manifest(self) -> Chunks:
        return self._download(NAME)

    def archive(self, archive: Archive) -> Chunks:
        return with_progress(self._download(archive.name), archive.name, archive.size, self._progress)

    def _download(self, name: str) -> Chunks:
        request = Request(f"{self._base_url}/{name}", headers={"User-Agent": f"queen-install/{__version__}"})
        try:
            with build_opener(_HttpsRedirects).open(request, timeout=SILENCE_SECONDS) as response:
                while chunk := response.read1(CHUNK_BYTES):
                    yield chunk
        except (OSError, HTTPException, ValueError) as error:
            raise InstallError(f"cannot download {name} from {self._host}: {_cause(error)}") from None


class _HttpsRedirects(HTTPRedirectHandler):
    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        # Otherwise urllib would read the redirect's body, however long, into memory.
        fp.close()
        _https_host(newurl, "a redirect from the mirror")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _https_host(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme == "https" and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isascii() or not url.isprintable() or " " in url:
        raise InstallError(f"{what} must be a valid https:// URL")
    if "@" in parts.netloc:
        raise InstallError(f"{what} must not hold a user name or password")
    return parts.netloc


def _cause(error: object) -> str:
    if isinstance(error, HTTPError):
        error.close()
        return f"HTTP {error.code}" + (", a redirect that loops or is not HTTPS" if error.code < 400 else "")
    if isinstance(error, URLError):
        return _cause(error.reason)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); SSL_CERT_FILE can name a private CA"
    if isinstance(error, TimeoutError):
        return f"no answer for {SILENCE_SECONDS} s"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "the answer is not valid HTTP, or was cut short"
