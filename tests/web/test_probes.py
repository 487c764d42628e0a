import json
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
from twisted.trial.unittest import SkipTest

from tests.support.gateway import Gateway
from tests.support.master import fixed, puppet
from tests.web.case import WebCase

CHECKS = ("--check-liveness", "--check", "--check-capacity")


class ProbeTests(WebCase):
    def expect(self, master, client, codes):
        """The probes come to give `codes`, and queen-ctl agrees."""
        master.until(lambda: client.probes() == codes, f"probes of {codes}")
        with ThreadPoolExecutor() as threads:
            exits = list(threads.map(lambda check: master.ctl("status", check).returncode, CHECKS))
        self.assertEqual(exits, [int(code != 200) for code in codes])

    def test_probes_follow_the_verdicts_of_queen_ctl_to_the_end(self):
        gateway = Gateway.start(self, self.broker.url)
        master, client = self.serve({"jobs": fixed(puppet("busy"), 2, restart_backoff=30)}, gateway.url)
        pids = master.until_ready(2)
        self.expect(master, client, [200, 200, 200])
        self.assertEqual(client.anonymous("/livez", Host="10.1.2.3:9100").body, b"live\n")
        self.assertEqual(client.anonymous("/readyz", "HEAD")[::2], (200, b""))

        # A death inside a job is no crash, so it is the successor that crashes.
        (self.here / "crash").write_text("3")
        os.kill(pids[0], signal.SIGKILL)
        master.until(lambda: master.lane()["restart_state"] == "backoff", "the crash")
        self.expect(master, client, [200, 200, 503])
        self.assertEqual(client.anonymous("/readyz?capacity").body, b"not at full capacity\n")

        gateway.refuse()
        self.expect(master, client, [200, 503, 503])
        self.assertEqual(client.anonymous("/readyz").body, b"not ready\n")

        master.do("terminate")
        self.assertEqual(client.probes(), [503, 503, 503])
        self.assertEqual(client.ask("/api/overview").json()["verdict"]["title"], "Shutting down")
        os.kill(pids[1], signal.SIGUSR1)
        self.assertEqual(master.exit_status(), 0)

    def test_a_status_that_cannot_be_written_goes_stale(self):
        if sys.platform != "linux":
            raise SkipTest("only Linux can change another process's limits")
        master, client = self.serve({"jobs": fixed()})
        master.until(lambda: client.probes() == [200, 200, 200], "a healthy start")
        # No file can grow now, as on a full disk.
        limits = psutil.Process(master.pid).rlimit(resource.RLIMIT_FSIZE)
        psutil.Process(master.pid).rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        # Any command of the socket makes the master try a write.
        master.do("explain")
        self.assertIn(b"cannot write status.json", client.ask("/api/detail").body)
        self.assertEqual(client.probes(), [200, 200, 200])
        # In place of waiting for heartbeat_timeout to pass.
        aged = master.status()
        aged["updated_at_epoch"] -= aged["configuration"]["heartbeat_timeout"]
        (master.state / "status.json").write_text(json.dumps(aged))
        self.expect(master, client, [503, 503, 503])
        self.assertEqual(client.metric("queen_supervisor_up"), [0])
        self.assertEqual(client.ask("/api/status").json()["state"], "stale")
        verdict = client.ask("/api/overview").json()["verdict"]
        self.assertEqual(verdict["title"], "Not live")
        self.assertIn("past heartbeat_timeout", verdict["reasons"][0])

        (master.state / "status.json").unlink()
        master.until(lambda: b"cannot read" in client.ask("/api/overview").body, "the loss to be seen")
        self.assertEqual(client.probes(), [503, 503, 503])

        psutil.Process(master.pid).rlimit(resource.RLIMIT_FSIZE, limits)
        master.do("explain")
        self.assertEqual(client.probes(), [200, 200, 200])
