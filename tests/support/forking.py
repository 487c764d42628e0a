"""Fork servers that a test speaks for, on real pipes and a clock that it moves."""

import json
import os

from twisted.internet.error import ProcessTerminated
from twisted.internet.protocol import ProcessProtocol
from twisted.internet.testing import MemoryReactorClock
from twisted.logger import capturedLogs
from twisted.python.failure import Failure

from queen.supervisor.policy.launch import ForkServerLaunch
from queen.supervisor.processes.children import Children
from queen.supervisor.processes.fork_server import Fork
from tests.support.case import Case

# Above any kernel's limit, so that no real process has it.
NO_SUCH_PID = 2**30


def server_launch(word="work", laravel=False):
    return ForkServerLaunch(argv=(word,), cwd="/", env=(), laravel=laravel, tagged_pool=None)


class Server:
    """The process's side of one fork server."""

    def __init__(self, case, protocol, version):
        self.protocol, self.version, self.killed, self._clock = protocol, version, False, case.clock
        self._stdin, self.requests = os.pipe()
        self.events, self._answers = os.pipe()
        os.set_blocking(self._stdin, False)
        for fd in (self._stdin, self._answers):
            case.addCleanup(os.close, fd)

    def kill(self):
        self.killed = True

    def say(self, **event):
        os.write(self._answers, json.dumps(event).encode() + b"\n")
        for reader in self._clock.getReaders():
            reader.doRead()

    def become_ready(self):
        self.say(ready=self.version)

    def asked(self):
        """The ids of the requests since the last call."""
        try:
            return [json.loads(line)["fork"]["id"] for line in os.read(self._stdin, 2**16).splitlines()]
        except BlockingIOError:
            return []

    def exit(self, code=1):
        self.exit_code, reason = code, Failure(ProcessTerminated(code))
        self.protocol.processExited(reason)
        self.protocol.processEnded(reason)


class ForkingCase(Case):
    """It stands in for `Groups` too."""

    def setUp(self):
        self.clock = MemoryReactorClock()
        self.children = Children(self.clock)
        self.adopt = self.children.adopt
        self.servers, self.spawned, self.dismissed = [], [], []
        self.dismiss = self.dismissed.append
        self.events = self.enterContext(capturedLogs())
        self.addCleanup(self._close_pipes)

    def spawn_server(self, protocol, launch, version):
        self.servers.append(server := Server(self, protocol, version))
        return server, server.requests, server.events

    def close_server_input(self, requests):
        [server] = [each for each in self.servers if each.requests == requests]
        server.requests = None
        os.close(requests)

    def request(self):
        """It joins `spawned` if no server takes it."""
        request = Fork(["work"], {}, ProcessProtocol(), lambda: self.spawned.append(request))
        return request

    def logged(self):
        return [event.get("event") for event in self.events]

    def _close_pipes(self):
        for reader in self.clock.getReaders():
            os.close(reader.fileno())
        for server in self.servers:
            if server.requests is not None:
                os.close(server.requests)
