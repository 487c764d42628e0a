import json
import os
import select
import signal
import subprocess
import sys

import psutil

from queen.supervisor.worker.prefork.fork_protocol import LONGEST_LINE, ForkRequest, RequestReader
from tests.support.case import Case
from tests.support.programs import BIN
from tests.worker.case import WorkerCase


class ForkServerCase(WorkerCase):
    target = "jobs:plain"

    def arguments(self):
        return ["-m", "queen.supervisor.worker", self.target, "--queue", "{queue}", "--max-jobs=1"]

    def boot(self, protocol="queen.fork-server/v1", **variables):
        self.launch(protocol, **variables)
        self.assertEqual(self.answer(), {"ready": protocol, "pid": self.server.pid}, self.read("log"))

    def launch(self, protocol="queen.fork-server/v1", **variables):
        self.server = self.spawn(
            ["sh", "-c", 'exec "$@" 3>&1 1>&2', "sh", sys.executable, *self.arguments()],
            {"QUEEN_FORK_SERVER": protocol, "QUEEN_STALE": "1", **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.addCleanup(self.server.stdout.close)
        self.addCleanup(self.server.wait, 20)
        self.addCleanup(self.server.stdin.close)

    def answer(self):
        self.assertTrue(select.select([self.server.stdout], [], [], 20)[0], self.read("log"))
        return json.loads(self.server.stdout.readline() or "null")

    def request(self, number, **variables):
        argv = [argument.replace("{queue}", self.queue) for argument in self.arguments()]
        env = {**self.variables(), "QUEEN_QUEUE": None, "QUEEN_STALE": None, **variables}
        self.server.stdin.write(
            json.dumps({"fork": {"id": number, "argv": argv, "env": env}}).encode() + b"\n"
        )

    def fork(self, number, **variables):
        self.request(number, **variables)
        answer = self.answer()
        self.assertEqual(answer["forked"], number)
        return answer["pid"]


class ForkServerTests(ForkServerCase):
    def test_one_import_serves_separate_workers(self):
        self.boot("queen.fork-server/v2")
        for number in (1, 2):
            self.push(f"job-{number}", describe=True)
            pid = self.fork(number)
            self.assertEqual(self.answer(), {"exited": pid, "status": 0})
            worker = self.events("description")[-1]
            self.assertEqual((worker["pid"], worker["session"], worker["stdin_is_null"]), (pid, pid, True))
            self.assertEqual(worker["environment"].keys(), self.variables().keys() - {"QUEEN_QUEUE"})
        self.assertEqual(len({worker["random"] for worker in self.events("description")}), 2)
        self.assertEqual([event["pid"] for event in self.events("import")], [self.server.pid])
        self.assertEqual((self.depth()["pending"], self.read("log")), (0, ""))

    def test_exits_carry_the_raw_status(self):
        self.boot()
        self.push("one")
        pid = self.fork(1, QUEEN_WORKER_MEMORY="1")
        self.assertEqual(self.answer(), {"exited": pid, "status": 12 << 8})
        self.push("stuck", until="never")
        pid = self.fork(2, QUEEN_WORKER_TIMEOUT="0.1")
        self.assertEqual(self.answer(), {"exited": pid, "status": signal.SIGKILL})
        self.assertEqual(self.read(f"exits/{pid}"), "timeout")

    def test_sigterm_right_after_the_fork_is_a_clean_stop(self):
        self.boot()
        for number in range(1, 6):
            pid = self.fork(number)
            os.kill(pid, signal.SIGTERM)
            self.assertEqual(self.answer(), {"exited": pid, "status": 0})

    def test_the_server_outlasts_signals_and_nonsense_and_ends_with_stdin(self):
        self.boot()
        self.server.send_signal(signal.SIGINT)
        self.server.terminate()
        self.server.stdin.write(b"nonsense\n")
        self.assertIsNone(self.answer()["failed"])
        pid = self.fork(1)
        self.wait_for_state("idle")
        self.server.stdin.close()
        self.assert_exits(self.server, 0)
        self.assertFalse(psutil.pid_exists(pid))

    def test_a_dead_master_costs_no_job_while_stdin_is_open(self):
        self.boot()
        self.push("one", until="gate")
        self.fork(1)
        self.wait_for("start", "one")
        self.server.stdout.close()
        self.request(2, QUEEN_WORKER_MAX_TIME="0.01")
        self.release()
        self.wait(lambda: not psutil.Process(self.server.pid).children(), "the workers' exits")
        self.assertIsNone(self.server.poll())
        self.assertEqual(self.depth()["pending"], 0)

    def test_workers_outlive_the_server_and_do_not_hold_its_pipe(self):
        self.boot()
        self.push("one", until="gate")
        self.addCleanup(self.release)
        self.fork(1)
        self.wait_for("start", "one")
        self.server.kill()
        self.assertIsNone(self.answer())
        self.release()
        self.wait_for_state("stopping")
        self.assertEqual(self.depth()["pending"], 0)

    def test_no_channel_or_an_unknown_protocol_exits_1(self):
        for protocol, words in [("queen.fork-server/v1", "descriptor 3"), ("other", "must be queen.fork")]:
            self.assert_exits(self.spawn([BIN / "queen-worker", "a:b"], {"QUEEN_FORK_SERVER": protocol}), 1)
            self.assertIn(words, self.read("log"))


class SafetyTests(ForkServerCase):
    def test_what_workers_would_share_is_named_and_nothing_is_forked(self):
        self.target = self.application(f"""
            import socket, sqlite3
            kept = socket.create_connection(("127.0.0.1", {self.broker.port})), sqlite3.connect("shop.db")
            threading.Thread(target=linger, name="poller").start()
        """)
        self.launch()
        self.assert_exits(self.server, 3)
        for words in (f"a connection to 127.0.0.1:{self.broker.port}", "shop.db", "the thread 'poller'"):
            self.assertIn(words, self.read("log"))

    def test_logs_and_datagrams_are_shared_and_start_hooks_run_in_the_worker(self):
        self.target = self.application("""
            import socket
            from queen.supervisor.worker import on_start
            kept = logging.FileHandler("shop.log"), socket.socket(type=socket.SOCK_DGRAM)
            on_start(lambda: note("hook"))
        """)
        self.boot()
        self.push("one")
        pid = self.fork(1)
        self.assertEqual(self.answer(), {"exited": pid, "status": 0})
        self.assertEqual([event["pid"] for event in self.events("hook")], [pid])


class RequestTests(Case):
    def test_lines_are_put_together(self):
        reader = RequestReader()
        self.assertEqual(reader.feed(b'{"fork": {"id": 1, "command": "queue:work", '), [])
        self.assertEqual(reader.feed(b'"argv": ["a"], "env": []}}\n\n{'), [ForkRequest(1, ["a"], {})])

    def test_bad_requests_are_refused_with_their_id(self):
        for fork, number in [
            ([], None),
            ({"id": True, "argv": ["a"]}, None),
            ({"id": 2, "argv": [1]}, 2),
            ({"id": 3, "argv": ["a"], "env": {"A": 1}}, 3),
            ({"id": 4, "argv": ["a"], "env": {"A=": "b"}}, 4),
            ({"id": 5, "argv": ["a" * LONGEST_LINE]}, None),
        ]:
            [refusal] = RequestReader().feed(json.dumps({"fork": fork}).encode() + b"\n")
            self.assertEqual((refusal.id, bool(refusal.error)), (number, True))
