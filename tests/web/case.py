"""A real master with HTTP on, and a client for it."""

import contextlib
import http.client
import json
import socket
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.browser import Browser
from tests.support.master import MasterCase

MARKUP = "<img/src=x>&amp;"
COLOURS_DRAWN = """
const canvas = document.querySelectorAll("canvas")[arguments[0]];
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
return [...new Set(new Uint32Array(data.buffer).map((pixel) => pixel & 0xffffff))];
"""


class Reply(NamedTuple):
    code: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Client:
    """Finds the server and its token as an operator does."""

    def __init__(self, master):
        self.link = master.do("dashboard").strip()
        self.url, token = self.link.split("#token=")
        self.token, self.address = unquote(token), urlsplit(self.url)

    def anonymous(self, path, method="GET", body=None, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        with contextlib.closing(http.client.HTTPConnection(self.address.netloc, timeout=30)) as connection:
            connection.request(method, path, body, named)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def ask(self, path, method="GET", body=None, **headers):
        return self.anonymous(path, method, body, Authorization=f"Bearer {self.token}".encode(), **headers)

    def post(self, command, **target):
        return self.ask(f"/api/{command}", "POST", json.dumps(target))

    def probes(self):
        return [self.anonymous(path).code for path in ("/livez", "/readyz", "/readyz?capacity")]

    def samples(self):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The values of the samples that have these labels."""
        return [s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]

    def connect(self):
        return socket.create_connection((self.address.hostname, self.address.port), timeout=30)


class WebCase(MasterCase):
    def serve(self, pools, urls=None, http=None, **top):
        master = self.start(pools, urls, http={"listen": "127.0.0.1:0", **(http or {})}, **top)
        return master, Client(master)


class PageCase(WebCase):
    """A test fails if the page raises an error or breaches its content policy."""

    def setUp(self):
        self.browser = Browser.start(self)
        self.addCleanup(lambda: self.assertEqual(self.browser.faults(), []))

    def has_drawn(self, chart, name):
        colour = self.browser.run("return cssColor(arguments[0])", name)
        wanted = bytes.fromhex(colour[1:])
        # A translucent pixel comes back a shade off.
        return any(
            all(abs(a - b) <= 2 for a, b in zip(pixel.to_bytes(3, "little"), wanted, strict=True))
            for pixel in self.browser.run(COLOURS_DRAWN, chart)
        )
