import json
import signal
import stat

import psutil
import tomli_w

from tests.deploy.manifests import get, image_command, local_config, pod_spec
from tests.deploy.pod import Pod
from tests.support.master import MasterCase

TOKEN = "t" * 32


class PodTests(MasterCase):
    def run_container(self, pod):
        return self.launch(program=pod.command(image_command()), state=pod.volume("state") / "state")

    def pod(self, spec=None):
        config = local_config(self.broker)
        config["supervisors"]["jobs"]["max_processes"] = 1
        secrets = {"broker-token": "b" * 32, "http-token": "h" * 32, "read-token": TOKEN}
        return Pod(self.here, {"config": {"queen.toml": tomli_w.dumps(config)}, "secrets": secrets}, spec)

    def until_ready(self, pod, container):
        """Returns the container's first process."""
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = pod.container[probe]["httpGet"]["path"]
            container.until(lambda path=path: get(container, path)[0] == 200, probe)
        [first] = psutil.Process(container.pid).children()
        return first

    def test_a_pod_works_survives_a_restart_and_finishes_its_job_when_deleted(self):
        pod = self.pod()
        crashed = self.run_container(pod)
        self.until_ready(pod, crashed).kill()
        crashed.exit_status()
        self.assertEqual(crashed.descendants(), [])

        # The new container finds a lock and a socket of another PID 1.
        container = self.run_container(pod)
        first = self.until_ready(pod, container)
        state = container.state.stat()
        self.assertEqual((first.uids().effective, state.st_uid), (10001, 10001))
        self.assertEqual(stat.S_IMODE(state.st_mode), 0o700)
        self.assertEqual(json.loads(pod.exec(first.pid, "queen-ctl", "status", "--json").stdout)["pid"], 1)
        self.assertIn("Read-only file system", pod.exec(first.pid, "touch", "/app/file").stderr)
        self.assertEqual([get(container, "/metrics", token)[0] for token in (None, TOKEN)], [401, 200])

        pod.exec(first.pid, "sh", "-c", "sleep 600 >/dev/null 2>&1 &")
        [orphan] = (child for child in first.children() if child.cmdline() == ["sleep", "600"])
        orphan.kill()
        container.until(lambda: not psutil.pid_exists(orphan.pid), "the orphan to be reaped")

        self.broker.push("default", [{"seconds": 1}])
        container.until(lambda: "busy" in container.reports(), "the job to start")
        first.send_signal(signal.SIGTERM)
        self.assertEqual(container.exit_status(), 0)
        self.assertIn("finished {'seconds': 1}", container.log())
        self.assertEqual(self.broker.depth("default", "shop")["pending"], 0)
        self.assertNotIn("crash", container.lane()["exits"])

    def test_a_state_volume_on_disk_is_refused_with_the_reason(self):
        spec = pod_spec()
        [volume] = (each for each in spec["volumes"] if each["name"] == "state")
        del volume["emptyDir"]["medium"]
        container = self.run_container(self.pod(spec))
        self.assertEqual(container.exit_status(), 1)
        self.assertIn("others can write to /run/queen (mode 2777)", container.log())
