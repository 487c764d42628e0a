"""A real master with HTTP on, and a client for it."""

import contextlib
import http.client
import json
import socket
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.master import MasterCase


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
