"""A TOML file with `[laravel]` starts from the export."""

import sys

from queen.supervisor.config.export import ExportResult
from queen.supervisor.config.load import export_command, load, resolve
from tests.config.case import POOL, ConfigCase, example


class Overlay(ConfigCase):
    def over(self, pool="", top="", export="typical", **environ):
        return self.toml(f"{top}\n[laravel]\n[supervisors.jobs]\n{pool}", example(export), **environ)

    def test_an_empty_overlay_changes_nothing(self):
        for name in ("typical", "full"):
            config = self.over(export=name, QUEEN_URLS="http://other", QUEEN_BEARER_TOKEN="other")
            self.assertEqual(config, self.json(example(name)))

    def test_the_exports_pace_does_not_bind_a_wait_pool(self):
        pool = self.over('strategy = "wait"\nscale_down_delay = 10').pools["jobs"]
        self.assertFields(
            pool, balance_cooldown=None, balance_max_shift=None, scale_down_delay=10, memory=128
        )

    def test_a_longer_timeout_moves_what_laravel_derived(self):
        config = self.over("timeout = 300")
        self.assertEqual((config.pools["jobs"].retry_after, config.shutdown_grace), (330, 315))

    def test_a_new_maximum_moves_what_depends_on_it(self):
        pool = self.over("max_processes = 1\nqueues = 'high'").pools["jobs"]
        self.assertFields(pool, min_processes=1, processes=1, balance_max_shift=1)
        self.assertEqual(self.over("max_processes = 40").process_limit, 256)

    def test_laravels_timeout_and_maximum_are_not_lowered(self):
        self.assertFault("retry_after = 30", self.over, "retry_after = 30")
        self.assertFault("process_limit = 5", self.over, top="process_limit = 5")

    def test_a_command_pool_can_join(self):
        config = self.over(POOL.replace("jobs", "images"), export="full")
        self.assertEqual(list(config.pools), ["images", "jobs", "mail", "reports"])
        self.assertFields(config.pools["images"], strategy="wait", prefork=False)

    def test_keys_that_the_export_lacks_can_be_laid_over_it(self):
        pools = self.over(
            f"max_brake_seconds = 0\nbackoff = 7\n{POOL.replace('jobs', 'py')}concurrency = 4"
        ).pools
        self.assertFields(pools["jobs"], max_brake_seconds=0, backoff=7, backoffs=(7,), concurrency=1)
        self.assertFields(pools["py"], max_brake_seconds=21600, backoffs=None, concurrency=4)

    def test_a_misspelt_pool_is_not_taken_for_a_new_one(self):
        self.assertFault('did you mean "jobs"', self.over, '[supervisors.job]\nstrategy = "wait"')

    def test_a_connection_is_overridden_key_by_key(self):
        text = '[connections.queen]\nurl = "http://near"\nheaders = {x-tenant = "b", X-More = "c"}'
        self.assertFields(
            self.over(text, export="full").connections["queen"],
            urls=("http://near",),
            bearer_token="example-token-main",
            headers={"x-tenant": "b", "X-More": "c"},
        )

    def test_sections_are_changed_or_turned_off(self):
        config = self.over(
            top="coordination = false\nevent_driven = false\nremote_status.ttl = 999", export="full"
        )
        self.assertFields(config, coordination=None, event_driven=None)
        self.assertFields(config.remote_status, ttl=999, key="example-production")

    def test_a_default_of_prefork_leaves_a_pool_that_opted_out(self):
        pools = self.over(top="prefork = true", export="full").pools
        self.assertEqual([pool.prefork for pool in pools.values()], [True, True, False])

    def test_the_command_starts_at_the_file(self):
        command = export_command(self.toml_source('[laravel]\nphp = "php8"\nartisan = "app/artisan"'), {})
        self.assertEqual(
            (command.argv[:2], command.cwd), (("php8", f"{self.home}/app/artisan"), str(self.home))
        )
        self.assertIsNone(export_command(self.toml_source(POOL), {}))

    def test_load_runs_the_export(self):
        self.export_source(f"import json; print(json.dumps({example('typical')}))")
        config, _ = load(self.toml_source(f'poll_interval = 1\n[laravel]\nphp = "{sys.executable}"'), {})
        self.assertFields(config, poll_interval=1, cwd="/srv/example/app")

    def test_the_files_faults_are_listed_beside_the_exports(self):
        source = self.toml_source("poll_interval = 0\n[laravel]")
        own, exports = self.refusal(resolve, source, {}, ExportResult(1, b"No such driver")).faults
        self.assertIn("poll_interval = 0", own)
        self.assertIn("No such driver", exports)

    def test_a_bad_laravel_table_runs_nothing(self):
        self.assertFault("laravel.php = 8", load, self.toml_source("[laravel]\nphp = 8"), {})

    def test_a_table_added_after_the_export_was_asked_for(self):
        self.assertFault("try again", resolve, self.toml_source("[laravel]"), {}, None)
