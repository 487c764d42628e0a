"""The mail service, the partner's API and the webhook's receiver, on one loopback port."""

import collections
import contextlib
import json
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PARTNER_CALLS_A_SECOND = 5


class Services(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        # When each message came, and its body.
        self.messages = []
        self._hangs, self._mail_is_up = False, threading.Event()
        self._calls, self._counting = collections.Counter(), threading.Lock()
        self._mail_is_up.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    @contextlib.contextmanager
    def mail_down(self, hangs):
        """A caller that it has kept hanging is refused when it comes back."""
        self._hangs = hangs
        self._mail_is_up.clear()
        try:
            yield
        finally:
            self._mail_is_up.set()

    def mail(self, body):
        if self._mail_is_up.is_set():
            return HTTPStatus.OK
        if self._hangs:
            self._mail_is_up.wait()
        return HTTPStatus.SERVICE_UNAVAILABLE

    def partner(self, body):
        with self._counting:
            self._calls[second := int(time.time())] += 1
            admitted = self._calls[second] <= PARTNER_CALLS_A_SECOND
        return HTTPStatus.OK if admitted else HTTPStatus.TOO_MANY_REQUESTS

    def webhook(self, body):
        self.messages.append((time.time(), json.loads(body)))
        return HTTPStatus.OK


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        routes = {"/mail": self.server.mail, "/partner": self.server.partner, "/webhook": self.server.webhook}
        status = routes[self.path](self.rfile.read(int(self.headers.get("Content-Length", 0))))
        # The caller's worker may have been killed at its timeout.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *arguments):
        pass
