import contextlib
import os
import socket
import ssl
import threading

from queen.supervisor.worker.broker import http
from tests.support.case import Case
from tests.support.https import Authority

REQUEST = b"GET / HTTP/1.1\r\n\r\n"
LARGE = bytes(range(256)) * 1000


def sized(body):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


class ConnectionTests(Case):
    def serving(self, *connections, tls=None):
        """Each of `connections` is the answers to give on one, which is then closed."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)

        def serve():
            for answers in connections:
                with contextlib.suppress(OSError):
                    peer = listener.accept()[0]
                    with tls.wrap_socket(peer, server_side=True) if tls else peer as peer:
                        for answer in answers:
                            peer.recv(4096)
                            peer.sendall(answer)

        threading.Thread(target=serve, daemon=True).start()
        connection = http.Connection(f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}")
        self.addCleanup(connection.close)
        return connection

    def ask(self, connection):
        connection.send(REQUEST, 20)
        return connection.receive(20)

    def test_each_way_of_framing_a_body(self):
        chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
        empty, unsized = b"HTTP/1.1 204 No Content\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\nrest"
        connection = self.serving([sized(LARGE), chunked, empty, unsized])
        self.assertEqual([self.ask(connection) for _ in range(4)], [LARGE, b"ab", b"", b"rest"])

    def test_a_connection_that_was_closed_while_idle_is_made_again(self):
        connection = self.serving([sized(b"a")], [sized(b"b")])
        self.assertEqual([self.ask(connection), self.ask(connection)], [b"a", b"b"])

    def test_a_timeout_of_the_idle_connection_is_not_taken_for_the_answer(self):
        timed_out = b"HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n"
        connection = self.serving([sized(b"a"), timed_out], [sized(b"b")])
        self.assertEqual([self.ask(connection), self.ask(connection)], [b"a", b"b"])

    def test_a_silence_ends_the_wait_and_the_answer_can_still_be_heard(self):
        connection = self.serving([b"", sized(b"late")])
        connection.send(REQUEST, 20)
        self.assertRaises(http.Silence, connection.receive, 0.05)
        self.assertEqual(self.ask(connection), b"late")

    def test_half_an_answer_or_no_http_is_an_error(self):
        for answer in (sized(b"abc")[:-1], b"", b"SSH-2.0\r\n", b"HTTP/1.1 100 Continue\r\n\r\n"):
            self.assertRaises(ConnectionError, self.ask, self.serving([answer]))

    def test_tls_checks_the_authority_and_the_name(self):
        authority = Authority(self.folder())

        def ask(name):
            return self.ask(self.serving([sized(LARGE)], tls=authority.server_context(name)))

        self.assertRaises(ssl.SSLCertVerificationError, ask, "127.0.0.1")
        self.patch(os, "environ", {"SSL_CERT_FILE": str(authority.path)})
        self.assertEqual(ask("127.0.0.1"), LARGE)
        self.assertRaises(ssl.SSLCertVerificationError, ask, "other.test")
