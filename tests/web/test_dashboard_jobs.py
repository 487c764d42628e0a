"""What the dashboard shows of real workers' jobs."""

from tests.support.laravel import LaravelApp
from tests.support.master import pool
from tests.support.programs import BIN
from tests.support.waiting import wait_until
from tests.web.case import MARKUP, Client, PageCase

JOBS = f"""
import os, time
from queen.supervisor.worker import job_name

job_name(lambda job: "charge")

def charge(job):
    while os.path.exists("hold"):
        time.sleep(0.01)
    if os.path.exists("down"):
        raise ConnectionError({MARKUP!r})
"""


class JobTests(PageCase):
    def test_an_outage_of_python_jobs_and_its_end(self):
        browser, down, hold = self.browser, self.here / "down", self.here / "hold"
        (self.here / "jobs.py").write_text(JOBS)
        hold.touch()
        down.touch()
        command = [str(BIN / "queen-worker"), "jobs:charge"]
        master, client = self.serve({"shop": pool(command, max_processes=1, tries=1)})
        self.broker.push("default", range(100))
        browser.driver.get(client.link)
        browser.until_shown("#workers", "charge for")

        hold.unlink()
        browser.until_shown("#summary", "Jobs failing shop/default: charge jobs are failing")
        browser.until_shown("#kinds", f"ConnectionError: {MARKUP}")
        browser.until_shown("#facts", "Brake on for")
        browser.until_shown("#facts", "failed for good")
        wait_until(lambda: browser.texts("#queues .failed.fault"), "a rate of failures")
        self.assertEqual(browser.texts("#queues .succeeded"), ["0"])
        wait_until(lambda: self.has_drawn(2, "failed"), "the chart of failures")
        self.assertEqual(browser.run("return document.images.length"), 0)
        self.assertEqual((client.metric("queen_queue_braked"), client.probes()), ([1], [200, 200, 503]))
        self.assertEqual(client.metric("queen_jobs_succeeded_total"), [0])

        down.unlink()
        master.do("continue", "shop")
        counts = "queen_jobs_succeeded_total", "queen_jobs_dead_total"
        master.until(lambda: sum(client.metric(name)[0] for name in counts) == 100, "every job to end")
        self.assertEqual(client.metric("queen_jobs_failed_total"), [len(self.broker.dead_letters("default"))])
        self.assertGreater(client.metric("queen_queue_measured_wait_seconds")[0], 0)
        browser.until_shown("#verdict", "Healthy")
        letters = len(self.broker.dead_letters("default"))
        browser.until_shown("#totals", f"Dead letters {letters} wait for a retry")
        browser.until_shown("#notices", "queen-ctl retry shop --all")

    def test_laravel_workers_without_the_provider_and_with_it(self):
        browser = self.browser
        pools = {"jobs": {"min_processes": 1, "max_processes": 1, "tries": 1}}
        app = LaravelApp(self.here, self.broker.url, pools=pools, settings={"poll_interval": 1})
        master = self.launch("--http", "127.0.0.1:0").until_started()
        browser.driver.get(Client(master).link)
        app.push("default", 1)
        browser.until_shown("#notices", "jobs: the workers have no Laravel provider")
        browser.until_shown("#facts", "1 succeeded, 0 failed")
        self.assertNotIn("for good", browser.text("#facts"))

        app.configure(listener=True)
        browser.act("restart")
        browser.until_shown("body", "1 worker replaced")
        app.push("default", 1, name="App\\Jobs\\Refund", throw=b"no such order")
        browser.until_shown("#kinds", "App\\Jobs\\Refund jobs / default 0 1 0 1")
        browser.until_shown("#kinds", "no such order")
        [job] = app.push("default", 1, name="App\\Jobs\\Export", until=self.here / "go")
        browser.until_shown("#workers", "App\\Jobs\\Export for")
        self.assertIn(job, browser.text("#workers"))
        self.assertNotIn("provider", browser.text("#notices"))
