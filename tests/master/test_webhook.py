"""A message gets out through a proxy, and on a Python that knows no authorities."""

import os
import select
import socket
import socketserver
import threading
from http.client import parse_headers
from unittest import mock

import certifi

from queen.supervisor import trust
from queen.supervisor.master.webhook import Unanswered, post
from tests.support.case import Case
from tests.support.endpoint import Endpoint, answer
from tests.support.https import Authority

# Only the proxy knows where this name leads.
URL = "https://hooks.invalid/a-secret-part"


class Tunnel(socketserver.StreamRequestHandler):
    """Leads every CONNECT to the test's webhook."""

    def handle(self):
        line, headers = self.rfile.readline().decode(), parse_headers(self.rfile)
        self.server.asked.append((*line.split()[:2], headers["proxy-authorization"]))
        with socket.create_connection(self.server.target) as far:
            self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class WebhookTests(Case):
    def setUp(self):
        self.authority = Authority(self.folder())
        self.proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
        self.proxy.asked, self.proxy.daemon_threads = [], True
        self.proxy.handle_error = lambda *_: None
        threading.Thread(target=self.proxy.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.proxy.server_close)
        self.addCleanup(self.proxy.shutdown)
        self.addCleanup(trust._load_authorities.cache_clear)
        self.serve("hooks.invalid")

    def serve(self, name):
        tls = self.authority.server_context(name)
        self.hook = Endpoint.start(self, lambda request: answer(429, b"", retry_after=7), tls=tls)
        self.proxy.target = self.hook.server_address

    def post(self, url=URL, **variables):
        trust._load_authorities.cache_clear()
        proxy = f"http://me:pw@127.0.0.1:{self.proxy.server_address[1]}"
        variables = {"https_proxy": proxy, "SSL_CERT_FILE": str(self.authority.path), **variables}
        with mock.patch.dict(os.environ, variables, clear=True):
            return post(url, b"{}", 10)

    def test_the_proxy_is_asked_for_a_tunnel_and_sees_no_secret(self):
        self.assertEqual(self.post(no_proxy="example.invalid"), (429, 7))
        self.assertEqual(self.proxy.asked, [("CONNECT", "hooks.invalid:443", "Basic bWU6cHc=")])
        [request] = self.hook.requests
        self.assertEqual((request.path, request.body), ("/a-secret-part", b"{}"))
        self.assertNotIn("proxy-authorization", request.headers)

    def test_no_proxy_and_this_host_go_straight(self):
        connect = socket.create_connection
        self.patch(socket, "create_connection", lambda _, *rest: connect(self.hook.server_address, *rest))
        self.assertEqual(self.post(no_proxy="a.invalid,.hooks.invalid"), (429, 7))
        self.assertNotIn("proxy-authorization", self.hook.requests[0].headers)
        self.serve("127.0.0.1")
        self.assertEqual((self.post(self.hook.url), self.proxy.asked), ((429, 7), []))

    def test_a_python_without_authorities_has_those_that_pip_brought(self):
        self.patch(certifi, "where", lambda: str(self.authority.path))
        self.assertEqual(self.post(SSL_CERT_FILE=""), (429, 7))

    def test_a_fault_names_its_cause_and_the_proxy_but_no_secret(self):
        self.serve("another.invalid")
        words = str(self.assertRaises(Unanswered, self.post))
        self.assertRegex(words, "TLS failed.*by way of https_proxy")
        self.assertNotRegex(words, "secret|pw")
        self.assertEqual(self.hook.requests, [])
