"""queen-ctl failed and retry, against a broker."""

import json
import time

from tests.support.broker import ChosenBroker, DevBroker
from tests.support.case import Case
from tests.support.endpoint import Endpoint, answer
from tests.support.laravel import LaravelApp
from tests.support.master import Master, ctl, pool, write_config
from tests.support.postgres import Postgres
from tests.support.waiting import wait_until

PATIENT = """<?php namespace App;
class Patient {
    public function retryUntil() { return time() + 60; }
    public function handle() { touch(__DIR__.'/ran'); }
}"""


class DeadLetterCase(Case):
    def setUp(self):
        self.broker, self.here = ChosenBroker.start(self), self.folder()
        self.configure(jobs=pool(queues=["a/b", "c"]))

    def configure(self, url=None, connection=None, **pools):
        write_config(self.here, url or self.broker.url, pools, connection=connection or {})

    def ctl(self, *words):
        return ctl(*words, cwd=self.here)

    def pop(self, queue, group, batch=9999):
        query = f"consumerGroup={group}&subscriptionMode=all&batch={batch}"
        _, popped = self.broker.request("GET", f"/api/v1/pop/queue/{queue.replace('/', '%2F')}?{query}")
        return popped["messages"] if popped else []

    def bury(self, payloads, queue="a/b", group="test", error="boom"):
        """One after another, as a dead letter ends its lease. Returns the queue's newest."""
        self.broker.push(queue, payloads, partitions=1)
        while messages := self.pop(queue, group, batch=1):
            ack = {**messages[0], "consumerGroup": group, "status": "dlq", "error": error}
            self.broker.request("POST", "/api/v1/ack", ack)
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
        self.assertRegex(first, rf"jobs/a/b +- +{newest['id']} +{newest['transactionId']} +20\S+ \S+ +boom")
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

    def test_names_are_shown_totalled_and_chosen_by(self):
        self.bury([1, 2], error="job: mail\nRefused")
        self.bury([3], error="job: sms\njob: mail")
        lines = self.ctl("failed").stdout.splitlines()
        self.assertRegex(lines[2], r"jobs/a/b +mail +\S+ +\S+ +20\S+ \S+ +Refused")
        self.assertEqual(lines[4:], ["jobs/a/b: 3 in all", "  2 mail", "  1 sms"])
        [chosen, _] = json.loads(self.ctl("failed", "--job", "sms", "--json").stdout)["queues"]
        self.assertEqual((chosen["names"], chosen["jobs"][0]["error"]), ({"sms": 1}, "job: mail"))

    def test_jobs_that_a_worker_had_to_keep_in_another_queue_are_counted(self):
        self.broker.push("c.dead", ["a\0b", "c\0d"])
        self.assertRegex(self.ctl("failed").stdout, r"\Ajobs/c: .* 2 dead jobs.* the queue c\.dead\n\Z")

    def test_the_workers_program_need_not_be_on_this_host(self):
        self.configure(jobs=pool(["absent"]))
        self.assertEqual(self.ctl("failed").stdout, "no dead letters\n")
        self.assertRefused("not in PATH", "config")

    def test_a_broker_that_does_not_answer_is_no_empty_list(self):
        self.configure(DevBroker.start(self, memory_percent=85).url, jobs=pool())
        self.assertRefused("HTTP 503", "failed")


class RetryTests(DeadLetterCase):
    def test_all_come_back_once_and_in_order(self):
        self.bury(range(1003))
        self.bury(["other queue"], "c")
        self.assertIn("the newest 20 of 1003", self.ctl("failed").stdout)
        self.assertEqual(self.ctl("retry", "jobs", "--all").stdout, "1004 jobs queued again\n")
        self.assertEqual((self.waiting(), self.waiting("c")), (list(range(1003)), ["other queue"]))
        self.assertEqual(self.ctl("failed").stdout, "no dead letters\n")

    def test_a_name_chooses_and_a_misspelt_one_is_no_success(self):
        self.bury([1], error="job: mail\nRefused")
        self.bury([2], error="job: sms\nRefused")
        self.assertRefused('did you mean "mail"', "retry", "jobs", "--job", "mali")
        self.assertEqual(self.ctl("retry", "jobs", "--job", "mail").stdout, "1 job queued again\n")
        self.assertEqual(self.waiting(), [1])

    def serve(self, letters, replay):
        """A broker that has these letters, and answers a replay with `replay(id)`."""
        page = answer(200, {"total": len(letters), "messages": letters})
        endpoint = Endpoint.start(
            self, lambda request: replay(request.path.split("/")[-2]) if request.body else page
        )
        self.configure(endpoint.url, jobs=pool())

    def test_a_span_of_time_chooses(self):
        ago = [time.strftime("%FT%TZ", time.gmtime(time.time() - hours * 3600)) for hours in (1, 3)]
        replayed = []
        self.serve(
            [{"id": "new", "failedAt": ago[0]}, {"id": "old", "failedAt": ago[1]}],
            lambda id: replayed.append(id) or answer(200, {"result": "moved"}),
        )
        self.assertIn("1 in all", self.ctl("failed", "--since", "2h").stdout)
        self.ctl("retry", "jobs", "--since", "2h", "--force")
        self.assertEqual(replayed, ["new"])

    def test_it_goes_on_after_a_setback(self):
        replies = [b"", answer(503, {"code": "timeout"}), *[answer(200, {"result": "moved"})] * 2]
        self.serve([{"id": "2"}, {"id": "1"}], lambda id: replies.pop(0))
        self.assertEqual(self.ctl("retry", "jobs", "--all", "--force").stdout, "2 jobs queued again\n")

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
        replies = {"1": answer(200, {"result": "moved"}), "2": answer(404, {"result": "gone"})}
        self.serve([{"id": "2"}, {"id": "1"}], replies.get)
        command = "retry", "jobs", "--all", "--force"
        self.assertIn("1 job queued again; 1 had already", self.ctl(*command).stdout)
        replies["2"] = answer(403, {})
        self.assertRefused("stopped after 1 of 2: HTTP 403", *command)
        self.assertRefused("read_bearer_token", *command)

    def test_it_works_beside_a_running_master(self):
        self.bury([1])
        with Master(self.here) as master:
            master.until_started()
            master.until(lambda: [lane["dead_letters"] for lane in master.lanes()] == [1, 0], "the counts")
            # Only the master still knows the broker.
            (self.here / "queen.toml").write_text('state_directory = "state"')
            self.assertIn("boom", self.ctl("failed").stdout)
            self.assertRefused("has no dead letter x", "retry", "jobs", "x")
            self.assertEqual(self.ctl("retry", "jobs", "--all").stdout, "1 job queued again\n")
            master.until(lambda: master.lane(queue="a/b")["dead_letters"] == 0, "the new count")

    def test_the_file_that_lies_here_is_not_taken_for_another_masters(self):
        self.assertRefused("name its --config", "retry", "jobs", "--all", "--state-directory", self.folder())

    def test_wrong_usage(self):
        self.assertRefused('did you mean "jobs"', "retry", "job", "--all")
        for words in (
            ["jobs"],
            ["jobs", "1", "--all"],
            ["jobs", "1", "--job", "mail"],
            ["--all"],
            ["jobs", "1", "--al"],
            ["jobs", *range(101)],
        ):
            self.assertEqual(self.ctl("retry", *words).returncode, 2, words)


