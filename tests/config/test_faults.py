"""Refusals list everything, say how to mend it, and keep secrets."""

from tests.config.case import LARAVEL_POOL, POOL, SECRET, ConfigCase


class Messages(ConfigCase):
    def test_every_fault_is_listed_under_the_source(self):
        error = self.refusal(
            self.toml,
            f"heartbeat_timeout = 5\n{POOL}tries = -1\ntimeout = 9\nretry_after = 9\nconnection = 'other'\n"
            "[connections.queen]\nurls = ['ftp://a']",
        )
        self.assertEqual(
            [fault.split(" = ")[0] for fault in error.faults],
            [
                "supervisors.jobs.tries",
                "connections.queen.urls",
                "supervisors.jobs.retry_after",
                "supervisors.jobs.connection",
                "heartbeat_timeout",
            ],
        )
        self.assertEqual(str(error), "\n  - ".join([f"cannot use {self.home}/queen.toml:", *error.faults]))

    def test_a_refused_value_causes_no_second_fault(self):
        self.assertFault("max_processes = 0", self.pool, "max_processes = 0\nmin_processes = 5000")
        self.assertFault("queues = 1", self.pool, "queues = 1\nlimits.high.min = 1")
        self.assertFault("supervisors.jobs is a number", self.toml, "supervisors.jobs = 1")
        self.assertFault(
            "command = 1", self.toml, LARAVEL_POOL + "command = 1\nconcurrency = 2\nbackoff = [1, 2]"
        )
        self.assertFault("timeout = 0", self.pool, "timeout = 0\nretry_after = 1", "shutdown_grace = 1")
        self.assertFault("connections.b is a number", self.pool, "connection = 'b'", "connections.b = 1")

    def test_mends_for_a_key_that_is_not_known(self):
        for text, mend in [
            (POOL + "max_proceses = 3", "did you mean max_processes?"),
            (POOL + "maxProcesses = 3", "did you mean max_processes?"),
            (POOL + "queue = 'a'", "did you mean queues?"),
            (POOL.replace("consumer_group", "group"), "did you mean consumer_group?"),
            (POOL.replace("supervisors", "pools"), "did you mean supervisors?"),
            (POOL + "poll_interval = 1", "it belongs at the top level"),
            ("timeout = 1\n" + POOL, "it belongs in a pool"),
            (POOL + "[supervisors.jobs.eu]", 'write supervisors."jobs.eu"'),
            (POOL + "balance = 'Auto'", 'did you mean "auto"?'),
            (POOL.replace("[supervisors.jobs]", "[[supervisors]]"), "[supervisors.NAME]"),
        ]:
            self.assertFault(mend, self.toml, text)

    def test_secrets_stay_out(self):
        for line in [
            'bearer_token = "Bearer {}"',
            'bearer_token = ["{}"]',
            'bearer_tokn = "{}"',
            "bearer_token = {}",
            'bearer_token = "{}',
            'headers = "Authorization: {}"',
            'headers = ["Authorization: {}"]',
            'headers = {{"Authorization: {}" = ""}}',
            'headers = {{A = "{}\\n"}}',
            'url = "http://me:{}@a"',
            'url = "me:{}@a"',
            'urls = ["http://me:{}/#@a"]',
            'urls = "http://me:{},x@a"',
            'urls = ["http://a/?token={}"]',
            'urls = ["http://a/?user=a@b&token={}"]',
            'urls = [{{token = "{}"}}]',
        ]:
            self.assertFault([], self.toml, f"{POOL}[connections.queen]\n{line.format(SECRET)}")
        self.assertFault("line 1, column 18", self.json, f'{{"bearer_token": {SECRET}}}')

    def test_control_characters_are_escaped(self):
        self.assertFault('"\\x1b[2J\\n"', self.pool, '"\\u001b[2J\\n" = 1')
        self.assertFault('"a\\u202e"', self.pool, 'balance = "a\\u202e"')

    def test_syntax_errors_give_the_place_and_the_mend(self):
        self.assertFault(["line 4", "without units"], self.toml, POOL + "timeout = 30s")
        self.assertFault(["line 4", "U+201C"], self.toml, POOL + "queues = \u201ca\u201d")
        self.assertFault("line 4 is not UTF-8", self.toml, POOL.encode() + b"# caf\xe9")
