"""The dashboard as one document.

A browser cannot put a bearer token on its request for a page or a script. So the page, which holds no data,
is the body of the 401, with its scripts and styles inside it. It then asks for the data with the token.
"""

import base64
import hashlib
import re
from pathlib import Path

from queen.supervisor.web.messages import Response

STATIC = Path(__file__).with_name("static")
LINKED = re.compile(
    r'<link rel="stylesheet" href="(?P<style>[^"]+)">|<script src="(?P<script>[^"]+)"></script>'
)
HTML = "text/html; charset=utf-8"
POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
CHALLENGE = {"www-authenticate": 'Bearer realm="queen-supervisor"'}


class Page:
    """Read at the start, since an upgrade may replace the files under a running master."""

    def __init__(self) -> None:
        self._hashes: dict[str, list[str]] = {"script": [], "style": []}
        html = LINKED.sub(self._inline, (STATIC / "index.html").read_text("utf-8")).encode()
        allowed = "".join(f"{tag}-src {' '.join(hashes)}; " for tag, hashes in self._hashes.items())
        headers = {"content-security-policy": allowed + POLICY}
        self.signed_in = Response(200, HTML, html, headers)
        self.signed_out = Response(401, HTML, html, headers | CHALLENGE)

    def _inline(self, link: re.Match[str]) -> str:
        tag = "script" if link["script"] else "style"
        content = (STATIC / link[tag]).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
        self._hashes[tag].append(f"'sha256-{digest}'")
        return f"<{tag}>{content}</{tag}>"
