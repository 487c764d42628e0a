"""A Horizon configuration, carried over by the table in docs/migrating.md, keeps its limits."""

import json
import os
import re

import tomli_w

from queen.supervisor.config.load import load
from queen.supervisor.config.source import Source
from tests.config.case import ConfigCase
from tests.support.laravel import LaravelApp
from tests.support.programs import ROOT

GUIDE = (ROOT / "docs" / "migrating.md").read_text()
ROW = r"(?m)^\| `(\w+)`(?: or `(\w+)`)?(?:, with `balance` (.+?))? \| (?:`(.+?)`)? ?\| `(\w+)` \|"

HORIZON = {
    "web": {
        "queue": ["high", "default"],
        "balance": "auto",
        "autoScalingStrategy": "size",
        "minProcesses": 2,
        "maxProcesses": 20,
        "balanceMaxShift": 4,
        "balanceCooldown": 5,
        "tries": 3,
        "backoff": 10,
    },
    "mail": {"queue": ["mail", "sms"], "balance": "simple", "processes": 4, "maxJobs": 500, "tries": 1},
    "reports": {
        "queue": ["reports", "exports"],
        "balance": False,
        "minProcesses": 2,
        "processes": 3,
        "timeout": 900,
        "memory": 512,
        "maxTime": 3600,
    },
}
# What Horizon makes of that, by its ProvisioningPlan, SupervisorOptions and AutoScaler.
LIMITS = {
    "web": {
        "queues": ("high", "default"),
        "balance": "auto",
        "strategy": "size",
        "min_processes_per_queue": 2,
        "max_processes": 20,
        "balance_max_shift": 4,
        "balance_cooldown": 5,
        "tries": 3,
        "backoff": 10,
    },
    "mail": {
        "balance": "simple",
        "processes": 4,
        "max_processes": 4,
        "max_jobs": 500,
        "tries": 1,
        "sleep": 3,
    },
    "reports": {
        "balance": "off",
        "min_processes": 2,
        "max_processes": 3,
        "timeout": 900,
        "memory": 512,
        "max_time": 3600,
        "tries": 0,
    },
}


def carried_over(supervisor):
    pool, unread = {}, set(supervisor)
    for key, alias, balance, default, ours in re.findall(ROW, GUIDE.split("## From supervisord")[0]):
        if not balance or f"`{json.dumps(supervisor.get('balance', False))}`" in balance.replace("'", '"'):
            unread -= {key, alias}
            value = supervisor.get(
                key, supervisor.get(alias, default and json.loads(default.replace("'", '"')))
            )
            pool |= {} if value == "" else {ours: value}
    assert not unread, f"the table has no row for {unread}"
    return pool


class FromHorizon(ConfigCase):
    def assertSameLimits(self, config):
        for name, limits in LIMITS.items():
            self.assertFields(config.pools[name], **limits)

    def test_into_a_toml_file(self):
        self.write("artisan", "")
        pools = {name: carried_over(each) | {"consumer_group": "laravel"} for name, each in HORIZON.items()}
        config, warnings = self.loaded(tomli_w.dumps({"supervisors": pools}))
        self.assertSameLimits(config)
        self.assertEqual(warnings, ())

    def test_into_laravels_own_configuration(self):
        pools = {name: carried_over(each) for name, each in HORIZON.items()}
        pools["reports"]["retry_after"] = 930  # As the row for `timeout` says.
        app = LaravelApp(self.home, "http://queen.test", pools=pools)
        self.assertSameLimits(
            load(Source("export", str(app.artisan), str(self.home), app.php), os.environ).config
        )

    def test_a_supervisor_that_sets_nothing_keeps_horizons_defaults(self):
        pool = carried_over({}) | {"consumer_group": "laravel"}
        self.assertFields(
            self.toml(tomli_w.dumps({"supervisors": {"jobs": pool}})).pools["jobs"],
            balance="off",
            min_processes=1,
            max_processes=1,
            tries=0,
            sleep=3,
        )


class FromSupervisord(ConfigCase):
    def test_the_example_keeps_its_size(self):
        [text] = re.findall(r"(?s)```toml\n(.*?)```", GUIDE)
        config = self.toml(text)
        self.assertEqual((config.pools["thumbnails"].processes, config.shutdown_grace), (8, 120))
