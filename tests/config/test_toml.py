"""TOML files: defaults, what is derived, and the keys that only they have."""

from queen.supervisor.config.document import to_document
from queen.supervisor.config.model import Connection, Http, Pool, QueueLimits, Stripes
from tests.config.case import LARAVEL_POOL, POOL, SECRET, ConfigCase


class Defaults(ConfigCase):
    def test_a_pool_without_a_command_is_laravels(self):
        config = self.toml(LARAVEL_POOL)
        self.assertEqual(config.pools["jobs"], Pool(name="jobs", consumer_group="shop"))
        self.assertEqual(config.connections, {"queen": Connection(urls=("http://localhost:6632",))})
        self.assertFields(
            config,
            cwd=str(self.home),
            artisan=f"{self.home}/artisan",
            state_directory=f"{self.home}/.queen-supervisor",
            heartbeat_timeout=15,
            shutdown_grace=75,
            process_limit=256,
        )

    def test_a_command_pool_waits_and_sets_its_own_pace(self):
        self.assertFields(
            self.pool("balance_cooldown = 3"),
            strategy="wait",
            memory=None,
            balance_cooldown=3,
            balance_max_shift=None,
            scale_down_delay=None,
        )
        self.assertFields(self.pool('strategy = "size"'), balance_max_shift=1, scale_down_delay=10)

    def test_the_consumer_group_is_never_guessed(self):
        self.assertFault("consumer_group is missing", self.toml, '[supervisors.jobs]\ncommand = ["work"]')

    def test_paths_start_at_the_file(self):
        config = self.toml(f'state_directory = "a/../s/"\nphp_binary = "bin/php"\n{POOL}cwd = "./app"')
        self.assertFields(config, state_directory=f"{self.home}/s", php_binary=f"{self.home}/bin/php")
        self.assertEqual(config.pools["jobs"].cwd, f"{self.home}/app")

    def test_the_environment_fills_in(self):
        config = self.toml(
            POOL,
            QUEEN_URLS="http://a/, http://b",
            QUEEN_URL="http://c",
            QUEEN_BEARER_TOKEN="t",
            QUEEN_SUPERVISOR_STATE_DIRECTORY="/run/q",
        )
        self.assertFields(config.connections["queen"], urls=("http://a", "http://b"), bearer_token="t")
        self.assertEqual(config.state_directory, "/run/q")
        config = self.toml(POOL, QUEEN_URLS="", QUEEN_URL="http://c")
        self.assertEqual(config.connections["queen"].urls, ("http://c",))

    def test_the_file_wins_over_the_environment(self):
        text = POOL + '[connections.queen]\nurl = "http://a"\nheaders = {Authorization = "Basic x"}'
        config = self.toml(text, QUEEN_URLS="nonsense", QUEEN_BEARER_TOKEN="t")
        self.assertFields(config.connections["queen"], urls=("http://a",), bearer_token=None)

    def test_a_bad_variable_is_named(self):
        self.assertFault("QUEEN_URLS = ", self.toml, POOL, QUEEN_URLS=f"http://me:{SECRET}@a")

    def test_as_people_save_it(self):
        plain = POOL + 'queues = ["a", "b"]\ntimeout = 30\ntries = 5\nbalance = "off"\n'
        saved = POOL + 'queues = "a, b,a,"\ntimeout = 30.0\ntries = "5"\nbalance = false\n'
        self.assertEqual(self.toml(("\ufeff" + saved).replace("\n", "\r\n").encode()), self.toml(plain))

    def test_numbers_that_are_not_plainly_whole(self):
        for value in ("30.5", '"1.000"', '"30s"', "inf", "nan"):
            self.assertFault("must be a whole number", self.pool, f"timeout = {value}")


