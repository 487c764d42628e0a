"""queen-ctl failed and retry, against a broker."""

import json

from tests.support.broker import ChosenBroker
from tests.support.case import Case
from tests.support.endpoint import Endpoint, answer
from tests.support.master import Master, ctl, pool, write_config


class DeadLetterCase(Case):
    def setUp(self):
        self.broker, self.here = ChosenBroker.start(self), self.folder()
        self.configure(jobs=pool(queues=["a/b", "c"]))

    def configure(self, url=None, connection=None, **pools):
        write_config(self.here, url or self.broker.url, pools, connection=connection or {})

    def ctl(self, *words):
        return ctl(*words, cwd=self.here)

    def pop(self, queue, group):
        query = f"consumerGroup={group}&subscriptionMode=all&batch=9999"
        _, popped = self.broker.request("GET", f"/api/v1/pop/queue/{queue.replace('/', '%2F')}?{query}")
        return popped["messages"] if popped else []

    def bury(self, payloads, queue="a/b", group="test", error="boom"):
        self.broker.push(queue, payloads, partitions=1)
        acks = [{**message, "status": "dlq", "error": error} for message in self.pop(queue, group)]
        self.broker.request("POST", "/api/v1/ack/batch", {"consumerGroup": group, "acknowledgments": acks})
        return self.broker.dead_letters(queue)

    def waiting(self, queue="a/b"):
        return [message["data"] for message in self.pop(queue, "test")]

    def assertRefused(self, words, *command):
        ran = self.ctl(*command)
        self.assertEqual((ran.returncode, ran.stdout), (1, ""))
        self.assertIn(words, ran.stderr)


class FailedTests(DeadLetterCase):
    def test_it_lists_the_pools_own_with_their_total(self):
        newest, *_ = self.bury(range(25))
        self.bury([1], "c", group="another")
        _, first, *rest, note = self.ctl("failed").stdout.splitlines()
        self.assertRegex(first, rf"jobs/a/b +{newest['id']} +{newest['transactionId']} +20\S+ \S+ +boom")
        self.assertEqual((len(rest), note), (19, "jobs/a/b: the newest 20 of 25; --json lists up to 1000"))
        queues = json.loads(self.ctl("failed", "jobs", "--json").stdout)["queues"]
        self.assertEqual([(each["total"], len(each["jobs"])) for each in queues], [(25, 25), (0, 0)])

    def test_no_payload_secret_or_control_character_is_printed(self):
        jobs = pool(["sleep", "--password=hush-flag"], queues=["a/b"], env={"DB": "pg://me:hush-db@host/x"})
        self.configure(connection={"bearer_token": "hush-token", "headers": {"X": "hush-header"}}, jobs=jobs)
        error = "\x1b[2J\nhush-token hush-header hush-db hush-flag".ljust(996, ".") + "hush-token"
        self.bury(["hush-payload"], error=error)
        for flags in [], ["--json"]:
            printed = self.ctl("failed", *flags).stdout
            self.assertIn("[redacted] " * 3, printed)
            self.assertNotRegex(printed, "hush|\x1b")

    def test_rows_too_large_for_one_answer_come_in_smaller_pages(self):
        self.bury(["x" * 2**20] * 17)
        self.assertEqual(len(json.loads(self.ctl("failed", "--json").stdout)["queues"][0]["jobs"]), 17)

    def test_laravel_pools_are_left_to_artisan(self):
        self.configure(jobs=pool(), web={"consumer_group": "laravel"})
        self.assertRegex(self.ctl("failed").stdout, r"\Ano dead letters\nweb .* queue:failed\n")
        self.assertRefused("queue:failed", "failed", "web")
        self.assertRefused("queue:retry", "retry", "web", "--all", "--force")

    def test_the_workers_program_need_not_be_on_this_host(self):
        self.configure(jobs=pool(["absent"]))
        self.assertEqual(self.ctl("failed").stdout, "no dead letters\n")
        self.assertRefused("not in PATH", "config")

    def test_a_broker_that_does_not_answer_is_no_empty_list(self):
        self.broker.set_conditions(memory_percent=85)
        self.assertRefused("HTTP 503", "failed")


class RetryTests(DeadLetterCase):
    def test_all_come_back_once_and_in_order(self):
        self.bury(range(1003))
        self.bury(["other queue"], "c")
        self.assertEqual(self.ctl("retry", "jobs", "--all").stdout, "1004 jobs queued again\n")
        self.assertEqual((self.waiting(), self.waiting("c")), (list(range(1003)), ["other queue"]))

    def test_ids_are_a_letters_or_a_jobs_and_one_unknown_id_stops_them_all(self):
        third, _, first = self.bury([1, 2, 3])
        [foreign] = self.bury([4], "c", group="another")
        self.assertRefused(f"no dead letter {foreign['id']}", "retry", "jobs", first["id"], foreign["id"])
        self.assertEqual(
            self.ctl("retry", "jobs", "--force", third["id"], first["transactionId"]).returncode, 0
        )
        self.assertEqual(self.waiting(), [1, 3])

    def test_a_queue_with_other_groups_needs_force(self):
        self.bury([1])
        self.pop("a/b", "audit")
        self.configure(jobs=pool(queues=["a/b"]), new=pool(queues=["a/b"], consumer_group="yet-to-start"))
        self.assertRefused("audit on a/b, yet-to-start on a/b", "retry", "jobs", "--all")
        self.assertEqual(self.waiting(), [])
        self.ctl("retry", "jobs", "--all", "--force")
        self.assertEqual(self.waiting(), [1])

    def test_it_says_how_far_it_came(self):
        page = answer(200, {"total": 2, "messages": [{"id": "2"}, {"id": "1"}]})
        replies = {"1": answer(404, {"result": "gone"}), "2": answer(200, {"result": "moved"})}
        endpoint = Endpoint.start(
            self, lambda request: replies[request.path.split("/")[-2]] if request.body else page
        )
        self.configure(endpoint.url, jobs=pool())
        command = "retry", "jobs", "--all", "--force"
        self.assertIn("1 job queued again; 1 had already", self.ctl(*command).stdout)
        replies["2"] = answer(404, {"code": "no_such_route"})
        self.assertRefused("stopped after 1 of 2: HTTP 404", *command)

    def test_it_works_beside_a_running_master(self):
        self.bury([1])
        with Master(self.here) as master:
            master.until_started()
            # Only the master still knows the broker.
            (self.here / "queen.toml").write_text('state_directory = "state"')
            self.assertIn("boom", self.ctl("failed").stdout)
            self.assertRefused("has no dead letter x", "retry", "jobs", "x")
            self.assertEqual(self.ctl("retry", "jobs", "--all").stdout, "1 job queued again\n")

    def test_the_file_that_lies_here_is_not_taken_for_another_masters(self):
        self.assertRefused("name its --config", "retry", "jobs", "--all", "--state-directory", self.folder())

    def test_wrong_usage(self):
        self.assertRefused('did you mean "jobs"', "retry", "job", "--all")
        for words in (
            ["jobs"],
            ["jobs", "1", "--all"],
            ["--all"],
            ["jobs", "1", "--al"],
            ["jobs", *range(101)],
        ):
            self.assertEqual(self.ctl("retry", *words).returncode, 2, words)
