from queen.supervisor.worker.integrations.secrets import without_application_secrets
from tests.support.case import Case
from tests.worker.case import WorkerCase, require_packages


class ShapeTests(Case):
    def test_what_looks_like_a_credential_is_hidden_and_the_rest_stays(self):
        for text in (
            "cannot reach postgres://shop:{}@db/shop",
            "redis://:{}@cache:6379/0 is down",
            "host=db password={} dbname=shop",
            "403 for https://pay.test/charge?api_key={}&amount=3",
            "Authorization: Bearer {} was refused",
        ):
            self.assertEqual(
                without_application_secrets(text.format("hunter2-Pw")), text.format("[redacted]")
            )

    def test_a_quoted_value_is_hidden_whole(self):
        for text in ("{{'PASSWORD': {}, 'PORT': 1}}", "connect(client_secret={}, port=1)"):
            self.assertEqual(
                without_application_secrets(text.format("'two words'")), text.format("[redacted]")
            )

    def test_errors_that_only_speak_of_secrets_are_left_alone(self):
        for text in (
            'FATAL:  password authentication failed for user "shop"',
            "invalid token: expired",
            "KeyError: 'password'",
            "Key (email)=(ann@shop.test) already exists",
            "Basic authentication is required by http://shop.test:8000/@ann",
        ):
            self.assertEqual(without_application_secrets(text), text)


class WorkerTests(WorkerCase):
    def test_the_secrets_of_the_environment_and_of_django_reach_neither_broker_nor_report(self):
        require_packages("django")
        (self.home / "settings.py").write_text(
            "SECRET_KEY = 'k3y-of-django'\nLDAP_PASSWORD = 'shop'\n"
            "PAYMENTS = {'default': {'PASSWORD': 'n3sted-one', 'HOST': 'pay-1'}}\n"
        )
        self.push("bad", **{"raise": "k3y-of-django n3sted-one sk_live_42 for shop at pay-1"})
        worker = self.start(
            "--tries=1", "--max-jobs=1", DJANGO_SETTINGS_MODULE="settings", STRIPE_KEY="sk_live_42"
        )
        self.assert_exits(worker, 0)
        error = "ValueError: [redacted] [redacted] [redacted] for shop at pay-1"
        self.assertEqual((self.dead_letters()["bad"], self.outcomes()["kinds"][0]["error"]), (error, error))
