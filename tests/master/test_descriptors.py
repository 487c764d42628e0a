"""A host like macOS: few descriptors at first, and kqueue in place of epoll."""

import re
import resource
import sys
from functools import partial

from tests.support.master import MasterCase, fixed, pool
from tests.support.programs import require_linux

ENTRIES = {
    "from queen.supervisor.master.main import main; main()": (),
    "from twisted.scripts.twistd import run; run()": ("-n", "queen"),
}


class DescriptorTests(MasterCase):
    def test_the_master_outgrows_its_first_limit_and_every_worker_keeps_it(self):
        command = ["sh", "-c", 'echo "limit $(ulimit -n)"; exec sleep 600']
        self.configure({"jobs": fixed(command, count=70, output="tagged")})
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        master = self.launch(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, hard)))
        master.until_logged("limit 64", 70)
        self.assertEqual(re.findall(r"limit (\d+)", master.log()), ["64"] * 70)

    def test_both_commands_run_on_kqueue_where_there_is_one(self):
        require_linux("a stand-in for kqueue")
        self.broker.push("default", range(2))
        self.configure({"jobs": pool(min_processes=0)})
        for entry, words in ENTRIES.items():
            script = f"import tests.support.kqueue; {entry}"
            master = self.launch(program=(sys.executable, "-c", script, *words)).until_started()
            master.until_running(2)
            master.do("terminate", "--wait")
            self.assertEqual((master.exit_status(), master.log().count("a kqueue was made")), (0, 1))
