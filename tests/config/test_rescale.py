"""New bounds for a running pool."""

from queen.supervisor.config.rescale import rescale
from tests.config.case import POOL, ConfigCase, example


class Rescale(ConfigCase):
    def test_dependent_values_are_clamped(self):
        config = self.toml(POOL + "processes = 5\nbalance_max_shift = 4")
        self.assertFields(rescale(config, "jobs", 0, 2).pools["jobs"], processes=2, balance_max_shift=2)
        self.assertFields(rescale(config, "jobs", 8, None).pools["jobs"], processes=8, max_processes=10)

    def test_a_wait_pool_keeps_its_own_pace(self):
        self.assertIsNone(rescale(self.toml(POOL), "jobs", None, 3).pools["jobs"].balance_max_shift)

    def test_the_budget_is_not_applied_again(self):
        config = self.json(example("full"))
        rescaled = rescale(config, "jobs", None, 25)
        self.assertEqual(rescaled.pools["jobs"].max_processes, 25)
        self.assertEqual(rescaled.pools["mail"], config.pools["mail"])

    def test_refusals(self):
        config = self.json(example("typical"))
        for arguments, fault in [
            (("job", 1, 2), 'did you mean "jobs"'),
            (("jobs", -1, None), "min_processes = -1"),
            (("jobs", None, 0), "max_processes = 0"),
            (("jobs", 5, 4), "min_processes = 5"),
            (("jobs", 1, 1), "without a worker"),
            (("jobs", None, 21), "process_limit = 20"),
        ]:
            self.assertFault(fault, rescale, config, *arguments)

    def test_the_queues_minima_still_fit(self):
        self.assertFault(
            "the 3 workers", rescale, self.toml(POOL + "limits.default.min = 3"), "jobs", None, 2
        )
