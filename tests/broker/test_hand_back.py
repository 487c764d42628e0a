"""Handing back a dead worker's jobs: the order of its steps, and what stops it."""

import json
from types import SimpleNamespace

from twisted.internet.defer import fail, succeed
from twisted.internet.task import Clock
from twisted.logger import capturedLogs

from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.http import Answer, Unanswered
from queen.supervisor.master.hand_backs import HandBacks
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.tallies import Tallies
from tests.support.case import Case

NOTE = {"key": "k", "value": {"died": 1}, "ttlSeconds": 9}
DATABASE_DOWN = Answer(200, b'[{"success": false, "error": "pool"}]')
ENDED = Answer(200, b'[{"success": false, "error": "invalid or expired lease"}]')


class ScriptedBroker(Broker):
    """Gives the answers in `script` by route, and then accepts everything."""

    def __init__(self, clock):
        self.reactor, self._token, self.script, self.asked = clock, None, {"kv": [], "batch": []}, []

    def ask(self, request):
        route, body = request.path.rpartition("/")[2], json.loads(request.body)
        items = body.get("operations") or body["acknowledgments"]
        self.asked.append((route, self.reactor.seconds(), items))
        accepted = {"results": [{"applied": True}] * len(items)} if route == "kv" else [{"success": True}]
        answer = (self.script[route] or [Answer(200, json.dumps(accepted).encode())]).pop(0)
        try:
            return succeed(request.parse(answer))
        except Unanswered as cause:
            return fail(BrokerError({0: cause}))


class HandBackTests(Case):
    def setUp(self):
        self.clock, self.state, self.returned = Clock(), self.folder(), []
        self.broker = ScriptedBroker(self.clock)
        self.pool = SimpleNamespace(retry_after=90, lease_renewal=False, command=None)
        self.policy = SimpleNamespace(
            config=SimpleNamespace(pools={"jobs": self.pool}),
            state="running",
            handed_back=lambda worker, queue: self.returned.append(worker),
        )
        tallies = Tallies(StateDirectory(str(self.state)))
        self.hand_backs = HandBacks(self.clock, self.policy, lambda name: self.broker, tallies)

    def die(self, *lines):
        """Returns what was logged by the time that all is over."""
        names = {"transactionId": "t", "partitionId": "1", "leaseId": "l"}
        content = "\n".join(json.dumps({**names, **line}).ljust(1023) for line in lines)
        queue = QueueId(pool="jobs", name="q", connection="queen", consumer_group="g")
        with capturedLogs() as events:
            self.hand_backs.hand_back(7, queue, f"{content}\n   \n{{torn".encode())
            self.clock.pump([0] + [0.5] * 200)
        self.assertEqual(self.clock.getDelayedCalls(), [])
        return "\n".join(event["text"] for event in events)

    def steps(self):
        return [(route, at) for route, at, _ in self.broker.asked]

    def tally(self, name):
        path = self.state / "tallies" / name
        return path.stat().st_size if path.exists() else 0

    def test_notes_go_first_and_the_ack_holds_nothing_else(self):
        self.assertEqual(self.die({"note": NOTE, "after": 2}), "handed back 1 job of a dead worker")
        ack = {"transactionId": "t", "partitionId": "1", "leaseId": "l", "status": "retry"}
        put = {"op": "put", "ns": "queen-worker", **NOTE}
        self.assertEqual(self.broker.asked, [("kv", 0, [put]), ("batch", 2, [ack])])

    def test_many_jobs_go_in_calls_that_the_broker_takes(self):
        self.die(*({"note": {**NOTE, "key": str(n)}} for n in range(300)))
        sizes = [(route, len(items)) for route, _, items in self.broker.asked]
        self.assertEqual(sizes, [("kv", 256), ("kv", 44), ("batch", 256), ("batch", 44)])

    def test_only_an_ended_lease_stops_the_trying(self):
        self.broker.script["batch"] = [DATABASE_DOWN, Answer(503, b""), DATABASE_DOWN, ENDED]
        self.assertNotIn("handed back 1", self.die({}))
        self.assertEqual((len(self.steps()), self.returned), (4, [7]))

    def test_it_gives_up_when_the_lease_must_have_expired(self):
        self.broker.script["batch"] = [DATABASE_DOWN] * 999
        self.die({})
        self.assertEqual((round(self.steps()[-1][1], -1), self.returned), (90, []))

    def test_a_read_only_token_is_named_and_not_tried_again(self):
        self.broker.script = {"kv": [Answer(403, b"")], "batch": [Answer(403, b"")]}
        self.assertIn("read_bearer_token", self.die({"note": NOTE}))
        self.assertEqual(self.steps(), [("kv", 0), ("batch", 0)])

    def test_a_note_that_must_wait_holds_up_its_job(self):
        self.broker.script["kv"] = [Answer(429, b"")]
        self.die({"note": NOTE})
        self.assertEqual([route for route, _ in self.steps()], ["kv", "kv", "batch"])

    def test_laravels_lease_helper_goes_first(self):
        self.pool.lease_renewal = True
        self.die({"after": 2})
        self.die({"after": 9})
        self.assertEqual(self.steps(), [("batch", 7), ("batch", 109)])

    def test_a_job_that_must_outwait_its_lease_is_only_counted(self):
        for _ in range(2):
            self.die({"tally": "ab", "after": 90}, {"tally": "../status.json"})
        self.assertEqual((self.tally("ab"), self.steps(), self.returned), (2, [], []))
        self.assertEqual([path.name for path in self.state.rglob("*")], ["tallies", "ab"])

    def test_a_job_that_the_masters_stop_cut_short_spends_nothing(self):
        self.policy.state = "terminating"
        self.die({"note": NOTE, "tally": "ab", "after": 2})
        self.assertEqual((self.steps(), self.tally("ab")), ([("batch", 0)], 0))
