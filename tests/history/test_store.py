"""What is written is read back, at each resolution, within its bounds and whatever has become of the file."""

import gzip
import sqlite3
from contextlib import closing

from queen.supervisor.history import database, store
from queen.supervisor.history.reader import kinds, read, totals, unsettled
from queen.supervisor.history.values import (
    ALL,
    KEPT_SECONDS,
    Cost,
    Event,
    HistoryError,
    KindRecord,
    Step,
    Sums,
    Work,
    added,
)
from queen.supervisor.state.directory import StateDirectory
from tests.support.case import Case
from tests.support.programs import ROOT

T = 1_800_000_000
MAIL, SMS = ("app", "mail"), ("app", "sms")
STEP = Sums(seconds=10, depth_seconds=10, depth=55, depth_peak=9, running=20, jobs=30, timed=30, worked=4.5)
RAN = KindRecord(Work(3, 2, 4, 1, 1.5, 2, 0.25))


class StoreTests(Case):
    def setUp(self):
        self.path = self.folder() / "odd ?#% name"
        self.directory = StateDirectory(str(self.path), create=True)
        self.file = self.path / database.NAME

    def fill(self, times, sums=STEP, events=(), work=None):
        points = [Step(time, {ALL: sums, MAIL: sums}, work or {}) for time in times]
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
        store.write(
            self.directory,
            [Step(T, {SMS: STEP}, {(*SMS, "Old"): RAN})],
            [Event("deploy", "reload", T, T, "done")],
            T,
        )
        self.fill(range(T + 10, T + KEPT_SECONDS, 1200))
        self.assertIn(SMS, totals(self.directory, 0, T + KEPT_SECONDS))
        self.fill([T + KEPT_SECONDS, later := T + KEPT_SECONDS + 1200])
        self.assertEqual(list(totals(self.directory, 0, later)), [ALL, MAIL])
        self.assertEqual(read(self.directory, 0, later).events, [])
        with closing(sqlite3.connect(self.file)) as raw:
            self.assertEqual(raw.execute("SELECT count(*) FROM lanes").fetchone(), (2,))
            self.assertEqual(raw.execute("SELECT * FROM kinds, work").fetchall(), [])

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
            raw.execute("PRAGMA user_version = 3")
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

    def test_each_kind_has_its_figures_at_every_resolution_and_its_last_error(self):
        self.patch(store, "MOST_WORK", (300, 100, 1000))
        welcome, odd = (*MAIL, "Welcome"), (*SMS, "\ud800")
        self.fill([T], work={welcome: RAN._replace(error="boom", error_at=T + 3), odd: RAN})
        self.fill(range(T + 10, T + 12_000, 10), work={welcome: RAN})
        found = kinds(self.directory, T, T + 12_000)
        self.assertEqual(found[welcome], KindRecord(added([RAN.work] * 1200), "boom", T + 3))
        self.assertEqual(found[*SMS, "\\ud800"], RAN)
        self.assertEqual(
            kinds(self.directory, T + 11_900, T + 11_919), {welcome: KindRecord(added([RAN.work] * 2))}
        )

    def test_endless_names_are_folded_and_no_job_is_lost(self):
        self.patch(store, "MOST_KINDS", 40)
        for n in range(30):
            work = {(*MAIL, f"Job{n}-{each}"): RAN for each in range(10)} | {(*MAIL, "Steady"): RAN}
            self.fill([T + 10 * n], work=work)
        found = kinds(self.directory, T, T + 300)
        self.assertLessEqual(len(found), 40)
        self.assertEqual(found[*MAIL, "Steady"].work.dead, 30)
        self.assertEqual(added(each.work for each in found.values()), added([RAN.work] * 330))

    def test_what_is_unsettled_goes_on_with_no_master_and_waits_for_the_next(self):
        costs = (Cost(*MAIL, "Welcome", 9, 0, 3, "boom", True),)
        failing = Event("incident", "jobs_failing", T, None, "", (MAIL,), 1, "Welcome", costs, True)
        self.fill([T], events=[failing])
        self.fill([T + 600])
        self.assertEqual(read(self.directory, T + 500, T + 900).events, [failing])
        self.assertEqual(unsettled(self.directory), [failing])

    def test_a_cause_that_flaps_does_not_evict_the_rest(self):
        self.patch(store, "MOST_EVENTS", 10)
        flaps = [Event("incident", "jobs_failing", T + n, T + n, "") for n in range(1, 50)]
        self.fill([T], events=[deploy := Event("deploy", "restart", T, T, "done"), *flaps])
        self.fill([T + 1200])
        self.assertEqual(read(self.directory, T, T + 1200).events, [deploy, *flaps[-9:]])

    def test_a_file_of_the_first_format_is_read_as_it_is_and_is_whole_after_the_first_write(self):
        self.file.write_bytes(
            first := gzip.decompress((ROOT / "tests/examples/history-1.sqlite.gz").read_bytes())
        )
        # Every field has a value of its own, so a change of their order or their scale shows.
        old = Sums(*range(1, 26)), [Event("incident", "jobs_failing", T, T + 5, "boom", (MAIL,), 2)]
        [point], events = read(self.directory, T, T + 200, lane=MAIL)
        self.assertEqual(((point.sums, events), kinds(self.directory, T, T + 20)), (old, {}))
        self.assertEqual(self.file.read_bytes(), first)

        self.fill([T + 10], work={(*MAIL, "Welcome"): RAN})
        points, events = read(self.directory, T, T + 20, lane=MAIL)
        self.assertEqual((points[0].sums, events), old)
        self.assertEqual((points[0].sums.worked, points[0].sums.partitions, points[1].sums), (15, 25, STEP))
        self.assertEqual(kinds(self.directory, T, T + 20), {(*MAIL, "Welcome"): RAN})

    def test_a_migration_that_fails_leaves_the_first_format(self):
        self.file.write_bytes(
            first := gzip.decompress((ROOT / "tests/examples/history-1.sqlite.gz").read_bytes())
        )
        self.patch(database, "FORMAT_2", database.FORMAT_2 + "INSERT INTO kinds (id) VALUES (1);")
        self.assertRaises(HistoryError, self.fill, [T + 10])
        self.assertEqual(self.file.read_bytes(), first)
