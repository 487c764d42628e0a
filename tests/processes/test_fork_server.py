"""One fork server's states, and the choice between servers, on a clock."""

from typing import get_args

from queen.supervisor.processes import fork_server
from queen.supervisor.processes.fork_server import V1, V2, Event, ForkServer, State
from queen.supervisor.processes.prefork import FIRST_RETRY_SECONDS, Prefork
from tests.support.forking import NO_SUCH_PID, ForkingCase, server_launch

LAUNCH = server_launch()


class ForkServerTests(ForkingCase):
    def boot(self):
        self.server = ForkServer(self.clock, self, LAUNCH, V1)
        self.server.start()
        self.process = self.servers[-1]

    def reach(self, state):
        self.boot()
        if state != "booting":
            self.process.become_ready()
        if state == "broken":
            self.server.fork(self.request())
            self.process.say(failed=1)
        elif state == "closing":
            self.server.retire()
        elif state == "dead":
            self.process.exit()
        self.assertEqual(self.server.state, state)

    def test_every_state_has_an_answer_to_every_event(self):
        for state in get_args(State):
            for table in (ForkServer.NEXT_STATE, ForkServer.EFFECT):
                self.assertEqual(len(table[state]), len(get_args(Event)))
            for event in get_args(Event):
                self.reach(state)
                self.server._handle(event)
                self.assertIn(self.server.state, get_args(State))
                self.assertEqual(self.server.booted.called, self.server.state != "booting", (state, event))

    def test_in_no_state_is_a_request_lost_when_the_server_dies(self):
        for state in get_args(State):
            self.reach(state)
            self.server.fork(request := self.request())
            if state != "dead":
                self.process.exit()
            self.assertEqual(self.spawned.count(request), 1, state)

    def test_requests_wait_for_the_boot_and_go_out_a_few_at_a_time(self):
        self.boot()
        for _ in range(9):
            self.server.fork(self.request())
        self.process.say(ready="another protocol")
        self.assertEqual(self.process.asked(), [])
        self.process.become_ready()
        self.assertEqual(len(self.process.asked()), fork_server.MOST_IN_FLIGHT)
        self.process.say(forked=1, pid=NO_SUCH_PID)
        self.assertEqual(self.process.asked(), [9])

    def test_a_boot_that_takes_too_long_is_killed(self):
        self.boot()
        self.server.fork(request := self.request())
        self.clock.advance(fork_server.BOOT_SECONDS)
        self.assertEqual(self.successResultOf(self.server.booted), "it was not ready within 60 s")
        self.assertEqual((self.process.killed, self.spawned), (True, [request]))

    def test_a_late_fork_is_spawned_instead_and_dismissed_when_it_comes(self):
        self.reach("ready")
        self.server.fork(request := self.request())
        self.clock.advance(fork_server.FORK_SECONDS)
        self.process.say(forked=1, pid=NO_SUCH_PID)
        self.assertEqual((self.spawned, [child.pid for child in self.dismissed]), ([request], [NO_SUCH_PID]))

    def test_a_retired_server_closes_after_its_last_worker_and_is_killed_if_it_stays(self):
        self.reach("ready")
        self.server.fork(self.request())
        self.process.say(forked=1, pid=NO_SUCH_PID)
        self.server.retire()
        self.assertIsNotNone(self.process.requests)
        self.process.say(exited=NO_SUCH_PID, status=0)
        self.assertEqual((self.process.requests, self.process.killed), (None, False))
        self.clock.advance(fork_server.CLOSE_SECONDS)
        self.assertEqual((self.process.killed, self.logged()), (True, []))


class PreforkTests(ForkingCase):
    def begin(self, launch=LAUNCH):
        self.prefork = Prefork(self.clock, self)
        self.prefork.begin({launch: (V1, V2) if launch.laravel else (V1,)}, ())
        return self.servers[0]

    def test_laravel_is_asked_for_v2_when_it_turns_down_v1_and_requests_follow(self):
        first = self.begin(laravel := server_launch(laravel=True))
        self.prefork.fork(laravel, self.request())
        first.exit()
        self.servers[1].become_ready()
        self.assertEqual((self.servers[1].version, self.servers[1].asked(), self.spawned), (V2, [1], []))

    def test_a_failed_boot_is_tried_again_after_twice_as_long_each_time(self):
        self.begin()
        for boots, delay in enumerate((FIRST_RETRY_SECONDS, 2 * FIRST_RETRY_SECONDS), 1):
            self.servers[-1].exit()
            for seconds, servers in ((delay - 1, boots), (1, boots + 1)):
                self.clock.advance(seconds)
                self.prefork.restart_was_asked(LAUNCH, NO_SUCH_PID)
                self.assertEqual(len(self.servers), servers)

    def test_a_stop_during_a_boot_ends_the_wait_for_it_and_is_no_fault(self):
        self.begin().become_ready()
        booted = self.prefork.boot_next({LAUNCH: (V1,)})
        stopped = self.prefork.stopService()
        self.successResultOf(booted)
        self.assertNoResult(stopped)
        for server in self.servers:
            server.exit(0)
        self.successResultOf(stopped)
        self.assertEqual((self.servers[1].killed, self.logged()), (True, ["prefork_ready"]))
