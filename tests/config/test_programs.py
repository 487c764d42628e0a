"""A program that could not be started is a fault of the configuration."""

import os

from queen.supervisor.config.load import resolve
from tests.config.case import LARAVEL_POOL, POOL, ConfigCase


class Programs(ConfigCase):
    def command(self, program, keys="", **environ):
        return self.toml(f"{LARAVEL_POOL}command = ['{program}']\n{keys}", **environ).pools["jobs"].command

    def test_a_tilde_and_a_variable_are_expanded_in_the_program(self):
        self.patch(os, "environ", {"HOME": str(self.programs)})
        for written in "~/work", "${BIN}/work":
            self.assertEqual(self.command(written, BIN=str(self.programs)), (f"{self.programs}/work",))

    def test_it_is_looked_for_as_the_worker_would(self):
        (self.home / "app").mkdir()
        self.write("app/run-a", "", 0o700)
        for program, keys in [
            ("./run-a", "cwd = 'app'"),
            ("app/run-{queue}", "queues = 'a'"),
            ("run-a", "env.PATH = 'app:${PATH}'"),
            ("queen-worker", "env.PATH = '/nowhere'"),
        ]:
            self.assertEqual(self.command(program, keys), (program,))
        self.assertFault("app/run-b", self.command, "app/run-{queue}", "queues = 'a,b'")

    def test_what_is_wrong_is_named(self):
        self.write("plain", "")
        for program, keys, fault in [
            ("absent", "", '"absent" is not in PATH'),
            ("work", "env.PATH = '/nowhere'", "not in PATH"),
            ("./absent", "", "does not exist"),
            ("./plain", "", "not an executable file"),
            ("/", "", "not an executable file"),
            ("$VENV/bin/work", "", "write ${NAME}"),
        ]:
            self.assertFault(["jobs.command", fault], self.command, program, keys)

    def test_php_is_the_program_of_laravels_pools(self):
        self.write("artisan", "")
        text = f"php_binary = 'php9'\n{LARAVEL_POOL}{LARAVEL_POOL.replace('jobs', 'mail')}"
        self.assertFault('php_binary: "php9" is not in PATH', self.toml, text)

    def test_a_missing_directory_is_pointed_out(self):
        self.assertIn("its cwd", *self.loaded(POOL + "cwd = 'not-yet'").warnings)

    def test_it_may_be_missing_where_no_worker_is_to_start(self):
        source = self.toml_source(LARAVEL_POOL + "command = ['absent']")._replace(runs_here=False)
        self.assertEqual(resolve(source, {}, None).config.pools["jobs"].command, ("absent",))
