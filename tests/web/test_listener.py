"""Twisted's port keeps to the server's limits. The sockets are real, and the reactor is not."""

import socket

from twisted.internet.testing import MemoryReactorClock
from twisted.trial.unittest import TestCase

from queen.supervisor.state.directory import StateError
from queen.supervisor.web.listener import ACCEPTS_PER_TURN, Listener
from queen.supervisor.web.server import CROWDED_SECONDS, MOST_CONNECTIONS, Server, Stage


class ListenerTests(TestCase):
    def setUp(self):
        self.reactor = MemoryReactorClock()
        self.server = Server(self.reactor, None)
        self.listener = Listener(self.server, "localhost", 0)
        self.addCleanup(self.listener.socket.close)
        self.address = self.listener.socket.getsockname()

    def turn(self):
        if self.listener in self.reactor.getReaders():
            self.listener.doRead()
        for channel in self.server.connections:
            self.addCleanup(channel.transport.socket.close)
        return len(self.server.connections)

    def test_a_burst_is_taken_a_few_at_a_turn_and_only_while_there_is_room(self):
        for _ in range(MOST_CONNECTIONS + 2 * ACCEPTS_PER_TURN):
            self.addCleanup(socket.create_connection(self.address).close)
        self.assertEqual(self.turn(), 0)
        self.listener.startReading()
        steps = list(range(ACCEPTS_PER_TURN, MOST_CONNECTIONS + 1, ACCEPTS_PER_TURN))
        self.assertEqual([self.turn() for _ in range(len(steps) + 2)], steps + [MOST_CONNECTIONS] * 2)
        self.assertNotIn(self.listener, self.reactor.getReaders())

        first = set(self.server.connections)
        self.reactor.advance(CROWDED_SECONDS[Stage.RECEIVING])
        self.assertEqual(self.turn(), MOST_CONNECTIONS)
        self.assertEqual(len(self.server.connections - first), ACCEPTS_PER_TURN)

    def test_a_taken_port_is_refused_with_the_cause(self):
        refusal = self.assertRaises(StateError, Listener, self.server, *self.address)
        self.assertIn(f"127.0.0.1:{self.address[1]}: Address already in use", str(refusal))
