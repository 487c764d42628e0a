"""The development broker's HTTP, on a fake clock."""

import json
import socket

from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.dev import server
from queen.supervisor.dev.api import Broker

POP = "/api/v1/pop/queue/q?batch=1&consumerGroup=g&subscriptionMode=all"
LONG_POLL = POP + "&wait=true&timeout=60000&leaseSeconds=10"


class Client(StringTransport):
    """One connection. Bytes go through memory; the socket pair only shows the broker a close."""

    def __init__(self, case):
        super().__init__()
        self.socket, self._brokers_end = socket.socketpair()
        self._brokers_end.setblocking(False)
        case.addCleanup(self.socket.close)
        case.addCleanup(self._brokers_end.close)
        self.connection = server.Connection(case.clock, case.broker.handle)
        self.connection.makeConnection(self)

    def setTcpNoDelay(self, enabled):
        pass

    def getHandle(self):
        return self._brokers_end

    def send(self, method, path, body=None):
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nContent-Length: {len(content)}\r\n\r\n"
        self.connection.dataReceived(head.encode() + content)
        return self

    def answer(self):
        """The status and body, or None while the request is parked."""
        head, _, body = self.value().partition(b"\r\n\r\n")
        return (int(head.split()[1]), json.loads(body or "null")) if head else None


class ApiCase(SynchronousTestCase):
    def setUp(self):
        self.clock = Clock()
        self.broker = Broker(self.clock)

    def send(self, *request):
        return Client(self).send(*request)

    def ask(self, *request):
        return self.send(*request).answer()

    def push(self, *payloads, partition="a", queue="q"):
        items = [{"queue": queue, "partition": partition, "payload": payload} for payload in payloads]
        return self.ask("POST", "/api/v1/push", {"items": items})

    def message(self, client):
        return client.answer()[1]["messages"][0]

    def stats(self):
        return self.ask("GET", "/dev/stats")[1]
