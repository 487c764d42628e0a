import collections

from tests.support.laravel import LaravelApp
from tests.support.master import TWISTD, MasterCase

QUICK = {
    "min_processes": 1,
    "max_processes": 4,
    "balance_cooldown": 1,
    "scale_down_delay": 0,
    "balance_max_shift": 4,
}


class LaravelCase(MasterCase):
    listener = True

    def application(self, pool=None, settings=None, folder=None, **options):
        return LaravelApp(
            folder or self.here,
            self.broker.url,
            listener=self.listener,
            pools={"jobs": QUICK | (pool or {})},
            settings={"poll_interval": 1, **(settings or {})},
            **options,
        )

    def supervise(self, pool=None, settings=None, **options):
        self.app = self.application(pool, settings, **options)
        self.master = self.launch(program=TWISTD).until_started()
        return self.master

    def run_one(self):
        """Push a job, and return its record once it has run."""
        [job] = self.app.push("default", 1)
        return self.master.until(lambda: [each for each in self.app.finished() if each.id == job], "a job")[0]

    def begin_long_job(self):
        """Its record. It runs until `end_long_job`."""
        [job] = self.app.push("default", 1, until=self.here / "go")
        return self.master.until(lambda: [each for each in self.app.started() if each.id == job], "a job")[0]

    def end_long_job(self):
        (self.here / "go").touch()

    def assertRanOnce(self, jobs):
        self.master.until(lambda: not self.broker.depth("default", "laravel")["pending"], "an empty queue")
        for records in (self.app.started(), self.app.finished()):
            self.assertEqual(collections.Counter(each.id for each in records), collections.Counter(jobs))
