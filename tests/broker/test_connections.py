"""The private parts of Twisted's client that the connections rely on. Run this before raising its bound."""

from twisted.internet.defer import succeed
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from twisted.trial.unittest import SynchronousTestCase
from twisted.web.client import Agent
from twisted.web.http_headers import Headers

from queen.supervisor.broker.connections import HEAD_BYTES, BoundedConnectionPool

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n"


class ConnectionTests(SynchronousTestCase):
    """The test case stands in for the endpoint."""

    def setUp(self):
        self.connections, clock = [], Clock()
        self.agent = Agent.usingEndpointFactory(clock, self, BoundedConnectionPool(clock))

    def endpointForURI(self, uri):
        return self

    def connect(self, factory):
        connection = factory.buildProtocol(None)
        connection.makeConnection(StringTransport(lenient=True))
        self.connections.append(connection)
        return succeed(connection)

    def ask(self, reply):
        response = self.agent.request(b"GET", b"http://queen.test/", Headers({"accept-encoding": ["gzip"]}))
        self.connections[-1].dataReceived(reply)
        return response

    def test_the_pool_uses_our_connections(self):
        response = self.successResultOf(self.ask(OK + b"set-cookie: a=b\r\ncontent-encoding: gzip\r\n\r\n"))
        [connection] = self.connections
        self.assertEqual(list(response.headers.getAllRawHeaders()), [])
        self.assertNotIn(b"gzip", connection.transport.value())
        self.assertIs(response.connection, connection.transport)

    def test_a_connection_is_used_again_and_each_head_is_bounded(self):
        for _ in range(3):
            self.successResultOf(self.ask(OK + b"x-more: 1\r\n" * (HEAD_BYTES // 20) + b"\r\n"))
        [connection] = self.connections
        self.assertFalse(connection.transport.disconnected)
        self.ask(OK + b"x-more: 1\r\n" * (HEAD_BYTES // 10))
        self.assertTrue(connection.transport.disconnected)
