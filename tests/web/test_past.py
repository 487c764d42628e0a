"""The stored day and week: as figures, over HTTP and in the browser."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from selenium.webdriver import ActionChains
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history import database, store
from queen.supervisor.history.reader import Span
from queen.supervisor.history.values import ALL, Cost, Event, KindRecord, Point, Step, Sums, Work
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.web.past import MOST_LISTED, chart
from tests.support.browser import PHONE
from tests.support.master import fixed
from tests.support.waiting import wait_until
from tests.web.case import MARKUP, PageCase, WebCase

LANE, DAY = ("jobs", "default"), 86400
SUMS = Sums(seconds=100, running=300, busy=100, jobs=500, failed=200, depth_peak=9, waits=4, waited=2)


def record_a_week(state):
    """With a deploy two hours ago, and an incident of four hours three days ago."""
    now = int(time.time()) // 1200 * 1200
    began = now - 3 * DAY

    def kinds(at):
        failing = KindRecord(Work(failed=30, dead=10), MARKUP, at)
        mail = failing if began <= at < began + 14400 else KindRecord(Work(succeeded=50))
        return {(*LANE, "Order"): KindRecord(Work(succeeded=100, seconds=5)), (*LANE, "Mail"): mail}

    steps = [Step(at, {ALL: SUMS, LANE: SUMS}, kinds(at)) for at in range(now - 6 * DAY, now - 3600, 1200)]
    costs = (Cost(*LANE, "Mail", 360, 0, 120, MARKUP),)
    events = [
        Event("incident", "jobs_failing", began, began + 14400, "", (LANE,), 1, "Mail", costs),
        Event("deploy", "restart", now - 7200, now - 7200, "restarted jobs"),
    ]
    store.write(StateDirectory(str(state), create=True), steps, events, now)


class ChartTests(SynchronousTestCase):
    def test_failures_stand_apart_and_what_was_not_known_stays_so(self):
        vague = Sums(seconds=100, running=300, jobs=500)
        series = chart(Span([Point(0, 100, SUMS), Point(100, 100, vague)], []), 150)["history"]
        self.assertEqual(series["age"], [150, 50, 0])
        names = "depth", "waited", "busy", "idle", "running", "succeeded", "failed", "finished"
        self.assertEqual([series[name][0] for name in names], [9, 0.5, 1, 2, None, 3, 2, None])
        self.assertEqual([series[name][1] for name in names], [None, None, None, None, 3, None, None, 5])

    def test_a_time_with_no_master_is_a_gap(self):
        series = chart(Span([Point(0, 100, SUMS), Point(500, 100, SUMS)], []), 1000)["history"]
        self.assertEqual(series["age"], [1000, 900, 899.9, 500, 400, 399.9])
        self.assertEqual(series["depth"], [9, 9, None, 9, 9, None])

    def test_every_incident_is_marked_and_routine_events_give_way_in_the_list(self):
        events = [Event("incident", "crash", at, at, str(at)) for at in range(MOST_LISTED + 5)]
        shown = chart(Span([], [*events, Event("notice", "pause", 900, None, "paused")]), 1000)
        self.assertEqual((len(shown["marks"]), len(shown["events"])), (MOST_LISTED + 5, MOST_LISTED))
        self.assertEqual(shown["events"][0]["message"], str(MOST_LISTED + 4))


class ReadingTests(WebCase):
    def test_a_locked_history_holds_up_nothing_else_and_says_why(self):
        record_a_week(self.here / "state")
        master, client = self.serve({"jobs": fixed()})
        self.assertEqual(client.ask("/api/past?seconds=a").code, 400)
        self.assertEqual(client.ask("/api/past?pool=jobs&queue=nope").code, 404)
        with closing(sqlite3.connect(master.state / database.NAME)) as lock, ThreadPoolExecutor() as threads:
            lock.execute("BEGIN EXCLUSIVE")
            waiting, answered = threads.submit(client.ask, "/api/past"), 0
            while not waiting.done():
                answered += client.anonymous("/livez").code == 200
        self.assertGreater(answered, 5)
        self.assertEqual(waiting.result().code, 503)
        self.assertIn(b"locked", waiting.result().body)
        master.until(lambda: client.ask("/api/past").code == 200, "the history to be read again")


class PageTests(PageCase):
    def test_a_day_and_a_week_with_their_deploys_and_incidents(self):
        browser = self.browser
        record_a_week(self.here / "state")
        _, client = self.serve({"jobs": fixed()})
        browser.driver.get(client.link)
        browser.until_shown("#spans", "Week")
        browser.find("[data-seconds='86400']").click()
        browser.until_shown("#past", "restarted jobs")
        self.assertNotIn("failed", browser.text("#past"))
        wait_until(lambda: self.has_drawn(0, "accent") and self.has_drawn(2, "succeeded"), "the day's charts")
        self.assertFalse(self.has_drawn(0, "bad"))

        browser.find("[data-seconds='604800']").click()
        browser.until_shown("#past", "Jobs are failing · jobs / default · for 4 h")
        browser.until_shown(
            "#past", f"Mail: 120 jobs failed for good, 360 tries failed; last error: {MARKUP}"
        )
        browser.until_shown("#past", "queen-ctl retry jobs --job Mail --since 20")
        browser.until_shown("#kind-totals", "360 failed, 0 put back, 120 dead")
        wait_until(lambda: self.has_drawn(0, "bad"), "the incident's band")

        browser.find("#past-events li:last-child button").click()
        # An hour either side of it.
        zoomed = f"Mail jobs / default 350 360 0 120 0 s \N{EN DASH} {MARKUP}"
        browser.until_shown("#kinds", zoomed)
        self.assertNotIn("restarted", browser.text("#past"))
        browser.driver.refresh()
        browser.until_shown("#kinds", zoomed)
        before, chart = browser.text("#window"), browser.find(".u-over")
        drag = ActionChains(browser.driver, duration=0).click_and_hold(chart)
        drag.move_by_offset(20, 0).move_by_offset(40, 0).release().perform()
        browser.until_shown("#kinds", "Mail jobs / default 0 ")
        browser.driver.back()
        browser.until_shown("#window", before)
        browser.resize(*PHONE)
        wait_until(lambda: browser.run("return document.documentElement.scrollWidth") <= PHONE[0], "a fit")

        browser.find("[data-seconds='300']").click()
        wait_until(
            lambda: "Mail" not in browser.text("#detail") and not self.has_drawn(0, "bad"), "the present"
        )
