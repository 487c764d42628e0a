"""The shop's applications still run, and its checks can fail."""

import contextlib
import io
import json

from bench.shop import figures, journal, tables
from bench.shop.__main__ import main
from bench.shop.applications import Product
from bench.shop.mix import USUAL, Job, Mix
from bench.shop.onlooker import Sight
from bench.shop.shop import Event, Record, Shop
from bench.shop.stacks import STACKS
from tests.support import postgres
from tests.support.broker import DevBroker
from tests.support.case import Case
from tests.support.laravel import laravel_version
from tests.support.programs import BIN


class LiveTests(Case):
    def a_job_of_each_kind(self, stack):
        with Shop(self.folder(), STACKS[stack], Mix(1, scale=0.01), Product(BIN)) as shop:
            shop.trading = False
            shop.open(DevBroker, ["jobs"])
            with shop.services.mail_down(hangs=False):
                shop.send([mail := shop.mix.jobs("mail", bad_share=0)[0]])
                until = shop.runner.master.until
                until(lambda: mail.id in (lives := shop.lives()) and lives[mail.id].first_miss, "a refusal")
            shop.send(jobs := [job for kind in USUAL for job in shop.mix.jobs(kind, bad_share=0)])
            until(lambda: {*jobs} <= {life.job for life in shop.lives().values() if life.done}, "each kind")
            until(lambda: shop.record.sights, "a look at the master")
            self.assertEqual(shop.database.query("SELECT count(*) FROM orders"), "2")
            record = shop.finish()
        self.assertIn("started", [each["code"] for each in record.history])
        result = {"jobs": figures.of_jobs(record), "master": figures.of_master(record, True), "commands": []}
        result["push_lag"] = record.push_lag
        self.assertRegex(
            tables.render([{"day": "trial", "stack": stack, **result}]), rf"trial +{stack} +[78] "
        )

    def test_laravel(self):
        self.a_job_of_each_kind("laravel")

    def test_django(self):
        self.a_job_of_each_kind("django")

    def test_the_command_on_a_peer(self):
        # The command would report a missing program as an error, where these skip.
        laravel_version()
        postgres.programs()
        path = self.folder() / "figures.json"
        words = ["--days=tenant", "--stacks=laravel-supervisord", "--scale=0.02", f"--json={path}"]
        with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(io.StringIO()):
            main(words)
        [result] = json.loads(path.read_text())
        self.assertNotIn("error", result)
        self.assertGreater(result["jobs"]["all"]["bad"], 0)
        self.assertIn("laravel-supervisord", said.getvalue())


def recorded(*stories, **keys):
    """Each story is a mail's lines in the journal, as times and words. Mail is down from 10 to 50."""
    lines = [f"{at} job-{n} 1 {word}\n" for n, story in enumerate(stories) for at, word in story]
    jobs = {f"job-{n}": Job(f"job-{n}", "mail", 1, False, 0, "default") for n in range(len(stories))}
    lives = journal.read("".join(lines), jobs, now=100)
    return Record(ended=100, lives=lives, event=Event(("mail",), True, 10, 50), **keys)


def dies(at):
    return [(at, "pushed"), (at, "began"), (at + 1, "failed"), (at + 1, "dead")]


def message(at, text):
    return at, {"text": text, "incident": {"code": "jobs_failing"}}


class FiguresTests(Case):
    def test_a_seed_draws_the_same_jobs_and_another_draws_others(self):
        def first_jobs(seed):
            return [job for job, _ in zip(Mix(seed).arrivals(), range(50), strict=False)]

        self.assertEqual(first_jobs(1), first_jobs(1))
        self.assertNotEqual(first_jobs(1), first_jobs(2))

    def test_what_became_of_jobs(self):
        held = [(20, "pushed"), (54, "began"), (55, "succeeded")]
        twice = [(1, "pushed"), (1, "began"), (2, "succeeded"), (3, "began"), (4, "succeeded")]
        jobs = figures.of_jobs(recorded(dies(11), held, twice, [(60, "pushed")]))
        counts = [jobs["kinds"]["mail"][key] for key in ("succeeded", "died", "left", "twice")]
        self.assertEqual(counts, [2, 1, 1, 1])
        self.assertEqual((jobs["held"], jobs["first_flowed"], jobs["hit_wait"]["max"]), (1, 5, 34))

    def test_a_try_with_no_end_failed_at_its_timeout(self):
        lives = recorded([(11, "pushed"), (11, "began")], [(70, "pushed"), (70, "began")]).lives
        self.assertEqual([life.first_miss and life.first_miss.ended for life in lives.values()], [71, None])

    def test_a_master_that_misleads_is_caught(self):
        record = recorded(
            *map(dies, (11, 12, 13)),
            sights=[Sight(20, True, False, [], ["order"], 1), Sight(60, True, True, [], [], 1)],
            messages=[message(20, "Incident: App\\Shop\\WriteOrder"), message(40, "Ended: Jobs are failing")],
            counts={"status": ([{"name": "shop.tasks.send_mail", "failed": 3, "dead": 2}], 90, 100)},
        )
        said = figures.of_master(record, amiss=True)
        self.assertEqual(said["named"], {"mail": {"status": None, "message": None, "history": False}})
        self.assertEqual((said["named_wrongly"], said["probe_green"], said["ended_early"]), (["order"], 1, 1))
        self.assertEqual(
            said["miscounts"]["status"], [{"kind": "mail", "count": "dead", "said": 2, "journal": 3}]
        )

    def test_a_master_that_is_right_passes(self):
        record = recorded(
            *map(dies, (11, 12, 13)),
            sights=[Sight(15, False, False, ["jobs_failing"], ["mail"], 1)],
            messages=[
                message(16, "Incident: App\\Shop\\SendMail"),
                message(70, "Ended: App\\Shop\\SendMail"),
            ],
            history=[{"kind": "incident", "code": "jobs_failing", "ended": 50, "text": "SendMail"}],
            counts={
                "status": ([{"name": "SendMail", "failed": 3, "dead": 3}], 90, 100),
                "history": ([], 0, 0),
            },
        )
        said = figures.of_master(record, amiss=True)
        self.assertEqual(said["named"], {"mail": {"status": 1, "message": 2, "history": True}})
        self.assertEqual((said["named_wrongly"], said["probe_green"], said["ended_early"]), ([], 0, 0))
        self.assertEqual(said["miscounts"], {"status": [], "history": None})
