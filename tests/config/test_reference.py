"""docs/configuration.md says what the key tables say."""

import json
import re

from queen.supervisor.config import keys
from queen.supervisor.config.kinds import Kind
from tests.config.case import ConfigCase, example
from tests.support.programs import ROOT

REFERENCE = ROOT / "docs" / "configuration.md"

HEADINGS = {
    "Top level": keys.TOP,
    "`[connections.NAME]`": keys.CONNECTION,
    "`[supervisors.NAME]`": keys.POOL,
    "`[supervisors.NAME.limits.QUEUE]`": keys.LIMITS,
    "`[http]`": keys.HTTP,
    "`[laravel]`": keys.LARAVEL,
    "`[event_driven]`": keys.EVENT_DRIVEN,
    "`[event_driven.stripes.CONNECTION]`": keys.STRIPES,
    "`[coordination]`": keys.COORDINATION,
    "`[remote_status]`": keys.REMOTE_STATUS,
}


def values_cell(key):
    kind = key.in_toml or key.kind
    return kind.wants if isinstance(kind, Kind) else "a table"


def default_start(key):
    return "" if key.default is None else f"`{json.dumps(key.default)}`"


def json_cell(key):
    if key.absent is not None:
        return f"`{json.dumps(key.absent)}` if absent"
    return "no" if key.toml_only else "required" if key.required else "optional"


def rows_under(heading):
    section = REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", section)
    return {name: cells.split(" | ") for name, cells in rows}


class Reference(ConfigCase):
    def test_every_key_has_its_row(self):
        for heading, table in HEADINGS.items():
            rows = rows_under(heading)
            self.assertEqual(sorted(rows), sorted(table.keys), heading)
            for name, key in table.keys.items():
                values, default, in_json, _meaning = rows[name]
                self.assertEqual((name, values, in_json), (name, values_cell(key), json_cell(key)))
                self.assertTrue(default.startswith(default_start(key)), f"{name}: {default}")

    def test_every_table_has_its_heading(self):
        tables = [value for value in vars(keys).values() if isinstance(value, keys.Table)]
        self.assertEqual(sorted(map(id, tables)), sorted(map(id, HEADINGS.values())))

    def test_the_examples_load(self):
        self.write("queen-token", "abc")
        examples = re.findall(r"(?s)```toml\n(.*?)```", REFERENCE.read_text())
        self.assertEqual([self.loaded(text, example("typical")).warnings for text in examples], [()])

    def test_the_refusal_is_real(self):
        error = self.refusal(
            self.toml,
            "[supervisors.jobs]\nconsumer_group = 'a'\nmax_proceses = 4\ntimeout = 90\nretry_after = 60",
        )
        self.assertIn(str(error).replace(str(self.home), "/srv/shop"), REFERENCE.read_text())