class Derived(ConfigCase):
    def test_sizes(self):
        twelve = list("abcdefghijkl")
        for keys, expected in [
            ("max_processes = 4", (1, 4, 4)),
            ("min_processes = 15", (15, 15, 15)),
            ("processes = 12", (1, 12, 12)),
            ("processes = 0", (0, 0, 10)),
            ("balance_max_shift = 11", (1, 11, 11)),
            (f"queues = {twelve}", (1, 12, 12)),
            (f"queues = {twelve}\nbalance = 'off'", (1, 10, 10)),
            ("queues = 'a,b'\nmin_processes_per_queue = 7", (1, 14, 14)),
            ("limits.default.min = 13", (1, 13, 13)),
            ("balance = 'simple'\nlimits.default.max = 3", (1, 3, 10)),
            ("queues = 'a,b'\nlimits.a.min = 10", (1, 11, 11)),
        ]:
            pool = self.pool(keys)
            self.assertEqual((pool.min_processes, pool.processes, pool.max_processes), expected, keys)

    def test_a_timeout_moves_the_lease_and_the_grace(self):
        config = self.toml(POOL + "timeout = 300")
        self.assertEqual((config.pools["jobs"].retry_after, config.shutdown_grace), (330, 315))

    def test_the_default_timeout_gives_way_with_a_warning(self):
        for text in (POOL + "retry_after = 30", "shutdown_grace = 30\n" + POOL):
            config, (warning,) = self.loaded(text)
            self.assertEqual(config.pools["jobs"].timeout, 29)
            self.assertIn("cut from 60 to 29", warning)

    def test_back_off(self):
        self.assertEqual(self.pool("restart_backoff = 45").restart_backoff_max, 45)
        self.assertEqual(self.pool("restart_backoff_max = 0").restart_backoff, 0)

    def test_the_process_limit_leaves_room_to_drain(self):
        self.assertEqual(self.toml(POOL + "max_processes = 100\nlease_renewal = true").process_limit, 400)
        self.assertEqual(self.toml(POOL + "max_processes = 3000").process_limit, 4096)
        self.assertFault("it stops at 4096", self.pool, "max_processes = 5000")

    def test_pools_without_a_maximum_share_the_process_limit(self):
        pools = [POOL.replace("jobs", name) for name in "abc"]
        config = self.toml("process_limit = 9\n" + "".join(pools) + "max_processes = 3")
        self.assertEqual([pool.max_processes for pool in config.pools.values()], [3, 3, 3])

    def test_lifetimes_follow_our_budget(self):
        config = self.toml("poll_interval = 4000\n" + POOL, QUEEN_URLS="http://a,http://b")
        self.assertFields(config, heartbeat_timeout=4016, control_ttl=4016)
        self.assertFault("budget of 13 s", self.pool, "", top="heartbeat_timeout = 13")

    def test_what_is_written_is_never_moved(self):
        self.assertFault("retry_after = 90", self.pool, "timeout = 300\nretry_after = 90")
        self.assertFault("process_limit = 3", self.pool, "max_processes = 4", top="process_limit = 3")


