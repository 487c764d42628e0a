"""A loopback HTTP server that answers as a test says, however badly."""

import contextlib
import json
import socketserver
import threading
from http.client import parse_headers
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Stall(bytes):
    """Bytes after which the endpoint says no more, and keeps the connection open."""


def answer(status, body, **headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"content-length": len(content), "connection": "close", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Answer\r\n{lines}\r\n".encode() + content


def depth_of(pending):
    return answer(200, {"pending": pending})


class Endpoint(socketserver.ThreadingTCPServer):
    """`respond` gets a Request and returns raw bytes. It may be replaced at any time."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, respond, tls=None, address=("127.0.0.1", 0)):
        super().__init__(address, _Handler)
        self.respond, self.requests, self.stalled = respond, [], 0
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @classmethod
    def start(cls, case, respond, **options):
        endpoint = cls(respond, **options)
        case.addCleanup(endpoint.stop)
        return endpoint

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError, IndexError):
            path = self.rfile.readline().decode().split()[1]
            headers = {name.lower(): value for name, value in parse_headers(self.rfile).items()}
            request = Request(path, headers, self.rfile.read(int(headers.get("content-length", 0))))
            self.server.requests.append(request)
            reply = self.server.respond(request)
            self.wfile.write(reply)
            if isinstance(reply, Stall):
                self.server.stalled += 1
                try:
                    self.rfile.read()
                finally:
                    self.server.stalled -= 1
