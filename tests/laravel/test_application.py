"""The test application, under real workers started by hand."""

import json
import os
import signal
import time

import psutil

from tests.laravel.workers import UNUSED_URL, V1, V2, WORKER_ARGUMENTS, ForkServer, WorkerCase, mode
from tests.support.case import Case
from tests.support.gateway import Gateway
from tests.support.laravel import INVOICES, ORDERS, LaravelApp
from tests.support.programs import EXAMPLES


class ExportTests(Case):
    def export(self, app, *flags, **variables):
        result = app.run("queen:supervisor-config", *flags, **variables)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        return json.loads(result.stdout)

    def test_defaults_and_derived_values_give_the_typical_example(self):
        pool = {"queue": "high, default,high", "strategy": "time", "min_processes": 2}
        pool |= {"max_processes": "20", "balance_max_shift": 2}
        app = LaravelApp(
            self.folder(), UNUSED_URL + "/", settings={"process_limit": 20}, pools={"jobs": pool}
        )
        expected = json.loads((EXAMPLES / "config-typical.json").read_text()) | {
            "cwd": str(app.folder),
            "artisan": str(app.artisan),
            "php_binary": os.path.realpath(app.php),
            "state_directory": str(app.folder / "state"),
        }
        self.assertEqual(self.export(app, "--for-engine"), expected)

    def test_optional_features_give_the_full_example(self):
        expected = json.loads((EXAMPLES / "config-full.json").read_text())
        connections = expected["connections"]
        app = LaravelApp(
            self.folder(),
            UNUSED_URL,
            pools=expected["supervisors"],
            connections={**connections, "queen-batch": connections["queen-batch"] | {"partitions": 16}},
            settings={
                **dict.fromkeys(["prefork", "event_driven", "coordination"], True),
                "lease_service": False,
                "process_limit": 64,
                "remote_status": {"key": "example-production"},
            },
        )
        document = self.export(app, "--for-engine", QUEEN_SUPERVISOR_ENGINE_METADATA="1")
        local = {
            key: document[key]
            for key in ("cwd", "artisan", "php_binary", "state_directory", "client_version")
        }
        self.assertEqual(document, expected | local)
        self.assertNotIn("example-token", json.dumps(self.export(app)))

    def test_handlers_give_a_pool_its_queues_and_a_longer_grace(self):
        pools = {"events": {"handlers": {"orders": "\\" + ORDERS, "7": INVOICES}}, "jobs": {"timeout": 65}}
        document = self.export(LaravelApp(self.folder(), UNUSED_URL, pools=pools))
        events, jobs = document["supervisors"].values()
        self.assertEqual(events["handlers"], {"orders": ORDERS, "7": INVOICES})
        self.assertEqual((events["queues"], document["shutdown_grace"]), (["orders", "7"], 60 + 10 + 15))
        self.assertNotIn("handlers", jobs)

    def test_paths_are_resolved(self):
        folder = self.folder()
        app = LaravelApp(folder / "release", UNUSED_URL)
        (folder / "current").symlink_to(app.folder)
        app.artisan = folder / "current" / "artisan"
        document = self.export(app)
        self.assertEqual(document["cwd"], str(folder / "release"))
        self.assertEqual(list(document["supervisors"]), ["default"])

    def test_an_invalid_setting_is_explained_on_stdout(self):
        app = LaravelApp(self.folder(), UNUSED_URL)
        events = {"handlers": {"orders": ORDERS}}
        app.configure(connections={"other": {}})
        for options, explanation in [
            ({"pools": {"events": events | {"connection": "other"}}}, "need the connection queen"),
            ({"pools": {"events": events | {"balance": False}}}, "need balance auto or simple"),
            ({"pools": {"events": events | {"strategy": "time"}}}, "need strategy size"),
            ({"pools": {"events": events}, "settings": {"shutdown_grace": 70}}, "by 10 for handlers"),
            ({"pools": {"jobs": {"timeout": 90}}}, "jobs.retry_after must exceed timeout"),
            ({"pools": {"jobs": {"memory": "lots"}}}, "jobs.memory must be a number"),
            ({"pools": None, "settings": {"heartbeat_timeout": 63}}, "budget of 63 s"),
        ]:
            app.configure(**options)
            result = app.run("queen:supervisor-config", "--for-engine")
            self.assertEqual(result.returncode, 1)
            self.assertIn(explanation, result.stdout)


