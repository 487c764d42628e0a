import contextlib
import re
import signal
import socket
import sys
import time
import uuid
from types import SimpleNamespace

import psutil
from twisted.internet.task import Clock
from twisted.logger import capturedLogs
from twisted.trial.unittest import SkipTest

from queen.supervisor.master.systemd import Systemd
from tests.support.case import Case
from tests.support.master import MasterCase, fixed, puppet

PID = 42


def status(state="running", workers=1):
    budget = {"active_worker_processes": workers}
    return {"state": state, "stopping": state == "terminating", "draining": 0, "process_budget": budget}


class Manager:
    """systemd's end of the socket."""

    def __init__(self, case, address):
        self._messages = []
        self._socket = case.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._socket.bind(re.sub("^@", "\0", address))
        self._socket.setblocking(False)

    def heard(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._messages.append(self._socket.recv(4096).decode())
        return self._messages

    def phases(self):
        return [each.split("=")[0] for each in self.heard() if not each.startswith(("STATUS", "WATCHDOG"))]


class ProtocolTests(Case):
    def setUp(self):
        self.clock, self.address = Clock(), str(self.folder() / "notify")
        self.policy = SimpleNamespace(stalled_seconds=0)

    def systemd(self, **variables):
        systemd = Systemd(self.clock, self.policy, {"NOTIFY_SOCKET": self.address, **variables}, PID)
        self.addCleanup(systemd._socket.close)
        return systemd

    def test_an_abstract_socket(self):
        if sys.platform != "linux":
            raise SkipTest("only Linux has abstract sockets")
        self.address = f"@queen-test-{uuid.uuid4().hex}"
        manager = Manager(self, self.address)
        self.systemd().startService()
        self.assertEqual(manager.heard(), ["READY=1"])

    def test_the_watchdog_is_fed_three_times_in_its_period(self):
        manager = Manager(self, self.address)
        self.systemd(WATCHDOG_USEC="30000000", WATCHDOG_PID=str(PID)).startService()
        self.clock.pump([1] * 29)
        self.assertEqual(manager.heard(), ["READY=1", *["WATCHDOG=1"] * 3])

    def test_the_watchdog_is_not_fed_while_the_policy_is_stalled(self):
        manager = Manager(self, self.address)
        self.systemd(WATCHDOG_USEC="30000000").startService()
        for self.policy.stalled_seconds, pings in ((10, 1), (20, 1), (0, 2)):
            self.clock.advance(10)
            self.assertEqual(manager.heard().count("WATCHDOG=1"), pings)

    def test_a_watchdog_that_is_anothers_or_malformed_is_not_fed(self):
        manager = Manager(self, self.address)
        for period, pid in [("1000000", "1"), ("²", str(PID)), ("0", str(PID))]:
            self.systemd(WATCHDOG_USEC=period, WATCHDOG_PID=pid).startService()
        self.assertEqual(manager.heard(), ["READY=1"] * 3)

    def test_a_reload_is_stamped_with_the_monotonic_clock(self):
        manager, before = Manager(self, self.address), time.monotonic_ns() // 1000
        self.systemd().on_deploy(under_way=True)
        [stamp] = re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=(\d+)", *manager.heard()).groups()
        self.assertTrue(before <= int(stamp) <= time.monotonic_ns() // 1000)

    def test_the_summary_is_sent_when_it_changes(self):
        manager, systemd = Manager(self, self.address), self.systemd()
        for workers in (1, 1, 2):
            systemd.on_status(status(workers=workers))
        self.assertEqual(
            manager.heard(), ["STATUS=running, 1 worker, 0 draining", "STATUS=running, 2 workers, 0 draining"]
        )

    def test_a_reload_that_a_stop_cuts_short_does_not_announce_readiness(self):
        manager, systemd = Manager(self, self.address), self.systemd()
        systemd.on_deploy(under_way=True)
        systemd.on_status(status("terminating"))
        systemd.on_deploy(under_way=False)
        systemd.on_status(status("terminating"))
        self.assertEqual(manager.phases(), ["RELOADING", "STOPPING"])

    def test_readiness_that_could_not_be_sent_is_logged_and_sent_again(self):
        systemd = self.systemd()
        with capturedLogs() as events:
            systemd.startService()
            manager = Manager(self, self.address)
            systemd.on_status(status())
            systemd.on_status(status())
        self.assertEqual(manager.phases(), ["READY"])
        self.assertEqual([event["event"] for event in events], ["systemd_failed", "systemd_recovered"])


class RealMasterTests(MasterCase):
    def test_a_start_a_reload_a_refused_reload_and_a_stop(self):
        address, config = str(self.here / "notify"), self.configure({"jobs": fixed(puppet("busy"))})
        manager = Manager(self, address)
        master = self.launch(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1500000"})
        master.until(manager.phases, "READY")
        # A unit ordered after this one may use queen-ctl at once.
        master.do("status", "--check-liveness")
        [worker] = master.until_ready(1)
        self.assertEqual({"NOTIFY_SOCKET", "WATCHDOG_USEC"} & set(psutil.Process(worker).environ()), set())

        master.signal(signal.SIGHUP)
        master.until(lambda: len(manager.phases()) == 3, "the reload")
        config.write_text("broken")
        self.assertEqual(master.ctl("reload").returncode, 1)
        self.assertEqual(manager.phases(), ["READY", *["RELOADING", "READY"] * 2])

        master.signal(signal.SIGTERM)
        master.until(lambda: "STATUS=terminating, 0 workers, 1 draining" in manager.heard(), "the drain")
        fed = manager.heard().count("WATCHDOG=1")
        master.until(lambda: manager.heard().count("WATCHDOG=1") > fed, "the watchdog to be fed in a drain")
        psutil.Process(worker).send_signal(signal.SIGUSR1)
        self.assertEqual(master.exit_status(), 0)
        self.assertEqual(manager.phases()[5:], ["STOPPING"])
