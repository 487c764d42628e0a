"""When `explain` blames a slow kind of job."""

from queen.supervisor.cli.explain import _slow_kind
from tests.policy.loaded import Loaded
from tests.policy.mixes import SHOP, Mix
from tests.policy.rig import PolicyCase, waiting


def words(kinds, seconds=600, burst=0, **options):
    mix = Mix(1, kinds)
    world = Loaded(waiting(min_processes=10), **options)
    world.load(mix.steady(seconds) + mix.burst(burst, "image", at=seconds - 30)).run(seconds)
    return _slow_kind(world.lane, seconds)


class SlowKindTests(PolicyCase):
    def test_reports_that_share_partitions_with_quick_jobs_are_named(self):
        self.assertRegex(words(SHOP, partitions=16), "^report takes .* Give it its own queue")

    def test_so_are_images_that_fill_the_workers(self):
        self.assertRegex(words(SHOP[:4], seconds=120, burst=1000), "^image takes")

    def test_a_slow_kind_that_keeps_no_job_waiting_is_not(self):
        self.assertIsNone(words(SHOP, partitions=None))
