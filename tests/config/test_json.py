"""Resolved documents are read by upstream's rules."""

from queen.supervisor.config.budget import upstream_budget
from queen.supervisor.config.document import to_document
from queen.supervisor.config.load import resolve
from queen.supervisor.config.model import Connection, Pool, Stripes
from tests.config.case import SECRET, ConfigCase, example, printed


class Reading(ConfigCase):
    def test_absent_keys_take_the_engines_defaults(self):
        config = self.json(example("minimal"))
        self.assertEqual(config.pools, {"default": Pool(name="default")})
        self.assertEqual(config.connections, {"queen": Connection(urls=("http://localhost:6632",))})
        self.assertFields(config, heartbeat_timeout=3600, control_ttl=3600, event_driven=None)

    def test_the_optional_sections(self):
        config = self.json(example("full"))
        self.assertEqual(config.event_driven["queen-batch"], Stripes(prefix="laravel", count=16))
        self.assertEqual(config.coordination.connection, config.connections["queen"])
        self.assertFields(config.remote_status, key="example-production", interval=3, ttl=450)

    def test_prefork_needs_the_top_level_key_and_the_pool(self):
        pools = self.json(example("full")).pools
        self.assertEqual([pool.prefork for pool in pools.values()], [True, True, False])
        self.assertFalse(self.json(example("minimal", {"prefork": True})).pools["default"].prefork)

    def test_what_php_prints_for_nothing(self):
        queen = {"url": "not even a URL", "urls": ["http://a/"], "headers": [], "bearer_token": None}
        config = self.json(example("minimal", queen=queen, coordination=None, client_version=None))
        self.assertEqual(config.connections["queen"], Connection(urls=("http://a/",)))

    def test_required_keys(self):
        document = example("minimal")
        del document["cwd"], document["supervisors"]["default"]["tries"]
        faults = self.refusal(self.json, document).faults
        self.assertEqual(
            [fault.split(" is missing")[0] for fault in faults], ["supervisors.default.tries", "cwd"]
        )

    def test_values_are_not_normalised(self):
        for key, value in [
            ("tries", 3.0),
            ("tries", "3"),
            ("tries", True),
            ("tries", None),
            ("tries", -1),
            ("tries", 2**64),
            ("force", 0),
            ("balance", False),
            ("strategy", "wait"),
            ("queues", "a,b"),
            ("queues", ["a", "a"]),
            ("queues", ["a,b"]),
            ("queues", ["é" * 129]),
            ("queues", []),
            ("consumer_group", "a\x85b"),
            ("target_clear_seconds", 0),
        ]:
            self.assertFault(f"supervisors.default.{key} = ", self.json, example("minimal", {key: value}))

    def test_top_level_values(self):
        for key, value in [
            ("version", 1),
            ("cwd", " "),
            ("state_directory", "state"),
            ("state_directory", "/./"),
            ("state_directory", "/a/../b"),
            ("control_ttl", 29),
            ("process_limit", 4097),
            ("supervisors", {}),
            ("supervisors", [{}]),
            ("queen", {}),
        ]:
            self.assertFault(key, self.json, example("minimal", **{key: value}))

    def test_endpoints(self):
        for url in ["ftp://a", "a:6632", "http://", "http://a?", "http://a#", "http://@a", "http://a:99999"]:
            self.assertFault("queen.url = ", self.json, example("minimal", queen={"url": url}))
        for url in ["https://a/prefix", "http://[::1]:6632", "http://queen_a", "http://bücher.example"]:
            config = self.json(example("minimal", queen={"url": url}))
            self.assertEqual(config.connections["queen"].urls, (url,))

    def test_keys_of_toml_are_refused(self):
        self.assertFault("only a TOML file", self.json, example("minimal", {"command": ["x"]}))

    def test_an_unknown_top_level_key_stops_a_file_but_not_an_export(self):
        document = example("minimal", hologram={"token": SECRET})
        self.assertFault("hologram: unknown key", self.json, document)
        (warning,) = resolve(self.export_source(), {}, printed(document)).warnings
        self.assertIn("hologram", warning)

    def test_an_unknown_pool_key_holds_back_that_pool_of_an_export(self):
        for key in "hologram", "concurrency":
            document = example("full", {key: SECRET})
            config, (warning,) = self.loaded("[laravel]", document)
            held, *others = [pool.held_back for pool in config.pools.values()]
            self.assertRegex(held, rf"\({key}\); upgrade")
            self.assertEqual((others, warning), ([None, None], f"supervisors.jobs is held back: {held}"))
            self.assertEqual(resolve(self.export_source(), {}, printed(document)).config, config)

    def test_a_pool_that_is_held_back_cannot_be_run_from_the_printed_document(self):
        config, _ = resolve(self.export_source(), {}, printed(example("minimal", {"hologram": 1})))
        self.assertFault(["held_back", "upgrade"], self.json, to_document(config, redact=False))


class Rules(ConfigCase):
    def test_each_rule_of_a_pool(self):
        two = ["a", "b"]
        for pool, fault in [
            ({"min_processes": 11}, "min_processes = 11: must not exceed max_processes (10)"),
            ({"processes": 11}, "processes = 11: must be from"),
            ({"processes": 0}, "processes = 0: must be from"),
            ({"queues": two, "max_processes": 1, "processes": 1}, "max_processes = 1: leaves some"),
            ({"queues": two, "balance": "simple", "processes": 1}, ".processes = 1: leaves some"),
            ({"balance": "off", "min_processes_per_queue": 1}, 'needs balance = "auto"'),
            ({"queues": two, "min_processes_per_queue": 6}, "lower it to 5, or raise max_processes to 12"),
            ({"balance_max_shift": 11}, "balance_max_shift = 11"),
            ({"retry_after": 60}, "retry_after = 60: must exceed timeout (60)"),
            ({"timeout": 75}, "shutdown_grace = 75: must exceed supervisors.default.timeout (75)"),
            ({"restart_backoff": 31}, "restart_backoff = 31"),
            ({"max_processes": 257}, "process_limit = 256: is less than the 257 slots"),
            ({"max_processes": 129, "lease_renewal": True}, "258 slots"),
            ({"balance": "off", "queues": [str(n) for n in range(257)]}, "257 queues"),
            ({"connection": "other"}, 'connection = "other": is not defined'),
        ]:
            self.assertFault(fault, self.json, example("minimal", pool))

    def test_one_worker_may_serve_many_queues_with_balance_off(self):
        pool = {"queues": ["a", "b"], "balance": "off", "max_processes": 1, "processes": 1}
        self.assertEqual(self.json(example("minimal", pool)).pools["default"].max_processes, 1)

    def test_budgets(self):
        budgets = [upstream_budget(self.json(example(name))) for name in ("minimal", "typical", "full")]
        self.assertEqual(budgets, [63, 173, 208])

    def test_lifetimes_exceed_the_budget(self):
        for key in ("heartbeat_timeout", "control_ttl"):
            self.assertFault([f"{key} = 173", "174"], self.json, example("typical", **{key: 173}))

    def test_the_sections_lifetimes(self):
        for section, key, value in [
            ("coordination", "ttl", 208),
            ("remote_status", "ttl", 224),
            ("remote_status", "interval", 225),
        ]:
            document = example("full")
            document[section][key] = value
            self.assertFault(f"{section}.{key} = {value}", self.json, document)
