"""An HTTPS server on loopback, with a CA of its own, that serves a folder."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.broker import request
from tests.support.https import Authority


class HttpsServer:
    """`redirects` maps a path to a Location, and `raw` maps one to the bytes of its whole answer.

    Given a `broker`'s URL, it passes reads of /api/ on to it.
    """

    def __init__(self, case, folder, certified_name="127.0.0.1", broker=None):
        self.redirects, self.raw, self.requests, self.broker = {}, {}, [], broker
        authority = Authority(case.folder())
        context, self.ca_file = authority.server_context(certified_name), authority.path

        server = _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.fixture = self
        self.url = f"https://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        case.addCleanup(server.server_close)
        case.addCleanup(server.shutdown)


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """Clients that refuse our certificate hang up, as they should."""


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        fixture = self.server.fixture
        fixture.requests.append(self.path)
        if self.path in fixture.raw:
            self.wfile.write(fixture.raw[self.path])
        elif self.path in fixture.redirects:
            self.send_response(302)
            self.send_header("Location", fixture.redirects[self.path])
            self.end_headers()
        elif fixture.broker and self.path.startswith("/api/"):
            status, answer = request(fixture.broker, "GET", self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
        else:
            super().do_GET()

    def log_message(self, *arguments):
        pass
