"""The document that `queen-ctl config` prints."""

import json

from queen.supervisor.config.document import to_document
from tests.config.case import LARAVEL_POOL, POOL, SECRET, ConfigCase, example


class Document(ConfigCase):
    def test_an_export_is_printed_as_it_came(self):
        for name in ("typical", "full"):
            self.assertEqual(to_document(self.json(example(name)), redact=False), example(name))

    def test_json_round_trips(self):
        config = self.json(example("minimal"))
        self.assertEqual(self.json(to_document(config, redact=False)), config)

    def test_toml_with_upstreams_keys_is_fit_for_upstreams_slower_loop(self):
        config = self.toml(LARAVEL_POOL + "prefork = true\n[coordination]\n[remote_status]\nkey = 'shop'")
        document = to_document(config, redact=False)
        self.assertEqual(self.json(document).pools, config.pools)
        self.assertEqual(to_document(self.json(document), redact=False), document)
        self.assertEqual((document["heartbeat_timeout"], document["coordination"]["ttl"]), (74, 74))
        self.assertEqual(to_document(config, redact=True)["heartbeat_timeout"], 15)

    def test_our_keys_appear_where_used(self):
        config = self.toml(f"log_format = 'json'\n{POOL}limits.default.max = 2\n[http]\nlisten = '[::1]:80'")
        document = to_document(config, redact=False)
        self.assertEqual(
            (document["log_format"], document["http"], document["heartbeat_timeout"]),
            ("json", {"listen": "[::1]:80"}, 15),
        )
        pool, upstreams = document["supervisors"]["jobs"], example("typical")["supervisors"]["jobs"]
        self.assertEqual(
            {key: value for key, value in pool.items() if key not in upstreams},
            {
                "command": ["queen-worker", "shop:handle"],
                "limits": {"default": {"max": 2}},
                "target_wait_seconds": 1,
            },
        )

    def test_backoff_and_the_brake_are_printed_as_written(self):
        for key, value in (
            ("backoff", 5),
            ("backoff", [0.5, 10]),
            ("max_brake_seconds", 0),
            ("concurrency", 4),
        ):
            document = to_document(self.toml(f"{POOL}{key} = {value}"), redact=True)
            self.assertEqual(document["supervisors"]["jobs"][key], value)

    def test_redaction(self):
        config = self.toml(
            f"{POOL}env.KEY = '{SECRET}'\n[connections.queen]\nheaders.X-Key = '{SECRET}'\n"
            "[coordination]\n[remote_status]\nkey = 'shop'",
            QUEEN_BEARER_TOKEN=SECRET,
        )
        document = to_document(config, redact=True)
        self.assertNotIn(SECRET, json.dumps(document) + repr(config))
        self.assertEqual(document["queen"]["headers"], {"X-Key": "[redacted]"})
        self.assertEqual(json.dumps(to_document(config, redact=False)).count(SECRET), 9)

    def test_a_redacted_document_is_still_valid(self):
        config = self.json(example("full"))
        self.assertEqual(self.json(to_document(config, redact=True)).pools, config.pools)
