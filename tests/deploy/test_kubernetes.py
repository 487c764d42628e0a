import json
import subprocess
from pathlib import PurePath

import tomli_w
import yaml

from tests.deploy.api_server import ApiServer
from tests.deploy.manifests import FOLDER, get, instructions, local_config, manifest, pod_spec, shipped_config
from tests.support.case import Case
from tests.support.master import SLEEPER, MasterCase
from tests.support.programs import ROOT, require

TOKEN = "t" * 32


class ManifestTests(Case):
    def test_the_api_server_admits_them_as_restricted_and_refuses_a_pod_that_is_not(self):
        server = ApiServer(self)

        def succeed(*words, given=None):
            done = server.kubectl(*words, "--namespace=queen-workers", "--warnings-as-errors", given=given)
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            return done.stdout

        applied = json.loads(succeed("apply", "--validate=strict", "--output=json", "-k", FOLDER))["items"]
        kinds = {each["kind"]: each for each in applied}
        self.assertEqual(sorted(kinds), ["ConfigMap", "Deployment", "HorizontalPodAutoscaler", "Namespace"])
        scaled = kinds["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
        self.assertEqual(scaled["name"], kinds["Deployment"]["metadata"]["name"])
        spec = kinds["Deployment"]["spec"]["template"]["spec"]
        self.assertEqual(spec["volumes"][0]["configMap"]["name"], kinds["ConfigMap"]["metadata"]["name"])

        # The level is enforced on pods alone. Controllers would make the account and the pod.
        succeed("create", "serviceaccount", "default")
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "queen-"}, "spec": spec}
        succeed("create", "-f", "-", given=pod)
        del spec["securityContext"]["runAsNonRoot"]
        refused = server.kubectl("create", "--namespace=queen-workers", "-f", "-", given=pod)
        self.assertEqual(refused.returncode, 1)
        self.assertIn('violates PodSecurity "restricted:latest": runAsNonRoot != true', refused.stderr)

    def test_the_pod_the_image_and_the_configuration_agree(self):
        spec, config = pod_spec(), shipped_config()
        [container], user = spec["containers"], spec["securityContext"]
        self.assertGreaterEqual(spec["terminationGracePeriodSeconds"], config["shutdown_grace"] + 15)
        [port] = container["ports"]
        self.assertEqual(config["http"]["listen"], f"0.0.0.0:{port['containerPort']}")
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            self.assertEqual(container[probe]["httpGet"]["port"], port["name"])
        [scrape] = manifest("prometheus/scrape.yaml")["scrape_configs"]
        files = scrape["authorization"]["credentials_file"], config["http"]["read_token_file"]
        self.assertEqual([PurePath(file).name for file in files], ["read-token"] * 2)
        self.assertEqual(instructions("USER"), [f"{user['runAsUser']}:{user['runAsGroup']}"])

    def test_the_build_context_holds_just_what_the_dockerfile_copies(self):
        copied = {path for each in instructions("COPY") if "--from" not in each for path in each.split()[:-1]}
        kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] == "!"}
        self.assertEqual(copied, kept)
        self.assertEqual([path for path in copied if not (ROOT / path).exists()], [])


class ScalingTests(MasterCase):
    """Real masters' metrics, through the adapter's query and the autoscaler's formula."""

    def promtool(self, *words):
        command = [require("promtool", "install prometheus"), *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def pod(self):
        config, folder = local_config(self.broker), self.folder()
        (folder / "token").write_text("another")
        (folder / "read-token").write_text(TOKEN)
        config["http"]["read_token_file"] = "read-token"
        config |= {"state_directory": "state", "cwd": ".", "poll_interval": 1}
        config["http"]["token_file"] = config["connections"]["queen"]["bearer_token_file"] = "token"
        config["supervisors"]["jobs"] |= {"command": SLEEPER, "graceful": True}
        (folder / "queen.toml").write_text(tomli_w.dumps(config))
        return self.launch(folder=folder)

    def assertScalesTo(self, replicas, pods, desired):
        def settled():
            lanes = [lane for pod in pods for lane in pod.lanes() if lane["replicas"] == len(pods)]
            return sorted(lane["desired"] for lane in lanes) == desired

        pods[-1].until(settled, f"shares of {desired}")
        series = []
        for number, pod in enumerate(pods):
            for line in get(pod, "/metrics", TOKEN)[1].splitlines():
                name, _, value = line.rpartition(" ")
                if not line.startswith("#") and "{" in name:
                    labels = f'{{namespace="queen-workers",pod="pod-{number}",'
                    series.append({"series": name.replace("{", labels, 1), "values": value})

        [metric] = (each["pods"] for each in manifest("autoscaler.yaml")["spec"]["metrics"])
        [rule], name = manifest("prometheus/adapter.yaml")["rules"], metric["metric"]["name"]
        self.assertTrue(rule["seriesQuery"].startswith(name + "{"))
        query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod").replace("<<.Series>>", name)
        query = query.replace("<<.LabelMatchers>>", 'namespace="queen-workers"')
        formula = f"ceil(count({query}) * avg({query}) / {metric['target']['averageValue']})"
        check = {"expr": formula, "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": replicas}]}
        case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
        (self.here / "case.yaml").write_text(yaml.safe_dump({"tests": [case]}))
        self.promtool("test", "rules", self.here / "case.yaml")

    def test_full_pods_ask_for_more_until_the_target_fits(self):
        pods = [self.pod(), self.pod()]
        self.assertScalesTo(1, pods, [1, 1])
        self.broker.push("default", range(21))
        self.assertScalesTo(3, pods, [10, 10])
        pods.append(self.pod())
        self.assertScalesTo(3, pods, [7, 7, 7])