class WorkerTests(WorkerCase):
    def test_every_job_runs_once_and_is_journalled(self):
        self.app.configure(release="7", listener=False)
        ids = self.app.push("default", 100)
        stripes = [row["partition"] for row in self.broker.depth("default", "shop")["partitions"]]
        self.assertEqual(stripes, [f"laravel-{slot:04d}" for slot in range(64)])
        workers = [self.work("--stop-when-empty") for _ in range(2)]
        self.assertEqual([worker.wait(30) for worker in workers], [0, 0], self.log())
        self.assertCountEqual([job.id for job in self.app.started()], ids)
        self.assertCountEqual([job.id for job in self.app.finished()], ids)
        for job in self.app.finished():
            self.assertEqual(job.release, "7")
            self.assertIn(job.pid, [worker.pid for worker in workers])
            self.assertTrue(job.pushed <= job.started <= job.finished)
        self.assertEqual(self.broker.depth("default", "shop")["pending"], 0)
        self.assertEqual((self.markers(), self.report()), ({}, []))

    def test_reports_follow_a_job_through_a_drain(self):
        before = time.monotonic()
        worker = self.work()
        self.assertEqual(self.reported("idle", 0)[3:], ["0.000"])
        self.app.push("default", 1, seconds=0.1, timeout=80, until=self.gate, nested=True)
        self.until(self.app.started, "the job to start")
        _, since, _, _, timeout = self.reported("busy", 0)
        self.assertTrue(before < float(since) < time.monotonic() + 0.001)
        self.assertEqual(timeout, "80")
        worker.terminate()
        self.gate.touch()
        self.assertEqual(worker.wait(30), 0)
        self.assertGreaterEqual(float(self.reported("stopping", 1)[3]), 0.1)
        self.assertEqual((len(self.app.finished()), mode(self.report_file)), (1, 0o600))

    def test_a_resting_worker_is_idle(self):
        self.app.push("default", 1, until=self.gate)
        self.work("--rest=50")
        self.assertEqual(len(self.reported("busy", 0)), 4)  # the job has no timeout of its own
        self.gate.touch()
        self.reported("idle", 1)

    def test_a_report_that_cannot_be_written_or_is_not_wanted_costs_nothing(self):
        for path in (self.app.folder / "missing" / "report", ""):
            self.app.push("default", 1)
            self.assertEqual(self.work("--max-jobs=1", QUEEN_SUPERVISOR_REPORT_FILE=path).wait(30), 0)
        self.assertEqual((len(self.app.finished()), self.log(), self.report()), (2, "", []))

    def test_failures_are_retried_counted_and_dead_lettered(self):
        self.app.push("default", 1, throw=True)
        self.app.push("default", 7)
        worker = self.work("--stop-when-empty")
        self.assertEqual(worker.wait(30), 0)
        self.reported("stopping", 10)
        self.assertEqual(self.broker.stats()["dead_letters"], 1)
        path = self.telemetry / f"{worker.pid}.json"
        self.assertEqual((mode(self.telemetry), mode(path)), (0o700, 0o600))
        document = json.loads(path.read_text())
        self.assertEqual(document.keys(), json.loads((EXAMPLES / "telemetry.json").read_text()).keys())
        identity = [document[key] for key in ("pid", "supervisor", "connection", "consumer_group")]
        self.assertEqual(identity, [worker.pid, "jobs", "queen", "shop"])
        self.assertGreater(document["queues"]["default"].pop("runtime_ewma_seconds"), 0)
        self.assertEqual(document["queues"], {"default": {"samples": 10, "failures": 3}})

    def test_memory_is_marked_only_after_a_job(self):
        self.assertEqual(self.work("--memory=1").wait(30), 12)
        self.app.push("default", 1, allocate=64)
        worker = self.work("--memory=64")
        self.assertEqual(worker.wait(30), 12)
        self.assertEqual(self.markers(), {str(worker.pid): "memory"})
        self.assertEqual(mode(self.exits / str(worker.pid)), 0o600)

    def test_a_timeout_is_marked(self):
        self.app.push("default", 1, timeout=1, until=self.gate)
        worker = self.work()
        self.assertEqual(worker.wait(30), -signal.SIGKILL)
        self.assertEqual(self.markers(), {str(worker.pid): "timeout"})
        self.reported("stopping", 1)

    def test_a_restart_from_another_release_is_marked(self):
        worker = self.work()
        self.reported("idle", 0)
        release = LaravelApp(self.folder(), self.broker.url, release="2", journal=self.app.journal)
        self.assertEqual(release.run("queue:restart").returncode, 0)
        self.assertEqual(worker.wait(30), 0)
        self.assertEqual(self.markers(), {str(worker.pid): "restart"})

    def test_failing_pops_leave_a_file_until_one_succeeds(self):
        gateway = Gateway.start(self, self.broker.url)
        gateway.refuse()
        self.app.configure(broker_url=gateway.url)
        worker = self.work()
        path = self.exits / f"{worker.pid}.pop-failures"
        self.until(path.exists, "the pop-failures file")
        document = json.loads(path.read_text())
        self.assertEqual(
            [document[key] for key in ("pid", "supervisor", "failures")], [worker.pid, "jobs", 1]
        )
        gateway.restore()
        self.until(lambda: not path.exists(), "the file to go")

    def test_only_workers_crash_at_boot(self):
        self.app.configure(crash_at_boot=True)
        self.assertEqual(self.work().wait(30), 1)
        self.assertIn("crashes at boot", self.log())
        self.assertEqual(self.app.run("queen:supervisor-config").returncode, 0)


