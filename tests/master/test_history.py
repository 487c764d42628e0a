"""A real master remembers what happened, and tells a webhook."""

import json
import re
import shlex
import signal
from types import SimpleNamespace

from twisted.internet import reactor
from twisted.internet.defer import inlineCallbacks
from twisted.internet.task import deferLater
from twisted.trial.unittest import TestCase

from queen.supervisor.config.model import Notify
from queen.supervisor.history.values import Change, Cost, Event
from queen.supervisor.master import notifier
from tests.support.endpoint import Endpoint, Stall, answer
from tests.support.master import MasterCase, fixed, pool
from tests.support.programs import BIN

SECRET = "/hooks/T000/a-secret-part/"
APPLICATION = """
from queen.supervisor.worker import job_name

job_name(lambda job: job["kind"])

def handle(job):
    if job["bad"]:
        raise ValueError("<!channel> no such order")
"""
ORDER, REFUND = {"kind": "Order", "bad": False}, {"kind": "Refund@run", "bad": True}


class HistoryTests(MasterCase):
    def history(self, master, *words):
        return json.loads(master.do("history", "--json", *words))

    def shop(self):
        self.hook = Endpoint.start(self, lambda request: answer(200, b"ok"))
        (self.here / "application.py").write_text(APPLICATION)
        command = [str(BIN / "queen-worker"), "application:handle"]
        jobs = pool(command, tries=1, min_processes=1, max_processes=1, max_brake_seconds=0)
        pools = {"jobs": jobs, "other": fixed(queues=["idle"])}
        master = self.start(pools, notify={"url": self.hook.url + SECRET})
        master.until_ready(1, "jobs")
        return master

    def counts(self, master):
        rows = json.loads(master.do("jobs", "--json"))["jobs"]
        return [(row["name"], row["succeeded"], row["failed"], row["dead"]) for row in rows]

    def test_a_failing_kind_outlasts_its_master_and_the_command_in_its_message_works(self):
        master = self.shop()
        self.broker.push("default", [ORDER] * 12 + [REFUND] * 8, partitions=1)
        master.until(lambda: self.hook.requests and master.lane("jobs")["dead"] == 8, "a message")
        self.assertEqual(self.counts(master), [("Refund@run", 0, 8, 8), ("Order", 12, 0, 0)])
        self.assertRegex(master.do("jobs"), r"Refund@run .* failing since")
        master.do("terminate", "--wait")

        (self.here / "application.py").write_text(APPLICATION.replace('job["bad"]', "False"))
        master = self.launch().until_started()
        self.broker.push("default", [ORDER], partitions=1)
        master.until(lambda: master.lane("jobs")["succeeded"], "another kind's success")

        def incidents():
            return [each for each in self.history(master)["events"] if each["code"] == "jobs_failing"]

        self.assertEqual([each["ended"] for each in incidents()], [None])
        [command] = re.findall(r"queen-ctl (retry .*)", json.loads(self.hook.requests[0].body)["text"])
        master.do(*shlex.split(command.replace("$'Refund\\x40run'", "Refund@run")))
        master.until(lambda: incidents()[0]["ended"], "the end")
        master.until(lambda: master.lane("jobs")["succeeded"] == 9, "the dead letters to run")
        master.do("terminate", "--wait")
        self.assertEqual(self.counts(master), [("Refund@run", 8, 8, 8), ("Order", 13, 0, 0)])
        self.assertEqual([[cost["dead"] for cost in each["costs"]] for each in incidents()], [[8]])

    def test_jobs_failures_and_deploys_are_there_after_the_master_has_gone(self):
        master = self.shop()
        hook = self.hook
        master.do("reload")
        self.broker.push("default", [ORDER] * 12 + [REFUND] * 8, partitions=1)
        master.until(lambda: hook.requests and master.lane("jobs")["jobs"] == 20, "the jobs and a message")
        master.until(lambda: master.lane("jobs")["depth"] == 0, "an empty queue")
        master.signal(signal.SIGTERM)
        master.exit_status()

        found = self.history(master, "jobs")
        self.assertEqual(
            sorted(each["code"] for each in found["events"]),
            ["jobs_dead", "jobs_failing", "reload", "started", "terminate"],
        )
        [queue] = found["queues"]
        self.assertEqual((queue["jobs"], queue["failed"], queue["dead"]), (20, 8, 8))
        self.assertEqual(sum(point["jobs"] or 0 for point in found["points"]), 20)
        self.assertRegex(master.do("jobs", "jobs"), r"(?s)Refund@run +0 +8 +0 +8 .*last error.*no such order")
        self.assertIn("No worker has reported a job", master.do("jobs", "other"))
        self.assertIn("the pools are jobs, other", master.ctl("jobs", "jbos").stderr)
        other = self.history(master, "other")
        self.assertEqual((other["queues"][0]["jobs"], len(other["events"])), (None, 3))
        self.assertRegex(master.do("history"), r"Jobs are failing; jobs/default.*\n.*no such order")
        self.assertIn("the pools are jobs, other", master.ctl("history", "jbos").stderr)
        self.assertEqual(master.ctl("history", "--since", "yesterday").returncode, 2)

        [request] = hook.requests
        self.assertEqual((request.path, request.headers["content-type"]), (SECRET, "application/json"))
        self.assertRegex(
            json.loads(request.body)["text"], "(?s)Jobs are failing.*jobs/default.*no such order"
        )

    def test_a_master_tells_of_the_one_before_only_if_that_was_killed(self):
        hook = Endpoint.start(self, lambda request: answer(200, b"ok"))
        for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGTERM):
            master = self.start({"jobs": fixed()}, notify={"url": hook.url})
            master.until_running(1)
            master.signal(ending)
            master.exit_status()
        codes = [each["code"] for each in self.history(master)["events"]]
        self.assertEqual(codes.count("master_died"), 1)
        [request] = hook.requests
        self.assertRegex(json.loads(request.body)["text"], r"(?s)The last master died.*pid \d+ .* killed")

    def test_a_job_that_kills_its_workers_is_one_incident(self):
        hook = Endpoint.start(self, lambda request: answer(200, b"ok"))
        (self.here / "application.py").write_text(
            "import os\ndef handle(job):\n    os.kill(os.getpid(), 9)\n"
        )
        jobs = pool([str(BIN / "queen-worker"), "application:handle"], min_processes=1, max_processes=1)
        master = self.start({"jobs": jobs}, notify={"url": hook.url})
        self.broker.push("default", [{}], partitions=1)
        master.until(lambda: hook.requests and (master.lane("jobs")["failed"] or 0) >= 2, "two deaths")
        master.signal(signal.SIGTERM)
        master.exit_status()
        self.assertRegex(
            master.do("history"), r"A worker died in a job; jobs/default.* \d times\n.*SIGKILL inside a job"
        )
        self.assertEqual(sum(b"died_in_job" in request.body for request in hook.requests), 1)

    def test_a_crash_in_a_job_and_a_broken_release_are_each_told_with_their_cause(self):
        hook = Endpoint.start(self, lambda request: answer(200, b"ok"))
        application = self.here / "application.py"
        application.write_text(
            "import os, time\ndef handle(job):\n    while not (job or os.path.exists('go')):\n"
            "        time.sleep(0.01)\n    if job:\n        os._exit(7)\n"
        )
        command = [str(BIN / "queen-worker"), "application:handle"]
        pools = {"jobs": pool(command, concurrency=2, tries=1, min_processes=1, max_processes=1)}
        master = self.start(pools, notify={"url": hook.url})

        def told(words):
            master.until(lambda: any(words in request.body.decode() for request in hook.requests), words)

        self.broker.push("default", [{}], partition="innocent")
        master.until(lambda: master.lane("jobs")["jobs_in_hand"], "the first job")
        self.broker.push("default", [{"fatal": True}], partition="guilty")
        told("A worker died in a job")
        told("or another of the 2 in hand")
        (self.here / "go").touch()
        master.until(lambda: master.lane("jobs")["depth"] == 0, "both jobs to end")
        application.write_text("import an_absent_dependency\n")
        self.assertIn("No module named 'an_absent_dependency'", master.ctl("restart").stderr)
        told("an_absent_dependency")

    def test_a_damaged_file_and_a_silent_webhook_stop_nothing(self):
        hook = Endpoint.start(self, lambda request: Stall(b"HTTP/1.1 200"))
        (self.here / "state").mkdir(0o700)
        (self.here / "state" / "history.sqlite").write_bytes(b"rubbish" * 999)
        master = self.start({"jobs": fixed()}, notify={"url": hook.url + SECRET})
        self.assertEqual(master.ctl("restart", "nothing").returncode, 1)
        master.until(lambda: hook.stalled, "a message")
        master.until_logged("history.damaged")
        master.do("scale", "jobs", "--min", 2, "--max", 2)
        master.until_running(2)
        master.signal(signal.SIGTERM)
        self.assertEqual(master.exit_status(), 0)
        codes = [each["code"] for each in self.history(master)["events"]]
        self.assertEqual(codes, ["started", "deploy_refused", "scale", "terminate"])
        self.assertNotIn("a-secret-part", master.log())


