"""A reverse proxy on loopback that ends TLS and serves the master under a prefix, as nginx might."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.https import Authority

PREFIX = "/ops/queen"
LONGEST_HEADER = 8192


class Proxy(ThreadingHTTPServer):
    def __init__(self, case, client):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.client, self.url = client, f"https://localhost:{self.server_port}{PREFIX}/"
        # Whether it times out on commands, after passing them on.
        self.impatient = False
        context = Authority(case.folder()).server_context("localhost")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)

    def handle_error(self, request, address):
        """Browsers drop connections that they opened ahead of need."""


class Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith(PREFIX) or any(len(v) > LONGEST_HEADER for v in self.headers.values()):
            return self.send_error(400)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        try:
            reply = self.server.client.anonymous(
                self.path.removeprefix(PREFIX), self.command, body, **headers
            )
        except OSError:
            return self.send_error(502)
        if self.server.impatient and self.command == "POST":
            return self.send_error(504)
        self.send_response(reply.code)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(reply.body)

    do_POST = do_GET

    def log_message(self, *words):
        pass
