import base64
import json
import time
from collections import namedtuple

import msgspec
from twisted.internet.defer import Deferred
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker import kv, remote_status
from queen.supervisor.config.model import Connection, RemoteStatus
from tests.broker.kv_store import Store
from tests.support.programs import EXAMPLES

SETTINGS = RemoteStatus(
    connection=Connection(urls=("http://queen.test",)), namespace="space", key="shop", interval=3, ttl=300
)
ME = "a" * 32
Row = namedtuple("Row", "key value")


def status(instance=ME, **changes):
    return json.loads((EXAMPLES / "status.json").read_text()) | {"instance_id": instance, **changes}


def rows(document):
    return [Row(each["key"], each["value"]) for each in remote_status.operations_for(document, SETTINGS)]


def in_one_chunk(document):
    content, (head, chunk, *_) = json.dumps(document).encode(), rows(document)
    return [
        Row(head.key, head.value | {"chunks": 1, "bytes": len(content)}),
        Row(chunk.key, chunk.value | {"data": base64.b64encode(content).decode()}),
    ]


def statuses_in(rows):
    listed = [kv.Row(key, msgspec.Raw(json.dumps(value))) for key, value in rows]
    return remote_status.statuses_in(listed, "shop")


class WritingTests(SynchronousTestCase):
    def test_the_format_is_upstreams(self):
        document = status(padding="é" * 50_000)
        operations = remote_status.operations_for(document, SETTINGS)
        self.assertEqual(
            [(each["op"], each["ns"], each["key"], each["ttlSeconds"]) for each in operations],
            [
                ("put", "space", f"shop/{ME}/{name}", 300)
                for name in ("head", "chunk/0000", "chunk/0001", "chunk/0002")
            ],
        )
        head, *chunks = (each["value"] for each in operations)
        slices = [base64.b64decode(chunk["data"], validate=True) for chunk in chunks]
        content, write = b"".join(slices), head["write"]
        self.assertRegex(write, r"\A[0-9a-f]{32}\Z")
        self.assertEqual(
            head,
            {
                "format": "queen.supervisor.remote-status/v1",
                "write": write,
                "chunks": 3,
                "bytes": len(content),
            },
        )
        self.assertEqual(
            [(chunk["write"], chunk["index"]) for chunk in chunks], [(write, i) for i in range(3)]
        )
        self.assertEqual([len(each) for each in slices[:2]], [45_000, 45_000])
        del document["pools"]
        document["pool_status"] = [{**lane, "kinds": []} for lane in document["pool_status"]]
        self.assertEqual(json.loads(content), document)

    def test_each_publication_has_its_own_mark(self):
        self.assertNotEqual(rows(status())[0].value["write"], rows(status())[0].value["write"])


class ReadingTests(SynchronousTestCase):
    def test_a_chunk_left_by_a_larger_document_is_ignored(self):
        leftover = rows(status(padding="x" * 50_000))[2]
        [found] = statuses_in([*rows(status(hostname="new")), leftover])
        self.assertEqual(found["hostname"], "new")

    def test_a_chunk_may_have_any_size_within_the_limit_of_the_whole(self):
        [found] = statuses_in(in_one_chunk(status(padding="x" * 50_000)))
        self.assertEqual(len(found["padding"]), 50_000)

    def test_what_is_torn_misfiled_or_not_a_masters_is_left_out(self):
        head, chunk = rows(status())
        for spoiled in [
            [head],
            [chunk],
            [head, rows(status())[1]],
            [head, Row(chunk.key, chunk.value | {"data": "!"})],
            [head, Row(chunk.key, None)],
            [Row(head.key, head.value | {"bytes": 1}), chunk],
            [Row(head.key, head.value | {"chunks": 10**9}), chunk],
            [Row(head.key, head.value | {"format": "other"}), chunk],
            [Row(head.key, "text"), chunk],
            [Row(head.key, head.value | {"write": [[]]}), Row(chunk.key, chunk.value | {"write": [[]]})],
            in_one_chunk(status(padding="x" * remote_status.MOST_CHUNKS * remote_status.CHUNK_BYTES)),
            [Row(row.key.replace(ME, "b" * 32), row.value) for row in (head, chunk)],
            rows(status(schema="queen.consumer.status/v1")),
        ]:
            found = statuses_in([*spoiled, *rows(status("c" * 32))])
            self.assertEqual([each["instance_id"] for each in found], ["c" * 32])

    def test_no_master_is_lost_by_publishing_between_two_pages(self):
        store, instances = Store(), [f"{number:032x}" for number in range(40)]

        def publish():
            for instance in instances:
                store.apply(*remote_status.operations_for(status(instance, padding="x" * 45_000), SETTINGS))
            store.clock.advance(1)

        publish()
        store.held = []
        listing = Deferred.fromCoroutine(remote_status.list_instances(store, SETTINGS))
        while store.held:
            publish()
            store.held.pop().callback(None)
        store.clock.advance(0)
        self.assertEqual([each["instance_id"] for each in self.successResultOf(listing)], instances)
        self.assertEqual(len(store.calls), 2)

    def test_live_masters_come_first(self):
        store, now = Store(), int(time.time())
        for instance, host, beat in [("1", "a", 0), ("2", "c", now), ("3", "b", now)]:
            document = status(instance * 32, hostname=host, updated_at_epoch=beat)
            store.apply(*remote_status.operations_for(document, SETTINGS))
        listing = Deferred.fromCoroutine(remote_status.list_instances(store, SETTINGS))
        store.clock.advance(0)
        self.assertEqual([each["hostname"] for each in self.successResultOf(listing)], ["b", "c", "a"])


class SummaryTests(SynchronousTestCase):
    def verdict(self, age, state="running"):
        document = status(state=state, updated_at_epoch=1000, configuration={"heartbeat_timeout": 15})
        summary = remote_status.summary_of(document, 1000.5 + age)
        return summary["live"], summary["heartbeat_age_seconds"]

    def test_a_master_is_judged_by_its_own_timeout(self):
        self.assertEqual([self.verdict(15), self.verdict(16)], [(True, 15), (False, 16)])

    def test_a_heartbeat_from_the_future_is_live_only_within_a_few_seconds(self):
        self.assertEqual([self.verdict(-5), self.verdict(-6)], [(True, 0), (False, 0)])

    def test_only_a_running_or_paused_master_is_live(self):
        states = ("running", "paused", "terminating", "stopped")
        self.assertEqual([self.verdict(0, state)[0] for state in states], [True, True, False, False])

    def test_values_of_the_wrong_type_are_left_out(self):
        lanes = [7, {"running": 2, "desired": "3"}, {"running": 1, "draining": -1}]
        document = {"hostname": ["x"], "engine": "e" * 999, "updated_at_epoch": 1.5, "pool_status": lanes}
        self.assertEqual(
            remote_status.summary_of(document | {"configuration": []}, 0),
            dict.fromkeys(["instance_id", "hostname", "engine_version", "state", "heartbeat_age_seconds"])
            | {"engine": "e" * 128, "running": 3, "desired": 0, "draining": 0, "live": False},
        )
