"""The bounds on clients, on a clock of the test's own."""

import gzip

from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectionDone
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from twisted.python.failure import Failure
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.web import server
from queen.supervisor.web.messages import text

GET = b"GET /livez HTTP/1.1\r\nHost: a\r\n\r\n"


class ServerTests(SynchronousTestCase):
    def setUp(self):
        self.clock, self.asked, self.response = Clock(), [], text(200, "fine")
        self.factory = server.Server(self.clock, self.answer)

    async def answer(self, request):
        self.asked.append(request)
        return await self.response if isinstance(self.response, Deferred) else self.response

    def connect(self, *pieces):
        channel = self.factory.buildProtocol(None)
        channel.makeConnection(StringTransport(lenient=True))
        for piece in pieces:
            channel.dataReceived(piece)
        return channel

    def test_a_trickle_does_not_extend_the_time_to_ask(self):
        channel = self.connect()
        for byte in GET[: server.STAGE_SECONDS[server.Stage.RECEIVING]]:
            self.assertFalse(channel.transport.disconnected)
            channel.dataReceived(bytes([byte]))
            self.clock.advance(1)
        self.assertTrue(channel.transport.disconnected)

    def test_a_slow_command_is_waited_for_and_a_slow_reader_is_not(self):
        self.response = Deferred()
        channel = self.connect(GET)
        self.clock.advance(3600)
        self.response.callback(text(200, "restarted"))
        self.assertTrue(channel.transport.value().endswith(b"restarted\n"))
        self.assertFalse(channel.transport.disconnected)
        self.clock.advance(server.STAGE_SECONDS[server.Stage.SENDING])
        self.assertTrue(channel.transport.disconnected)

    def test_a_client_that_leaves_is_forgotten(self):
        self.response = Deferred()
        channel = self.connect(GET)
        channel.connectionLost(Failure(ConnectionDone()))
        self.response.callback(text(200, "late"))
        self.assertEqual(channel.transport.value(), b"")
        self.assertEqual((self.factory.connections, self.clock.getDelayedCalls()), (set(), []))

    def test_a_crowd_waits_a_moment_and_then_the_idle_make_way(self):
        self.response = Deferred()
        waiting = self.connect(GET)
        self.clock.advance(60)
        first = self.connect()
        self.clock.advance(0.01)
        rest = [self.connect() for _ in range(server.MOST_CONNECTIONS - 2)]
        self.assertFalse(self.factory.make_room())
        self.clock.advance(1)
        self.assertTrue(self.factory.make_room())
        self.assertEqual([each for each in (waiting, first, *rest) if each.transport.disconnected], [first])

    def test_slow_readers_make_way_too(self):
        readers = [self.connect(GET) for _ in range(server.MOST_CONNECTIONS)]
        self.assertFalse(self.factory.make_room())
        self.clock.advance(1)
        self.assertTrue(self.factory.make_room())
        self.assertEqual(sum(each.transport.disconnected for each in readers), 1)

    def test_a_connection_carries_one_request(self):
        channel = self.connect(GET * 100, GET)
        self.assertEqual((len(self.asked), channel.transport.disconnecting), (1, True))
        self.assertIn(b"Connection: close", channel.transport.value())

    def test_bad_requests_are_refused_without_a_traceback(self):
        post = b"POST /api/pause HTTP/1.1\r\nContent-Length: "
        for pieces, code in (
            ([post + b"999999999\r\n\r\n", b"x" * server.REQUEST_BYTES], b"413"),
            ([b"GET /" + b"x" * server.REQUEST_BYTES], b"413"),
            ([post + b"9" * 5000 + b"\r\n\r\n"], b"400"),
            ([b"\x16\x03\x01 not HTTP\r\n\r\n"], b"400"),
            ([b"GET / HTTP/1.1\r\nno colon\r\n\r\n"], b"400"),
        ):
            transport = self.connect(*pieces).transport
            self.assertEqual((transport.value().split()[1], transport.disconnecting), (code, True))
        self.assertEqual(self.asked, [])

    def test_a_fault_is_logged_and_not_shown(self):
        self.response = Deferred()
        channel = self.connect(GET)
        self.response.errback(KeyError("private"))
        self.assertIn(b" 500 ", channel.transport.value())
        self.assertNotIn(b"private", channel.transport.value())
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_a_long_body_is_compressed_for_those_who_accept_that(self):
        self.response = text(200, "word " * 2000)
        plain = self.connect(GET).transport.value()
        packed = self.connect(GET[:-2] + b"Accept-Encoding: gzip\r\n\r\n").transport.value()
        self.assertEqual(plain.partition(b"\r\n\r\n")[2], self.response.body)
        self.assertEqual(gzip.decompress(packed.partition(b"\r\n\r\n")[2]), self.response.body)
