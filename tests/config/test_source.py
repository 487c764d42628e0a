"""Choosing a source, and finding its state directory."""

import json
import os
import subprocess
import sys

from queen.supervisor.config.locate import find_state_directory
from queen.supervisor.config.source import Source, choose_source
from tests.config.case import POOL, ConfigCase, example


class Choosing(ConfigCase):
    def setUp(self):
        super().setUp()
        self.release, self.current = self.home / "release", self.home / "current"
        self.release.mkdir()
        self.current.symlink_to(self.release)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.current)

    def choose(self, config=None, php=None, artisan=None):
        return choose_source(config, php, artisan, {"PWD": str(self.current)})

    def test_with_none_named(self):
        self.assertFault(["queen.toml", "--config"], self.choose)
        (self.release / "artisan").touch()
        self.assertEqual(str(self.choose()), f"the export of {self.current}/artisan")
        (self.release / "queen.toml").touch()
        self.assertEqual(self.choose(), Source("toml", f"{self.current}/queen.toml", str(self.current)))

    def test_either_flag_asks_for_the_export(self):
        (self.release / "queen.toml").touch()
        self.assertFields(self.choose(php="php8"), kind="export", php="php8", path=f"{self.current}/artisan")
        self.assertFields(self.choose(php="./php", artisan="/a"), php=f"{self.current}/php", path="/a")

    def test_any_other_name_is_json(self):
        self.assertFields(self.choose("../resolved"), kind="json", path=f"{self.home}/resolved")

    def test_a_stale_pwd_is_ignored(self):
        for stale in (str(self.home), "/no/such/place", "."):
            self.assertEqual(
                choose_source("a.toml", None, None, {"PWD": stale}).path, f"{self.release}/a.toml"
            )

    def test_from_a_deleted_directory(self):
        self.release.rmdir()
        self.assertEqual(self.choose("/etc/queen.toml").path, "/etc/queen.toml")
        self.assertFault("deleted", self.choose, "queen.toml")


class StateDirectory(ConfigCase):
    def find(self, text, **environ):
        return find_state_directory(self.toml_source(text), environ)

    def test_it_agrees_with_the_configuration(self):
        for top in ("", 'state_directory = "../s"\n'):
            for environ in ({}, {"QUEEN_SUPERVISOR_STATE_DIRECTORY": "run"}):
                self.assertEqual(
                    self.find(top + POOL, **environ), self.toml(top + POOL, **environ).state_directory
                )

    def test_after_a_bad_edit(self):
        for edit in ("tries = -1", "tries = ", "[oops", '[connections.queen]\nbearer_token_file = "gone"'):
            self.assertEqual(self.find(f'state_directory = "s"\n{POOL}{edit}'), f"{self.home}/s")
            self.assertEqual(self.find(POOL + edit), f"{self.home}/.queen-supervisor")

    def test_a_damaged_key_is_not_replaced_by_the_default(self):
        for text in ('state_directory = "s', "state_directory = 1", '[oops\nstate_directory = "s"'):
            self.assertIn("--state-directory", str(self.refusal(self.find, text)))

    def test_from_damaged_json(self):
        text = json.dumps(example("minimal", state_directory="/run/q", version=9))
        for content in (text, text[:-9]):
            self.assertEqual(find_state_directory(self.json_source(content), {}), "/run/q")

    def test_from_the_export(self):
        source = self.export_source("""print('{"state_directory": "/run/q"}')""")
        self.assertEqual(find_state_directory(source, {}), "/run/q")
        self.assertEqual(self.find(f'[laravel]\nphp = "{sys.executable}"\n{POOL}tries = '), "/run/q")

    def test_an_overlay_that_sets_it_needs_no_export(self):
        self.assertEqual(self.find('state_directory = "/run/q"\n[laravel]\nphp = "./gone"'), "/run/q")

    def test_what_is_imported(self):
        script = f"""if True:
            import sys
            before = set(sys.modules)
            from queen.supervisor.config import locate, source
            def heavy():
                print(sorted({{"attrs", "hyperlink", "twisted"}} & sys.modules.keys() - before))
            chosen = source.choose_source({self.toml_source(POOL).path!r}, None, None, {{}})
            locate.find_state_directory(chosen, {{}})
            heavy()
            from queen.supervisor.config import load
            load.load(chosen, {{}})
            heavy()
        """
        output = subprocess.check_output([sys.executable, "-c", script], text=True)
        self.assertEqual(output.splitlines(), ["[]", "['attrs']"])