class OwnKeys(ConfigCase):
    def test_limits(self):
        pool = self.pool("queues = 'a,b'\nlimits.a = {min = 1, max = 3, priority = -1}")
        self.assertEqual(pool.limits, {"a": QueueLimits(min=1, max=3, priority=-1)})

    def test_bad_limits(self):
        for keys, fault in [
            ("balance = 'off'\nlimits.default.min = 1", 'with balance = "off"'),
            ("limits.defalt.min = 1", 'did you mean "default"'),
            ("limits.default = {min = 3, max = 2}", "limits.default.min = 3"),
            ("max_processes = 2\nlimits.default.min = 3", "max_processes = 2"),
            ("queues = 'a,b'\nmax_processes = 2\nlimits.a.min = 2", "less than the 3 workers"),
            ("min_processes_per_queue = 3\nlimits.default.max = 2", "limits.default.max = 2"),
            ("min_processes = 4\nlimits.default.max = 2", "min_processes = 4: is more than the 2"),
            ("balance = 'simple'\nprocesses = 2\nlimits.default.min = 3", "jobs.processes = 2"),
        ]:
            self.assertFault(fault, self.pool, keys)

    def test_keys_that_would_do_nothing_or_cannot_work_are_pointed_out(self):
        self.assertIn("processes has no effect", *self.loaded(POOL + "processes = 4").warnings)
        self.assertIn("command is not set", *self.loaded(LARAVEL_POOL).warnings)
        self.write("artisan", "")
        self.assertEqual(self.loaded(LARAVEL_POOL).warnings, ())

    def test_a_secret_in_a_command_is_not_shown(self):
        for words in ('"--bearer-token", "hush"', '"--bearer-token=hush"', '"-c", "work --password hush"'):
            config = self.toml(f'{LARAVEL_POOL}command = ["work", {words}]')
            self.assertNotIn("hush", str(to_document(config, redact=True)))
            self.assertIn("hush", str(to_document(config, redact=False)))
        for command in ('"work --bearer-token hush"', '["work --bearer-token", "hush"]'):
            self.assertNotIn("hush", str(self.refusal(self.toml, f"{LARAVEL_POOL}command = {command}")))

    def test_bad_commands(self):
        for command, fault in [
            ('["work --fast", "a b"]', 'write ["work", "--fast", "a b"]'),
            ("\"work --name 'a b'\"", 'write ["work", "--name", "a b"]'),
            ('["work", "a\\u0000"]', "item 2 must not contain a NUL"),
            ("[]", "must be a list"),
            ('[""]', "must start with the program"),
        ]:
            self.assertFault(fault, self.toml, f"{LARAVEL_POOL}command = {command}")

    def test_backoff_is_one_delay_or_several(self):
        for written, backoff, backoffs in [
            ("", 0, None),
            ("backoff = 0", 0, (0,)),
            ("backoff = '5'", 5, (5,)),
            ("backoff = [0.5, 10, '60']", 1, (0.5, 10, 60)),
        ]:
            self.assertFields(self.pool(written), backoff=backoff, backoffs=backoffs)
        for bad in "[]", "[1, -1]", "[[1]]", "'1,5'", "nan", "true":
            self.assertFault("must be a number from 0, or a list", self.pool, f"backoff = {bad}")

    def test_what_only_a_command_can_do_is_refused_in_a_laravel_pool(self):
        self.assertEqual(self.pool("concurrency = 8").concurrency, 8)
        for keys, fault in [
            ("concurrency = 8", "needs a command"),
            ("backoff = [1, 5]", "one whole number"),
            ("backoff = 0.5", "one whole number"),
        ]:
            self.assertFault(fault, self.toml, LARAVEL_POOL + keys)

    def test_env(self):
        self.assertEqual(self.pool("env = {A = 'b', PORT = 80}").env, {"A": "b", "PORT": "80"})
        self.assertFault('the name "A=..."', self.pool, f"env = {{'A={SECRET}' = ''}}")
        self.assertFault("env.A: must be a string", self.pool, "env = {A = true}")

    def test_prefork_is_a_default_that_a_pool_overrides(self):
        self.assertTrue(self.pool("prefork = true").prefork)
        self.assertTrue(self.pool("", top="prefork = true").prefork)
        self.assertFalse(self.pool("prefork = false", top="prefork = true").prefork)

    def test_a_token_file(self):
        path = self.write("token", "abc\n", 0o644)
        text = POOL + '[connections.queen]\nbearer_token_file = "token"\n'
        self.assertFields(self.toml(text).connections["queen"], bearer_token="abc", bearer_token_file=path)
        self.assertFault("keep one", self.toml, text + f'bearer_token = "{SECRET}"')
        self.assertFault(["bearer_token_file", "No such file"], self.toml, text.replace('"token"', '"gone"'))

    def test_http(self):
        path = self.write("token", "abc")
        config = self.toml(POOL + '[http]\nlisten = "[::1]:0"\ntoken_file = "token"')
        self.assertEqual(config.http, Http(host="::1", port=0, token_file=path))
        self.assertFault("http.listen is missing", self.toml, POOL + "[http]")
        self.assertFault(["http.listen = 80", "HOST:PORT"], self.toml, POOL + "[http]\nlisten = 80")

    def test_a_token_for_reading_must_be_another_one(self):
        self.write("token", SECRET)
        text = POOL + '[http]\nlisten = "[::1]:0"\ntoken_file = "token"\nread_token_file = "read"'
        self.assertFault(["read_token_file", "No such file"], self.toml, text)
        self.write("read", SECRET)
        self.assertFault("a token of its own", self.toml, text)
        path = self.write("read", "abc")
        self.assertEqual(to_document(self.toml(text), redact=True)["http"]["read_token_file"], path)

    def test_a_webhook_is_a_secret(self):
        url = f"https://me:{SECRET}@hooks.test/services/{SECRET}?key={SECRET}"
        self.write("hook", f"\ufeff{url}\r\n")
        for keys in f"url = '{url}'", "url_file = 'hook'":
            config = self.toml(f"{POOL}[notify]\n{keys}")
            self.assertEqual(config.notify.url, url)
            self.assertNotIn(SECRET, f"{to_document(config, redact=True)} {config!r}")
        self.write("bad", SECRET)
        for keys, fault in [
            ("", "notify.url is missing"),
            (f"url = 'ftp://hooks.test/{SECRET}'", "must be an http or https URL"),
            ("url_file = 'bad'", "must hold an http or https URL"),
            (f"url = '{url}'\nurl_file = 'hook'", "keep one"),
        ]:
            self.assertFault(fault, self.toml, f"{POOL}[notify]\n{keys}")

    def test_nice(self):
        self.assertEqual([self.pool(keys).nice for keys in ("", "nice = 0", "nice = -5")], [None, 0, -5])
        self.assertFault("from -20 to 19", self.pool, "nice = 20")

    def test_the_sections_default_all_but_the_status_key(self):
        config = self.toml(POOL + '[coordination]\n[event_driven]\n[remote_status]\nkey = "shop"')
        queen = config.connections["queen"]
        self.assertFields(config.coordination, connection=queen, namespace="queen-supervisor", ttl=15)
        self.assertFields(config.remote_status, connection=queen, interval=3, ttl=300)
        self.assertEqual(config.event_driven, {"queen": Stripes(prefix="laravel", count=64)})

    def test_the_heartbeat_follows_remote_status(self):
        text = POOL + '[remote_status]\nkey = "shop"\n'
        self.assertEqual(self.toml(text + "interval = 60").heartbeat_timeout, 61)
        self.assertEqual(self.toml(text + "ttl = 14").heartbeat_timeout, 14)

    def test_bad_sections(self):
        for section, fault in [
            ("[remote_status]", "remote_status.key is missing"),
            ('[remote_status]\nkey = "coordination"', "remote_status.key = "),
            ("[coordination]\nttl = 13", "coordination.ttl = 13"),
            ('[coordination]\nnamespace = "A B"', "coordination.namespace = "),
            ('[coordination]\nconnection = "quen"', 'did you mean "queen"'),
            ("[event_driven.stripes.other]", '"other" is not defined'),
        ]:
            self.assertFault(fault, self.toml, POOL + section)


class Warnings(ConfigCase):
    def test_what_is_probably_a_mistake(self):
        self.write("artisan", "")
        for text, words in [
            (LARAVEL_POOL + "sleep = 60", "sleep = 60 is not less than timeout"),
            (LARAVEL_POOL + "command = ['work']\nprefork = true", "fork-server protocol"),
            (POOL + "queues = ['tenant-*']", "there are no wildcards"),
            (POOL + "[connections.main]", 'set connection = "main"'),
        ]:
            (warning,) = self.loaded(text).warnings
            self.assertIn(words, warning)

    def test_none_for_queen_worker(self):
        text = "lease_service = false\n" + POOL + "sleep = 60\nprefork = true"
        self.assertEqual(self.loaded(text).warnings, ())
