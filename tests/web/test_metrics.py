import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from tests.support.broker import request
from tests.support.case import Case
from tests.support.gateway import Gateway
from tests.support.master import fixed, pool, puppet
from tests.support.programs import ROOT, require
from tests.support.waiting import wait_until
from tests.web.case import WebCase

HINT = "apt-get install prometheus"
RULES = ROOT / "deploy" / "prometheus"
ODD = 'o"dd\\é'


def promtool(*words, given=None):
    done = subprocess.run([require("promtool", HINT), *words], input=given, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


class MetricsTests(WebCase):
    def test_metrics_say_what_happened_and_prometheus_takes_them(self):
        gateway = Gateway.start(self, self.broker.url)
        self.broker.push(ODD, range(7))
        pools = {
            "jobs": fixed(puppet("busy"), 2, queues=[ODD], restart_backoff=30),
            "twin": pool(queues=[ODD], strategy="size", max_processes=1),
        }
        (self.here / "read-token").write_text("for-prometheus")
        master, client = self.serve(pools, gateway.url, {"read_token_file": "read-token"}, coordination={})
        # It takes five seconds to find its target, so it does that while the rest goes on.
        until_stored = self.start_prometheus(client)
        finisher, _ = master.until_ready(2, "jobs")
        master.until(lambda: client.metric("queen_workers_busy", supervisor="jobs") == [2], "busy workers")
        self.assertEqual(client.metric("queen_queue_depth", consumer_group="test", queue=ODD), [7])
        [workers, _] = [each for each in client.samples() if each.name == "queen_workers"]
        identity = {key: master.status()[key] for key in ("instance_id", "hostname")}
        self.assertEqual(
            (workers.labels, workers.value), ({**identity, "supervisor": "jobs", "queue": ODD}, 2)
        )

        os.kill(finisher, signal.SIGUSR1)
        master.until(lambda: any(client.metric("queen_jobs_per_second")), "a job rate")
        os.kill(finisher, signal.SIGKILL)
        master.until(lambda: client.metric("queen_worker_exits_total", cause="crash") == [1, 0], "the crash")
        self.assertEqual(client.metric("queen_restart_circuit_state", supervisor="jobs"), [0, 1, 0, 0])
        self.assertEqual(client.metric("queen_worker_starts_total"), [2, 1])
        # The twin's workers report nothing, and that is not the same as doing nothing.
        self.assertEqual(client.metric("queen_jobs_total"), [1])
        self.assertEqual(client.metric("queen_pool_replicas"), [1])
        self.assertEqual(client.metric("queen_supervisor_instances"), [1, 0])

        scrape = client.ask("/metrics")
        self.assertEqual(scrape.headers["Content-Type"], "text/plain; version=0.0.4; charset=utf-8")
        self.assertEqual(promtool("check", "metrics", given=scrape.body), (0, ""))
        served = set(re.findall(r"# TYPE (\w+)", scrape.body.decode()))
        self.assertEqual(set(re.findall(r"queen_\w+", (ROOT / "docs" / "monitoring.md").read_text())), served)
        self.assertLess(set(re.findall(r"queen_\w+", (RULES / "alerts.yml").read_text())), served)

        gateway.refuse()
        master.until(lambda: client.metric("queen_queue_depth_available") == [0, 0], "an unknown depth")
        self.assertEqual(client.metric("queen_queue_depth"), [])
        self.assertEqual(client.metric("queen_endpoint_up", connection="queen", endpoint="1"), [0])
        until_stored(f'queen_worker_starts_total{{supervisor="jobs", queue={json.dumps(ODD)}}}', ["2"])

    def test_many_scrapers_of_256_queues_each_get_the_whole(self):
        queues = [f"q{number}" for number in range(256)]
        _, client = self.serve({"jobs": pool(queues=queues, min_processes=0, max_processes=256)})
        with ThreadPoolExecutor(8) as threads:
            bodies = list(threads.map(lambda _: client.ask("/metrics").body, range(16)))
        self.assertEqual({body.count(b"\nqueen_workers{") for body in bodies}, {256})

    def start_prometheus(self, client):
        """Returns a function that waits until a query gives these values."""
        program = require("prometheus", HINT)
        job = {
            "job_name": "queen-supervisor",
            "authorization": {"credentials_file": str(self.here / "read-token")},
            "static_configs": [{"targets": [f"localhost:{client.address.port}"]}],
        }
        settings = {"global": {"scrape_interval": "500ms"}, "rule_files": [str(RULES / "alerts.yml")]}
        (self.here / "prometheus.yml").write_text(json.dumps({**settings, "scrape_configs": [job]}))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        log = self.here / "prometheus.log"
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with log.open("wb") as output:
            prometheus = subprocess.Popen([program, *flags], cwd=self.here, stderr=output)
        self.addCleanup(prometheus.wait)
        self.addCleanup(prometheus.kill)

        def stored(query):
            # Until it is ready it refuses, and then answers in plain text.
            with contextlib.suppress(ConnectionError, ValueError):
                _, answer = request(
                    f"http://{address}", "GET", "/api/v1/query?" + urlencode({"query": query})
                )
                return [each["value"][1] for each in answer["data"]["result"]]

        return lambda query, values: wait_until(
            lambda: stored(query) == values, lambda: f"{query} to be {values}:\n{log.read_text()}"
        )


class AlertTests(Case):
    def test_every_rule_fires_when_it_should(self):
        code, output = promtool("test", "rules", RULES / "alerts_test.yml")
        self.assertEqual(code, 0, output)
        alerts = set(re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text()))
        self.assertEqual(
            set(re.findall(r"alertname: (\w+)", (RULES / "alerts_test.yml").read_text())), alerts
        )
        self.assertEqual(
            set(re.findall(r"`(Queen\w+)`", (ROOT / "docs" / "monitoring.md").read_text())), alerts
        )