class NotifierTests(TestCase):
    @inlineCallbacks
    def deliveries(self, statuses, url=lambda base: base + SECRET):
        """What a webhook that gives these answers is sent of a beginning and an end."""
        self.patch(notifier, "RETRY_SECONDS", (0.01, 0.01))
        self.hook = Endpoint.start(self, lambda request: answer(statuses.pop(0), b""))
        policy = SimpleNamespace(config=SimpleNamespace(notify=Notify(url=url(self.hook.url))))
        part = notifier.Notifier(reactor, policy, "host")
        event = Event("incident", "jobs_failing", 0, None, "boom")
        part.announce(Change(event, news=True))
        part.announce(Change(event._replace(ended=60), news=True, over=True))
        yield part._sending
        return [json.loads(request.body)["text"].partition(":")[0] for request in self.hook.requests]

    async def test_a_busy_webhook_is_tried_again_and_the_order_is_kept(self):
        self.assertEqual(await self.deliveries([503, 429, 200, 204]), ["Incident"] * 3 + ["Ended"])

    async def test_a_message_that_is_refused_or_never_taken_does_not_hold_up_the_next(self):
        self.assertEqual(await self.deliveries([404, 200]), ["Incident", "Ended"])
        self.assertEqual(await self.deliveries([500, 500, 500, 200]), ["Incident"] * 3 + ["Ended"])

    async def test_a_login_and_a_query_in_the_url_are_sent(self):
        await self.deliveries([200, 200], lambda base: base.replace("//", "//me:pw@") + "/hook?wait=true")
        request = self.hook.requests[0]
        self.assertEqual(
            (request.path, request.headers["authorization"]), ("/hook?wait=true", "Basic bWU6cHc=")
        )

    async def test_kinds_that_follow_each_other_share_a_message_and_a_refusal_goes_ahead_of_them(self):
        self.patch(notifier, "GAP_SECONDS", 3600)
        hook = Endpoint.start(self, lambda request: answer(200, b""))
        part = notifier.Notifier(
            reactor, SimpleNamespace(config=SimpleNamespace(notify=Notify(url=hook.url))), "host"
        )

        def failing(name):
            part.announce(
                Change(Event("incident", "jobs_failing", 0, None, "", costs=(Cost("a", "b", name),)))
            )

        failing("Order")
        await part._sending
        failing("Mail")
        failing("Image")
        part.announce(Change(Event("incident", "deploy_refused", 0, 0, "no")))
        while len(hook.requests) < 2:
            await deferLater(reactor, 0.01)
        self.patch(notifier, "FLUSH_SECONDS", 30)
        await part.stopService()
        told = [json.loads(request.body)["incident"]["jobs"] for request in hook.requests]
        self.assertEqual([[job["name"] for job in jobs] for jobs in told], [["Order"], [], ["Mail", "Image"]])
