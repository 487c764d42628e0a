"""The writer outlives what happens to its file."""

import sqlite3
import time
from contextlib import closing

from queen.supervisor.history import database, store
from queen.supervisor.history.reader import read
from queen.supervisor.history.values import ALL, Event, Step, Sums
from queen.supervisor.history.writer import Writer
from queen.supervisor.state.directory import StateDirectory
from tests.support.case import Case


class WriterTests(Case):
    def setUp(self):
        self.path = self.folder()
        self.directory, self.file = StateDirectory(str(self.path)), self.path / database.NAME
        self.writer, self.time = Writer(self.directory), int(time.time()) // 10 * 10

    def write(self, text="done"):
        self.time += 10
        event = Event("deploy", "reload", self.time, self.time, text)
        self.writer.write(Step(self.time, {ALL: Sums(seconds=10, jobs=1)}), [event])
        self.writer.flush(30)
        return self.writer.fault

    def assert_holds(self, count):
        self.assertIsNone(self.write())
        points, events = read(self.directory, 0, self.time)
        self.assertEqual(([point.sums.jobs for point in points], len(events)), ([1] * count, count))

    def test_a_lock_only_delays_what_is_written(self):
        self.patch(database, "LOCK_SECONDS", 0.01)
        self.write()
        with closing(sqlite3.connect(self.file, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            self.assertIn("locked", self.write())
        self.assert_holds(3)

    def test_so_does_a_full_disk(self):
        connect = sqlite3.connect

        def cramped(*arguments, **options):
            return connect(*arguments, **options).execute("PRAGMA max_page_count = 1").connection

        self.write()
        patch = self.patch(sqlite3, "connect", cramped)
        self.assertIn("full", [self.write("é" * 500) for _ in range(8)][-1])
        patch.restore()
        self.assert_holds(10)

    def test_the_last_of_a_disk_is_left_alone(self):
        patch = self.patch(store, "SPARED_BYTES", 2**70)
        self.assertIn("MiB free", self.write())
        self.assertFalse(self.file.exists())
        patch.restore()
        self.assert_holds(2)

    def test_a_damaged_file_is_set_aside(self):
        self.file.write_bytes(b"rubbish" * 999)
        self.assertIn(store.SET_ASIDE, self.write())
        self.assert_holds(2)
        self.assertEqual((self.path / store.SET_ASIDE).read_bytes(), b"rubbish" * 999)

    def test_a_link_in_its_place_is_not_followed(self):
        self.file.symlink_to(target := self.folder() / "elsewhere")
        self.assertIn("not a regular file", self.write())
        self.assert_holds(2)
        self.assertFalse(target.exists())

    def test_a_file_that_is_removed_begins_again(self):
        self.write()
        self.file.unlink()
        self.assert_holds(1)
