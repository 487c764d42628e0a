"""The shipped stanza, under real supervisord."""

import configparser
import getpass
import os
import signal

from queen.supervisor.config.model import Config
from queen.supervisor.processes.children import LEFTOVER_SECONDS
from tests.support.master import MasterCase, fixed, puppet
from tests.support.programs import BIN, ROOT


class SupervisordTests(MasterCase):
    def test_a_new_master_follows_terminate_and_sigkill_and_a_stop_waits_for_the_job(self):
        settings = configparser.ConfigParser()
        settings.read(ROOT / "deploy" / "supervisord" / "queen-supervisor.conf")
        program = settings["program:queen-supervisor"]
        grace = Config(cwd="/", state_directory="/", connections={}, pools={}).shutdown_grace
        self.assertTrue(program.getint("stopwaitsecs") > grace + LEFTOVER_SECONDS)
        program["command"] = program["command"].replace("/opt/queen/bin", str(BIN))
        program.update(directory=str(self.here), user=getpass.getuser())
        settings["supervisord"] = {"nodaemon": "true", "childlogdir": str(self.here)}
        with (self.here / "supervisord.conf").open("w") as file:
            settings.write(file)
        self.configure({"jobs": fixed(puppet())})

        monitor = self.launch("-c", "supervisord.conf", program=(BIN / "supervisord",))
        first = monitor.until_ready(1)
        monitor.do("terminate", "--wait")
        second = monitor.until_ready(1, but=first)
        os.kill(monitor.status()["pid"], signal.SIGKILL)
        [third] = monitor.until_running(1, but=second)
        monitor.until((self.here / f"up-{third}").exists, "the third worker")
        os.kill(third, signal.SIGUSR1)
        monitor.until(lambda: "busy" in monitor.reports(), "its job")
        monitor.signal(signal.SIGTERM)
        monitor.until((self.here / f"term-{third}").exists, "the drain")
        os.kill(third, signal.SIGUSR1)
        self.assertEqual((monitor.exit_status(), monitor.descendants()), (0, []))
        self.assertEqual(monitor.lane()["exits"], {"drained": 1})
