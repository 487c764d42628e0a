"""Which lifetimes were sized for upstream's loop, and may be cut to ours."""

from queen.supervisor.config.budget import HEARTBEAT, MEMBERSHIP
from tests.config.case import POOL, ConfigCase, example


class LifetimeTests(ConfigCase):
    def test_those_that_no_toml_file_has_set(self):
        export = example("full")
        for config, expected in (
            (self.json(export), {HEARTBEAT, MEMBERSHIP}),
            (self.toml("[laravel]", export), {HEARTBEAT, MEMBERSHIP}),
            (self.toml("[laravel]\n[coordination]\nttl = 90", export), {HEARTBEAT}),
            (self.toml(f"{POOL}[coordination]"), set()),
        ):
            self.assertEqual(config.upstream_lifetimes, expected)
