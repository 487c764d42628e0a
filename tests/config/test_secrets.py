"""Which of a pool's variables are taken out of a job's error."""

from queen.supervisor.config.secrets import without_secrets
from tests.config.case import POOL, ConfigCase

PLAIN = {
    "APP_ENV": "production",
    "AUTH_ENABLED": "true",
    "APP_NAME": "My Shop",
    "DB_PORT": "5432",
    "LANG": "en_US.UTF-8",
    "TZ": "Europe/Amsterdam",
    "PYTHONPATH": "/srv/shop/src",
}
SECRET = {
    "DB_PASSWORD": "swordfish",
    "api_key": "abcdef",
    "CARD_PIN": "4711",
    "STRIPE": "sk_live_4eC39HqLyj",
    "MAILGUN": "hunter22",
    "SEED": "correct horse battery staple",
    "BLOB": "/9j4AAQSkZJRg",
    "DATABASE_URL": "postgres://app:letmein@db/shop",
}


class VariableTests(ConfigCase):
    def configs(self, variables):
        """With the values written out, and with them taken from the master's environment."""
        for spelling in (variables.get, "${{{}}}".format):
            yield self.toml(
                POOL + "".join(f"env.{name} = '{spelling(name)}'\n" for name in variables), **variables
            )

    def test_plain_settings_stay_and_secrets_go(self):
        error = " | ".join([*PLAIN.values(), *SECRET.values(), "letmein"])
        expected = " | ".join([*PLAIN.values(), *["[redacted]"] * (len(SECRET) + 1)])
        for config in self.configs(PLAIN | SECRET):
            self.assertEqual(without_secrets(error, config), expected)

    def test_a_plain_value_that_is_also_a_password_goes(self):
        for config in self.configs({"DB_USER": "shop", "DB_PASS": "shop"}):
            self.assertEqual(without_secrets("shop", config), "[redacted]")

    def test_what_looks_like_a_secret_goes_though_the_configuration_does_not_hold_it(self):
        error = "GET https://shop:letmein@pay.example/?api_key=abc123&order=7 failed"
        expected = "GET https://shop:[redacted]@pay.example/?api_key=[redacted]&order=7 failed"
        self.assertEqual(without_secrets(error, self.toml(POOL)), expected)
