"""Live, ready and at full capacity."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from queen.supervisor.cli.status_table import render
from queen.supervisor.state import documents
from queen.supervisor.state.reader import read_assessed
from queen.supervisor.state.verdicts import assess
from tests.state.case import StateCase, example
from tests.support.readers import check_status
from tests.support.values import damaged

STATUS = example("status")
NOW = STATUS["updated_at_epoch"]


def codes(lane):
    status = STATUS | {"pool_status": [STATUS["pool_status"][1] | lane]}
    found = assess(status, STATUS, NOW)
    return found["ready"], [issue["code"] for issue in found["processing_health_issues"]]


class VerdictTests(StateCase):
    def test_the_example_is_ready_and_below_capacity(self):
        check_status(STATUS)
        found = assess(STATUS, STATUS, NOW)
        self.assertEqual((found["live"], found["ready"], found["readiness_issues"]), (True, True, []))
        expected = [{"code": "pool_below_desired_capacity", "supervisor": "jobs", "queue": "high"}]
        self.assertEqual(found["processing_health_issues"], expected)

    def test_the_heartbeat_s_window(self):
        timeout = STATUS["configuration"]["heartbeat_timeout"]
        states = [assess(STATUS, STATUS, NOW + late)["state"] for late in (-6, -5, timeout, timeout + 1)]
        self.assertEqual(states, ["stale", "running", "running", "stale"])

    def test_a_dead_master_is_neither_live_nor_running_whatever_its_status_says(self):
        found = assess(STATUS, None, NOW)
        issues = [issue["code"] for issue in found["readiness_issues"]]
        self.assertEqual(issues, ["supervisor_not_live", "supervisor_not_running"])
        self.assertNotIn("not running", render(found, NOW))

    def test_a_paused_master_is_not_said_to_be_down(self):
        paused = STATUS | {"state": "paused", "paused": True}
        self.assertIn("paused, and starts no worker until", render(assess(paused, paused, NOW), NOW))

    def test_live_needs_the_lock_and_a_consistent_state(self):
        for owner in (None, STATUS | {"pid": 1}, STATUS | {"instance_id": "other"}):
            self.assertFalse(assess(STATUS, owner, NOW)["live"])
        for change in (
            {"schema": "v2"},
            {"paused": True},
            {"stopping": True},
            {"updated_at_epoch": float(NOW)},
        ):
            self.assertFalse(assess(STATUS | change, STATUS, NOW)["live"], change)
        paused = assess(STATUS | {"state": "paused", "paused": True}, STATUS, NOW)
        self.assertEqual(
            (paused["live"], paused["readiness_issues"]), (True, [{"code": "supervisor_not_running"}])
        )

    def test_each_fault_of_a_queue_has_its_code(self):
        self.assertEqual(codes({}), (True, []))
        self.assertEqual(
            codes({"running": 0}), (False, ["pool_zero_capacity", "pool_below_desired_capacity"])
        )
        self.assertEqual(codes({"desired": "1"}), (False, ["pool_capacity_malformed"]))
        self.assertEqual(codes({"depth": None}), (False, ["queue_depth_unavailable"]))
        self.assertEqual(codes({"restart_failures": 1}), (True, ["worker_restart_circuit_unhealthy"]))

    def test_workers_whose_pops_have_failed_for_a_minute_are_not_consuming(self):
        now = self.pose_as_upstream(hostname=None)["updated_at_epoch"]
        for pid in (4311, 4312):
            record = {"pid": pid, "failing_since": now - 60, "failures": 9, "error": "refused"}
            self.write(f"exits/{pid}.pop-failures", record)
        found = read_assessed(self.directory, now)
        expected = [{"code": "pool_not_consuming", "supervisor": "jobs", "queue": "default"}]
        self.assertEqual(found["readiness_issues"], expected)
        high = found["pool_status"][0]
        self.assertEqual(
            high["not_consuming"], [{"pid": 4311, "seconds": 60, "failures": 9, "error": "refused"}]
        )

    def test_documents_are_read_as_strictly_as_php_reads_them(self):
        deep = b'{"a":' * 32 + b"1" + b"}" * 32
        for content in (b'{"a":NaN}', b'{"a":"\\ud800"}', b'{"a":"\xff"}', b"[]", deep, b"[" * 10**5):
            self.assertIsNone(documents.parse(content), content[:20])
        self.assertIsNotNone(documents.parse(deep[5:-1]))

    @settings(max_examples=400)
    @given(damaged(STATUS).map(lambda status: json.dumps(status).encode()) | st.binary())
    def test_any_status_gets_a_verdict_and_a_printable_table(self, content):
        if (status := documents.parse(content)) is not None:
            found = assess(status, STATUS, NOW)
            self.assertTrue(found["processing_healthy"] <= found["ready"] <= found["live"])
            self.assertTrue(render(found, NOW).replace("\n", "").isprintable())