class ForkedWorkerTests(WorkerCase):
    def test_a_forked_worker_has_its_own_session_environment_and_exit(self):
        server = ForkServer(self, self.app, V1)
        self.assertEqual(server.receive(), {"ready": V1, "pid": server.process.pid})
        self.app.configure(release="2")
        self.app.push("default", 1, allocate=64, until=self.gate)
        variables = self.variables | {"QUEEN_LARAVEL_BLOCK_FOR": None}
        reply = server.fork(id=1, argv=[*WORKER_ARGUMENTS, "--memory=64"], env=variables)
        pid = reply["pid"]
        self.assertEqual(reply["forked"], 1)
        self.reported("busy", 0)
        self.assertEqual((os.getsid(pid), psutil.Process(pid).ppid()), (pid, server.process.pid))
        depth = self.broker.depth("default", "shop")
        self.assertEqual(depth.get("processing", depth["pending"]), 1)
        self.gate.touch()
        self.assertEqual(server.receive(), {"exited": pid, "status": 12 << 8})
        self.assertEqual(self.markers(), {str(pid): "memory"})
        self.assertEqual([(job.pid, job.release) for job in self.app.finished()], [(pid, "1")])

    def test_the_server_outlasts_signals_and_kills_its_workers_at_the_end_of_input(self):
        server = ForkServer(self, self.app, V2)
        self.assertEqual(server.receive()["ready"], V2)
        server.process.terminate()
        server.process.send_signal(signal.SIGINT)
        first = server.fork(id=1, command="queue:work", argv=WORKER_ARGUMENTS, env=self.variables)["pid"]
        self.reported("idle", 0)
        os.kill(first, signal.SIGTERM)
        self.assertEqual(server.receive(), {"exited": first, "status": 0})
        second = server.fork(id=2, argv=WORKER_ARGUMENTS, env={})["pid"]
        self.assertEqual(server.close(), 0)
        self.assertFalse(psutil.pid_exists(second))


class ForkServerRefusalTests(Case):
    def server(self, version, **faults):
        return ForkServer(self, LaravelApp(self.folder(), None, fork_server=faults), version)

    def test_bad_requests_fail(self):
        server = self.server(V1)
        server.receive()
        for request, failed in [
            ({"id": 1, "argv": [], "command": "queue:work"}, 1),
            ({"id": 2, "argv": [], "env": {"NAME": 1}}, 2),
            ({"id": "3", "argv": []}, None),
        ]:
            self.assertEqual(server.fork(**request)["failed"], failed)

    def test_forks_can_be_made_to_fail(self):
        server = self.server(V2, forks="fail")
        server.receive()
        self.assertEqual(server.fork(id=1, argv=[], env={})["failed"], 1)

    def test_a_server_that_cannot_boot_never_says_ready(self):
        for server in self.server(""), self.server(V2, versions=["v1"]), self.server(V1, boot="fail"):
            self.assertEqual((server.receive(), server.process.wait(30)), (None, 1))
        hung = self.server(V1, boot="hang")
        self.assertEqual((hung.close(), hung.receive()), (1, None))

    def test_it_needs_its_pipe(self):
        result = LaravelApp(self.folder(), None).run("queen:fork-server", QUEEN_FORK_SERVER=V1)
        self.assertEqual(result.returncode, 1)
        self.assertIn("fd 3", result.stderr)
