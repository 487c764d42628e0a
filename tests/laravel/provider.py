"""For tests that play the master to the shipped provider, through its files."""

import fcntl
import json

from tests.laravel.workers import WorkerCase

COUNTS = ("succeeded", "failed", "put_back", "dead")
KIND_COUNTS = (*COUNTS, "set_aside", "missed", "redeemed", "waits")


class ProviderCase(WorkerCase):
    def setUp(self):
        super().setUp()
        beside = self.report_file.with_name
        self.leave_file, self.leases_file = beside("report.leave"), beside("report.leases")
        self.wake_file, self.master_file = beside("report.wake"), beside("master")
        self.turns_file, self.bell_file, self.tallies = beside("turns"), beside("bell"), beside("tallies")
        self.variables |= {
            "QUEEN_SUPERVISOR_MASTER_FILE": str(self.master_file),
            "QUEEN_SUPERVISOR_TURNS_FILE": str(self.turns_file),
            "QUEEN_SUPERVISOR_BELL_FILE": str(self.bell_file),
            "QUEEN_SUPERVISOR_TALLIES_DIR": str(self.tallies),
        }

    def kind(self, name=None):
        """The latest, unless it is named. Empty while there is none."""
        return next((each for each in self.details().get("kinds", []) if name in (None, each["name"])), {})

    def assertCounts(self, **expected):
        details = self.until(self.details, "a whole report")
        self.assertEqual({name: details[name] for name in COUNTS if details[name]}, expected)

    def assertKind(self, name, **expected):
        kind = self.kind(name)
        self.assertEqual({count: kind[count] for count in KIND_COUNTS if count in kind}, expected)
        return kind

    def until_held(self, reason):
        self.until(lambda: (found := self.details()) and found.get("held") == reason, f"held: {reason}")
        self.assertEqual(self.report()[0], "idle")

    def order(self, **turns):
        self.turns_file.write_text(json.dumps(turns) + "\n")

    def live_master(self):
        """Close it to let the master die."""
        lock = self.master_file.open("w")
        self.addCleanup(lock.close)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock
