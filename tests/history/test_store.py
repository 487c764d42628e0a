"""What is written is read back, at each resolution, within its bounds and whatever has become of the file."""

import gzip
import sqlite3
from contextlib import closing

from queen.supervisor.history import database, store
from queen.supervisor.history.reader import read, totals
from queen.supervisor.history.values import ALL, KEPT_SECONDS, Event, HistoryError, Sums
from queen.supervisor.state.directory import StateDirectory
from tests.support.case import Case
from tests.support.programs import ROOT

T = 1_800_000_000
MAIL, SMS = ("app", "mail"), ("app", "sms")
STEP = Sums(seconds=10, depth_seconds=10, depth=55, depth_peak=9, running=20, jobs=30, timed=30, worked=4.5)


class StoreTests(Case):
    def setUp(self):
        self.path = self.folder() / "odd ?#% name"
        self.directory = StateDirectory(str(self.path), create=True)
        self.file = self.path / database.NAME

    def fill(self, times, sums=STEP, events=()):
        points = [(time, {ALL: sums, MAIL: sums}) for time in times]
        store.write(self.directory, points, events, times[-1] + 10)

    def test_with_nothing_recorded_a_reader_gets_nothing_and_makes_no_file(self):
        self.assertEqual(read(self.directory, 0, T), ([], []))
        self.assertEqual(totals(self.directory, 0, T), {})
        self.assertEqual(list(self.path.iterdir()), [])

    def test_every_resolution_tells_the_same_story(self):
        self.fill(range(T, T + 2400, 10))
        for asked, step in ((0, 10), (35, 30), (120, 120), (600, 600), (1200, 1200), (2400, 2400)):
            points = read(self.directory, T, T + 2400, asked, MAIL).points
            self.assertEqual(
                [(p.time, p.step) for p in points], [(t, step) for t in range(T, T + 2400, step)]
            )
            figures = points[-1].figures()
            shown = [figures[key] for key in ("depth", "depth_peak", "running", "rate", "runtime_seconds")]
            self.assertEqual(shown, [5.5, 9, 2, 3, 0.15])
        self.assertEqual(read(self.directory, T, T + 2400, lane=SMS).points, [])
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)

    def test_unknown_stays_unknown_and_does_not_dilute_what_is_known(self):
        self.fill([T], Sums(seconds=10, running=20))
        self.fill([T + 10])
        first, _ = read(self.directory, T, T + 60).points
        self.assertEqual([first.figures()[key] for key in ("depth", "rate", "running")], [None, None, 2])
        [both] = read(self.directory, T, T + 60, 120).points
        self.assertEqual((both.figures()["depth"], both.sums.dead), (5.5, None))

    def test_points_grow_coarser_with_age_and_no_job_is_lost_or_counted_twice(self):
        self.patch(store, "MOST_POINTS", (300, 100, 1000))
        self.fill(range(T + 70, T + 12_000, 10))
        for step in (0, 70, 240):
            points = read(self.directory, T, T + 12_000, step).points
            self.assertEqual(sum(point.sums.jobs for point in points), 30 * 1193)
            self.assertEqual(sorted({point.time for point in points}), [point.time for point in points])
        steps = [point.step for point in read(self.directory, T, T + 12_000).points]
        self.assertEqual((steps, set(steps)), (sorted(steps, reverse=True), {10, 120, 1200}))
        self.assertEqual(totals(self.directory, T, T + 12_000)[MAIL].jobs, 30 * 1193)

    def test_after_a_week_points_events_and_names_are_gone(self):
        store.write(self.directory, [(T, {SMS: STEP})], [Event("deploy", "reload", T, T, "done")], T)
        self.fill(range(T + 10, T + KEPT_SECONDS, 1200))
        self.assertIn(SMS, totals(self.directory, 0, T + KEPT_SECONDS))
        self.fill([T + KEPT_SECONDS, later := T + KEPT_SECONDS + 1200])
        self.assertEqual(list(totals(self.directory, 0, later)), [ALL, MAIL])
        self.assertEqual(read(self.directory, 0, later).events, [])
        with closing(sqlite3.connect(self.file)) as raw:
            self.assertEqual(raw.execute("SELECT count(*) FROM lanes").fetchone(), (2,))

    def test_a_clock_that_steps_far_ahead_or_behind_and_returns_costs_nothing(self):
        deploy = Event("deploy", "reload", T, T, "done")
        self.fill(range(T, T + 2400, 10), events=[deploy])
        for days in (10, -10, 4000):
            self.fill(range(T + days * 86400, T + days * 86400 + 3600, 600))
        self.fill([T + 2400])
        points, events = read(self.directory, T, T + 2410)[:2]
        self.assertEqual(([point.time for point in points], events), ([*range(T, T + 2410, 10)], [deploy]))

    def test_an_incident_goes_on_only_while_a_master_confirms_it(self):
        failing = Event("incident", "jobs_failing", T, None, "boom", (MAIL,))
        self.fill([T], events=[failing])
        self.assertEqual(read(self.directory, T, T + 20, lane=MAIL).events, [failing])
        self.assertEqual(read(self.directory, T, T + 20, lane=SMS).events, [])
        self.assertEqual(read(self.directory, T, T + 600).events, [failing._replace(ended=T + 10)])
        self.fill([T + 10])
        self.assertEqual(read(self.directory, T, T + 20).events, [failing._replace(ended=T + 10)])

    def test_a_newer_releases_file_is_named_and_left_alone(self):
        self.fill([T])
        with closing(sqlite3.connect(self.file)) as raw:
            raw.execute("PRAGMA user_version = 2")
        before = self.file.read_bytes()
        for use in (lambda: self.fill([T + 10]), lambda: read(self.directory, T, T + 20)):
            error = self.assertRaises(HistoryError, use)
            self.assertIn("newer release", str(error))
            self.assertNotIsInstance(error, database.Damaged)
        self.assertEqual(self.file.read_bytes(), before)

    def test_damage_is_called_damage(self):
        self.fill(range(T, T + 2400, 10))
        whole = self.file.read_bytes()
        for content in (b"not a database" * 99, whole[:9000], whole[:4096] + b"\xff" * (len(whole) - 4096)):
            self.file.write_bytes(content)
            self.assertRaises(database.Damaged, read, self.directory, T, T + 2400)

    def test_a_file_of_the_first_format_opens_and_takes_more(self):
        self.file.write_bytes(gzip.decompress((ROOT / "tests/examples/history-1.sqlite.gz").read_bytes()))
        self.fill([T + 10])
        points, [event] = read(self.directory, T, T + 20, lane=MAIL)
        # Every field has a value of its own, so a change of their order or their scale shows.
        self.assertEqual(points[0].sums, Sums(*range(1, 26)))
        self.assertEqual((points[0].sums.worked, points[0].sums.partitions, points[1].sums), (15, 25, STEP))
        self.assertEqual(event, Event("incident", "jobs_failing", T, T + 5, "boom", (MAIL,), 2))
