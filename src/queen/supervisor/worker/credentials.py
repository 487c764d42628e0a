"""What authenticates the worker, and keeping it out of messages."""

from base64 import b64encode
from pathlib import Path
from urllib.parse import unquote, urlsplit

from queen.supervisor.worker.settings import HEADER_VALUE, Settings


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token = settings.bearer_token
        self.file_problem: str | None = None
        self.refresh()

    @property
    def can_change(self) -> bool:
        return self._settings.bearer_token_file is not None

    def refresh(self) -> bool:
        """Read the token file, if there is one, and say whether it holds a new token."""
        path = self._settings.bearer_token_file
        if path is None:
            return False
        try:
            token = Path(path).read_text("latin-1").strip()
        except OSError as error:
            self.file_problem = f"cannot read the token file {path}: {error.strerror}"
            return False
        if not token or not HEADER_VALUE.fullmatch(token):
            self.file_problem = f"the token file {path} does not hold one line of ASCII"
            return False
        changed, self._token, self.file_problem = token != self._token, token, None
        return changed

    def headers(self, url: str) -> dict[str, str]:
        headers = {name.lower(): value for name, value in self._settings.headers.items()}
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        elif login := _basic_login(url):
            headers["authorization"] = f"Basic {login}"
        return headers

    def redact(self, text: str) -> str:
        """`text` without our secrets, for the words of a broker or proxy that echoes a request."""
        secrets = [self._token, *self._settings.headers.values()]
        for url in self._settings.urls:
            secrets += [_basic_login(url), unquote(urlsplit(url).password or "")]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "[redacted]")
        return text


def _basic_login(url: str) -> str | None:
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return None
    return b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
