"""The tree, deploys and the publisher, with the real policy on a clock."""

import json
import time
from types import SimpleNamespace

from attrs import evolve
from twisted.internet.defer import Deferred
from zope.interface.verify import verifyObject

from queen.supervisor.config.model import Config, Connection, Pool
from queen.supervisor.config.pinning import pin
from queen.supervisor.config.source import Source
from queen.supervisor.master import engine, interfaces
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.orders import Orders
from queen.supervisor.master.publisher import DEPTH_GAP_SECONDS, WORKERS_GAP_SECONDS, Publisher
from queen.supervisor.master.releases import Releases
from queen.supervisor.master.tree import Part, Tree
from queen.supervisor.policy.actions import Drain, Start
from queen.supervisor.policy.observations import Exit, Report
from queen.supervisor.policy.words import Refused
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.status import Identity
from queen.supervisor.state.verdicts import assess
from tests.support.case import Case
from tests.support.forking import ForkingCase

JOBS = Pool(name="jobs", queues=("default",), command=("work",), balance="simple", processes=1, prefork=True)


class Recorder(Part):
    actions = (Start, Drain)

    def __init__(self):
        self.heard, self.statuses = [], []
        self.on_action, self.on_status = self.heard.append, self.statuses.append


class TreeTests(Case):
    def test_each_stop_waits_for_the_one_before_and_a_fault_holds_up_nothing(self):
        tree, stopped, drain = Tree(), [], Deferred()
        for stop in (lambda: stopped.append("first"), lambda: 1 / 0, lambda: drain):
            part = Part()
            part.stopService = stop
            part.setServiceParent(tree)
        done = tree.stopService()
        self.assertEqual(stopped, [])
        drain.callback(None)
        self.successResultOf(done)
        self.assertEqual((stopped, len(self.flushLoggedErrors(ZeroDivisionError))), (["first"], 1))

    def test_an_action_reaches_those_that_take_it_even_after_a_fault(self):
        tree, (faulty, sound, other) = Tree(), (Recorder(), Recorder(), Recorder())
        faulty.on_action, other.actions = lambda _: 1 / 0, (Start,)
        for part in (faulty, sound, other):
            part.setServiceParent(tree)
        tree.perform(Drain(1))
        self.assertEqual((sound.heard, other.heard), ([Drain(1)], []))
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)


class ServicesCase(ForkingCase):
    """It stands in for the source too. One worker is idle, and one fork server is ready."""

    source = Source("toml", "queen.toml", "/")

    def setUp(self):
        super().setUp()
        self.patch(time, "time", lambda: 10**9 + self.clock.seconds())
        self.state, self.reports, self.recorder = self.folder(), {}, Recorder()
        self.config = Config(
            cwd="/",
            state_directory=str(self.state),
            heartbeat_timeout=15,
            connections={"queen": Connection(urls=("http://queen.test",))},
            pools={"jobs": JOBS},
        )
        reports = SimpleNamespace(read=self.reports.get, hide_secrets_of=id)
        self.engine = engine.Engine(self.clock, self.config, reports)
        self.policy, identity = self.engine.policy, Identity("a", 1, "host", 0, 0)
        self.publisher = Publisher(self.clock, self.engine, identity, StateDirectory(str(self.state)))
        self.prefork = Prefork(self.clock, self)
        notebook, tree = SimpleNamespace(read=lambda _, shape: shape(), write=lambda *_: None), Tree()
        releases, orders = Releases(pin(self.config, {}), notebook), Orders(notebook, self.config)
        self.deploys = Deploys(self.clock, self.engine, self, self.prefork, releases, orders)
        for service in (self.recorder, self.publisher, self.engine, self.prefork, self.deploys):
            service.setServiceParent(tree)
        tree.startService()
        self.servers[0].become_ready()
        self.wait(1)
        self.boot_worker(1)

    def files(self, instead):
        return []

    async def read(self, instead):
        return self.config, ()

    def wait(self, seconds):
        self.clock.pump([0.05] * round(seconds * 20))

    def boot_worker(self, worker):
        self.policy.started(worker, 100 + worker, self.clock.seconds())
        self.reports[worker] = Report("idle")
        self.wait(4)


