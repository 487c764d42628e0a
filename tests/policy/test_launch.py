"""A worker's command line and environment."""

from attrs import evolve

from queen.supervisor.config.model import Connection
from queen.supervisor.policy.deploys.layout import Layout
from tests.policy.rig import PolicyCase, configured, laravel, waiting


def launch(pool, **connection):
    config = configured(pool)
    config = evolve(config, connections={"queen": evolve(config.connections["queen"], **connection)})
    return Layout(config, 0).pools[pool.name].crews[0].version.launch


class LaunchTests(PolicyCase):
    def test_laravel_gets_upstream_s_arguments_and_variables(self):
        made = launch(laravel(queues=("high", "default"), force=True))
        self.assertEqual(
            " ".join(made.argv),
            "php artisan queue:work queen --queue=high --sleep=1 --timeout=60 --tries=3 --memory=128 "
            "--backoff=0 --max-jobs=0 --max-time=0 --rest=0 --force --quiet",
        )
        self.assertEqual(
            made.env,
            {
                "QUEEN_LARAVEL_CONNECTION": "queen",
                "QUEEN_LARAVEL_CONSUMER_GROUP": "laravel",
                "QUEEN_LARAVEL_SUPERVISOR": "jobs",
                "QUEEN_LARAVEL_RETRY_AFTER": "90",
                "QUEEN_LARAVEL_BLOCK_FOR": None,
            },
        )

    def test_with_balance_off_a_worker_serves_every_queue_without_blocking(self):
        made = launch(laravel(queues=("high", "default"), balance="off"))
        self.assertEqual((made.argv[4], made.env["QUEEN_LARAVEL_BLOCK_FOR"]), ("--queue=high,default", "0"))

    def test_telemetry_is_for_laravel_and_for_pools_that_use_runtimes(self):
        pools = (laravel(), waiting(strategy="size"), waiting(), waiting(balance="simple"))
        self.assertEqual([launch(pool).telemetry for pool in pools], [True, False, True, False])

    def test_a_command_gets_its_queue_as_one_word_and_its_token_outside_the_command_line(self):
        made = launch(waiting(command=("work", "-q={queue}"), queues=("a b; $(c)",)), bearer_token="secret")
        self.assertEqual((made.argv, made.env["QUEEN_BEARER_TOKEN"]), (("work", "-q=a b; $(c)"), "secret"))
        self.assertNotIn("secret", repr(made) + repr(Connection(urls=(), bearer_token="secret")))

    def test_a_token_file_is_passed_in_place_of_the_token(self):
        env = launch(waiting(), bearer_token="secret", bearer_token_file="/token").env
        self.assertEqual((env["QUEEN_BEARER_TOKEN"], env["QUEEN_BEARER_TOKEN_FILE"]), (None, "/token"))
