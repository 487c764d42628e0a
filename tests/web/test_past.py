"""The stored day and week: as figures, over HTTP and in the browser."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history import database, store
from queen.supervisor.history.reader import Span
from queen.supervisor.history.values import ALL, Event, Point, Sums
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.web.past import MOST_LISTED, chart
from tests.support.master import fixed
from tests.support.waiting import wait_until
from tests.web.case import MARKUP, PageCase, WebCase

LANE, DAY = ("jobs", "default"), 86400
SUMS = Sums(seconds=100, running=300, busy=100, jobs=500, failed=200, depth_peak=9, waits=4, waited=2)


def record_a_week(state):
    """With a deploy two hours ago, and an incident three days ago."""
    now = int(time.time())
    points = [(at, {ALL: SUMS, LANE: SUMS}) for at in range(now - 6 * DAY, now - 3600, 1200)]
    events = [
        Event("incident", "jobs_failing", now - 3 * DAY, now - 3 * DAY + 14400, f"failed: {MARKUP}", (LANE,)),
        Event("deploy", "restart", now - 7200, now - 7200, "restarted jobs"),
    ]
    store.write(StateDirectory(str(state), create=True), points, events, now)


class ChartTests(SynchronousTestCase):
    def test_failures_stand_apart_and_what_was_not_known_stays_so(self):
        vague = Sums(seconds=100, running=300, jobs=500)
        series = chart(Span([Point(0, 100, SUMS), Point(100, 100, vague)], []), 150)["history"]
        self.assertEqual(series["age"], [150, 50, 0])
        names = "depth", "measured", "busy", "idle", "running", "succeeded", "failed", "finished"
        self.assertEqual([series[name][0] for name in names], [9, 0.5, 1, 2, None, 3, 2, None])
        self.assertEqual([series[name][1] for name in names], [None, None, None, None, 3, None, None, 5])

    def test_a_time_with_no_master_is_a_gap(self):
        series = chart(Span([Point(0, 100, SUMS), Point(500, 100, SUMS)], []), 1000)["history"]
        self.assertEqual(series["age"], [1000, 900, 899.9, 500, 400, 399.9])
        self.assertEqual(series["depth"], [9, 9, None, 9, 9, None])

    def test_every_incident_is_marked_and_the_newest_events_are_listed(self):
        events = [Event("incident", "crash", at, at, str(at)) for at in range(MOST_LISTED + 5)]
        shown = chart(Span([], [*events, Event("notice", "pause", 900, None, "paused")]), 1000)
        self.assertEqual((len(shown["marks"]), len(shown["events"])), (MOST_LISTED + 5, MOST_LISTED))
        self.assertEqual(shown["events"][0]["message"], "paused")


class ReadingTests(WebCase):
    def test_a_locked_history_holds_up_nothing_else_and_says_why(self):
        record_a_week(self.here / "state")
        master, client = self.serve({"jobs": fixed()})
        self.assertEqual(client.ask("/api/past?seconds=60").code, 400)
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
        browser.until_shown("#past", f"jobs / default failed: {MARKUP} (4 h)")
        wait_until(lambda: self.has_drawn(0, "bad"), "the incident's band")
        browser.driver.refresh()
        browser.until_shown("#past", "(4 h)")

        browser.find("[data-seconds='300']").click()
        wait_until(lambda: not browser.texts("#past") and not self.has_drawn(0, "bad"), "the present")