class DeployTests(ServicesCase):
    def reload(self, **changes):
        self.config = evolve(self.config, pools={"jobs": evolve(JOBS, **changes)})
        return Deferred.fromCoroutine(self.deploys.reload(force=False, seen=None))

    def assertNothingChanged(self, reload, words):
        self.wait(1)
        self.assertIn(words, str(self.failureResultOf(reload, Refused).value))
        self.assertEqual(self.engine.config.pools["jobs"], JOBS)
        self.prefork.fork(self.recorder.heard[0].launch.fork_server, self.request())
        self.assertEqual(self.servers[0].asked(), [1])

    def test_the_engine_provides_its_interface(self):
        self.assertTrue(verifyObject(interfaces.IView, self.engine))

    def test_the_old_worker_and_server_go_once_a_new_worker_is_proven(self):
        reload = self.reload(command=("new",))
        self.servers[1].become_ready()
        self.wait(1)
        self.assertNoResult(reload)
        self.boot_worker(2)
        self.assertIn("reloaded queen.toml: 1 worker replaced; ", self.successResultOf(reload))
        self.assertEqual((self.recorder.heard[-1], self.servers[0].requests), (Drain(1), None))

    def test_a_new_worker_that_crashes_brings_back_the_old_server(self):
        reload = self.reload(command=("new",))
        self.servers[1].become_ready()
        self.wait(1)
        self.policy.started(2, 102, self.clock.seconds())
        self.policy.exited(2, Exit(3), None, self.clock.seconds())
        self.assertNothingChanged(reload, "exited with status 3")
        self.assertIsNone(self.servers[1].requests)

    def test_a_server_that_fails_is_refused_if_a_pause_came_during_its_boot(self):
        reload = self.reload(command=("broken",))
        self.policy.pause(None, self.clock.seconds())
        self.servers[1].exit()
        self.assertNothingChanged(reload, "a new fork server failed (it exited with status 1)")

    def test_or_before_it_even_of_that_pool_alone(self):
        for pool in ("jobs", None):
            self.policy.pause(pool, self.clock.seconds())
            reload = self.reload(timeout=7)
            self.servers[-1].exit()
            self.wait(1)
            self.failureResultOf(reload, Refused)
            self.policy.resume(pool, self.clock.seconds())
        self.assertEqual(self.engine.config.pools["jobs"], JOBS)

    def test_a_paused_master_takes_a_server_that_boots(self):
        self.policy.pause(None, self.clock.seconds())
        reload = self.reload(command=("new",))
        self.servers[1].become_ready()
        self.wait(1)
        self.successResultOf(reload)
        self.assertEqual(self.engine.config.pools["jobs"].command, ("new",))


class PublisherTests(ServicesCase):
    def writes(self, change, seconds):
        self.publisher.publish()
        self.recorder.statuses.clear()
        for _ in range(seconds * 100):
            change()
            self.clock.advance(0.01)
        return len(self.recorder.statuses)

    def is_live(self):
        status = json.loads((self.state / "status.json").read_bytes())
        return assess(status, status, time.time())["live"]

    def test_constant_change_is_written_about_once_a_gap(self):
        self.assertApproximates(self.writes(self.publisher.workers_changed, 6), 6 / WORKERS_GAP_SECONDS, 3)
        self.assertApproximates(self.writes(self.publisher.depth_changed, 6), 6 / DEPTH_GAP_SECONDS, 2)

    def test_with_no_change_only_the_heartbeat_is_written(self):
        self.assertEqual(self.writes(lambda: None, 12), 12 // self.config.poll_interval)

    def test_the_last_status_says_stopped_and_nothing_follows_it(self):
        self.publisher.workers_changed()
        self.publisher.stopService()
        self.publisher.workers_changed()
        self.wait(10)
        self.assertEqual([status["state"] for status in self.recorder.statuses[-2:]], ["running", "stopped"])

    def test_liveness_follows_the_last_tick_that_completed(self):
        broken = self.patch(engine.Supervision, "tick", lambda *_: 1 / 0)
        self.wait(13)
        self.assertTrue(self.is_live())
        self.wait(4)
        self.assertFalse(self.is_live())
        broken.restore()
        self.wait(4)
        self.assertTrue(self.is_live())
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)