class LaravelTests(Case):
    def setUp(self):
        self.broker, self.gate = ChosenBroker.start(self), self.folder() / "down"
        self.install()

    def install(self, **options):
        self.app = LaravelApp(self.folder(), self.broker.url, **options)

    def work(self):
        def done():
            self.app.do("queue:work", "queen", "--stop-when-empty", "--sleep=0")
            return not self.broker.depth("default", "laravel")["pending"]

        wait_until(done, "an empty queue")

    def kill(self, name, **traits):
        self.gate.touch()
        self.app.dispatch("default", name=name, throw_while=self.gate, **{"tries": 2, **traits})
        self.work()
        self.gate.unlink()

    def forget_rows(self):
        """As if the database had been down."""
        self.app.query("ALTER TABLE failed_jobs RENAME TO lost")
        self.app.query("CREATE TABLE failed_jobs AS SELECT * FROM lost WHERE false")

    def ctl(self, *words):
        return ctl(*words, "--artisan", self.app.artisan)

    def successes(self):
        self.work()
        return sorted((each.name, each.attempt) for each in self.app.finished())

    def test_with_a_row_or_without_each_runs_once_with_all_its_tries(self):
        self.kill("Invoice")
        self.forget_rows()
        self.kill("Mail")
        [uuid] = self.app.failed()
        self.assertRegex(self.ctl("failed").stdout, rf"Mail +\S+ +{uuid} .*\n.*Invoice")
        self.assertEqual(self.ctl("retry", "default", "--all").stdout, "2 jobs queued again\n")
        self.app.do("queue:retry", "all")
        self.assertEqual(self.successes(), [("Invoice", 1), ("Mail", 1)])
        self.assertEqual((self.app.failed(), self.broker.dead_letters("default")), ([], []))

    def test_after_artisans_retry_there_is_nothing_left(self):
        self.kill("Mail")
        self.app.do("queue:retry", "all")
        self.assertEqual(self.ctl("retry", "default", "--all").stdout, "0 jobs queued again\n")
        self.assertEqual(self.successes(), [("Mail", 1)])

    def test_the_master_does_it_by_laravels_own_id(self):
        self.kill("Mail")
        self.kill("Invoice")
        mail, invoice = self.app.failed()
        with Master(self.app.folder, "--artisan", self.app.artisan) as master:
            self.assertEqual(master.until_started().do("retry", "default", mail), "1 job queued again\n")
            master.until(lambda: [each.name for each in self.app.finished()] == ["Mail"], "its run")
        self.assertEqual(self.app.failed(), [invoice])

    def test_a_deadline_that_has_passed_is_asked_of_the_job_again(self):
        (self.app.folder / "app" / "Patient.php").write_text(PATIENT)
        job = {"job": r"Illuminate\Queue\CallQueuedHandler@call", "retryUntil": 1}
        data = {"commandName": r"App\Patient", "command": r'O:11:"App\Patient":0:{}'}
        self.app.push("default", 1, name="Patient", payload={**job, "data": data})
        self.app.push("default", 1, name="Patient", payload={**job, "data": {"command": "unreadable"}})
        self.work()
        self.forget_rows()
        ran = self.ctl("retry", "default", "--job", "Patient")
        self.assertIn("1 job queued again; Laravel could not retry 1", ran.stderr)
        self.work()
        self.assertTrue((self.app.folder / "app" / "ran").exists())
        self.assertEqual(len(self.broker.dead_letters("default")), 1)

    def test_nothing_is_queued_while_laravels_table_cannot_be_read(self):
        postgres = Postgres(self)
        self.install(postgres=postgres)
        self.kill("Mail")
        with postgres.crashed():
            refused = self.ctl("retry", "default", "--all")
        self.assertRegex(refused.stderr, "stopped after 0 of 1: cannot ask Laravel .*QueryException")
        self.assertEqual((self.successes(), len(self.broker.dead_letters("default"))), ([], 1))
