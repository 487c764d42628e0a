"""Writing configurations to disk and loading them."""

import json
import sys
from textwrap import dedent

from queen.supervisor.config.export import ExportResult
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.load import resolve
from queen.supervisor.config.source import Source
from tests.support.case import Case
from tests.support.programs import EXAMPLES

SECRET = "s3cr3t-value"
LARAVEL_POOL = '[supervisors.jobs]\nconsumer_group = "shop"\n'
POOL = LARAVEL_POOL + 'command = ["queen-worker", "shop:handle"]\n'


def example(name, pool=None, **top):
    """An example document, with changes to its top level and to its first pool."""
    document = json.loads((EXAMPLES / f"config-{name}.json").read_text())
    next(iter(document["supervisors"].values())).update(pool or {})
    return document | top


def printed(document):
    return ExportResult(0, json.dumps(document).encode())


class ConfigCase(Case):
    def setUp(self):
        self.home = self.folder()
        self.programs = self.folder()
        for name in "work", "php", "node":
            (self.programs / name).touch(0o700)

    def write(self, name, content, mode=0o600):
        path = self.home / name
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        path.chmod(mode)
        return str(path)

    def toml_source(self, text):
        return Source("toml", self.write("queen.toml", text), str(self.home))

    def json_source(self, document):
        content = json.dumps(document) if isinstance(document, dict) else document
        return Source("json", self.write("queen.json", content), str(self.home))

    def export_source(self, script=""):
        """An export whose "PHP" is Python, and whose artisan is `script`."""
        return Source("export", self.write("artisan", script), str(self.home), sys.executable)

    def loaded(self, text, export=None, **environ):
        return resolve(
            self.toml_source(text), {"PATH": str(self.programs), **environ}, export and printed(export)
        )

    def toml(self, text, export=None, **environ):
        return self.loaded(text, export, **environ).config

    def pool(self, keys, top=""):
        return self.toml(f"{top}\n{POOL}{keys}").pools["jobs"]

    def json(self, document):
        return resolve(self.json_source(document), {}, None).config

    def refusal(self, function, *arguments, **keywords):
        """The error of a call that must be refused, in words that are safe to print."""
        error = self.assertRaises(ConfigError, function, *arguments, **keywords)
        self.assertNotIn(SECRET, str(error))
        self.assertTrue(str(error).replace("\n", "").isprintable(), repr(str(error)))
        return error

    def assertFault(self, words, function, *arguments, **keywords):
        """The call is refused for exactly one reason, which contains each of `words`."""
        faults = self.refusal(function, *arguments, **keywords).faults
        self.assertEqual(len(faults), 1, faults)
        for word in [words] if isinstance(words, str) else words:
            self.assertIn(word, faults[0])

    def assertFields(self, value, **expected):
        self.assertEqual({name: getattr(value, name) for name in expected}, expected)
