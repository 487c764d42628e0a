"""Upstream's worked cases, which bind this engine too."""

import json

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Depth, Share, Telemetry
from queen.supervisor.policy.sizing.steps import start_budget
from queen.supervisor.state.telemetry import QueueTelemetry, TelemetryFile, runtimes
from tests.policy.rig import PolicyCase, Rig
from tests.support.programs import EXAMPLES

DOCUMENT = json.loads((EXAMPLES / "scaling-cases.json").read_text())


def cases(kind):
    found = [case for case in DOCUMENT["cases"] if case["kind"] == kind]
    assert found, kind
    for case in found:
        keys = DOCUMENT["pool_defaults"] | case["pool"]
        yield case, Pool(name="jobs", **keys | {"queues": tuple(keys["queues"])})


class ExampleTests(PolicyCase):
    def test_targets(self):
        for case, pool in cases("target"):
            given, rig = case["input"], Rig(pool)
            rig.depths = {queue: Depth(depth) for queue, depth in given["depths"].items()}
            rig.policy.telemetry_read(
                "jobs", {q: Telemetry(s) for q, s in given.get("runtimes", {}).items()}, rig.now
            )
            rig.policy.share_changed("jobs", Share(given.get("replica", 0), given.get("replicas", 1)))
            desired = {lane["queue"]: lane["desired"] for lane in rig.run().status()["pool_status"]}
            if "expected" in case:
                self.assertEqual(desired, case["expected"], case["id"])
            else:
                self.assertEqual(sum(desired.values()), case["expected_total"], case["id"])

    def test_sizes_with_no_depth(self):
        for case, pool in cases("no_depth"):
            rig = self.rig(pool, depths=dict.fromkeys(pool.queues, "connection refused"))
            self.assertEqual(rig.sizes(), case["expected"], case["id"])

    def test_budgets(self):
        for case, pool in cases("budget"):
            budget = start_budget(
                pool,
                Rig(pool).policy.pool_named("jobs").baseline,
                case["input"]["running_total"],
                case["input"]["target_total"],
            )
            self.assertEqual(budget, case["expected"], case["id"])

    def test_runtimes(self):
        for case, pool in cases("runtime"):
            files = [
                TelemetryFile("jobs", "queen", "laravel", {"high": QueueTelemetry(**file)})
                for file in case["input"]["files"]
            ]
            self.assertEqual(runtimes(files, pool), {"high": case["expected"]})
