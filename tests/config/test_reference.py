"""docs/configuration.md says what the key tables say."""

import json
import re

from queen.supervisor.config import keys, kinds, model, schema
from tests.config.case import POOL, ConfigCase
from tests.support.programs import ROOT

REFERENCE = ROOT / "docs" / "configuration.md"

HEADINGS = {
    "Top level": keys.TOP,
    "`[connections.NAME]`": model.CONNECTION,
    "`[supervisors.NAME]`": keys.POOL,
    "`[supervisors.NAME.limits.QUEUE]`": model.LIMITS,
    "`[http]`": keys.HTTP,
    "`[notify]`": keys.NOTIFY,
    "`[laravel]`": keys.LARAVEL,
    "`[event_driven.stripes.CONNECTION]`": keys.STRIPES,
    "`[coordination]`": keys.COORDINATION,
    "`[remote_status]`": keys.REMOTE_STATUS,
}
WORDS = {
    kinds.Flag: "flag",
    kinds.Number: "decimal",
    kinds.Delays: "decimal or list",
    kinds.Listen: "`HOST:PORT`",
    kinds.Text: "text",
    schema.Named: "table",
}


def kind_of(key):
    return key.in_toml or key.kind


def has_a_section(key):
    return isinstance(getattr(kind_of(key), "values", kind_of(key)), schema.Table)


def values_cell(kind):
    match kind:
        case kinds.Whole(least=least, most=kinds.LARGEST):
            return f"{least}+"
        case kinds.Whole(least=least, most=most):
            return str(least) if least == most else f"{least}\N{EN DASH}{most}"
        case kinds.Choice(words=words):
            return ", ".join(f"`{word}`" for word in words)
        case kinds.PATH | kinds.NAME:
            return "path" if kind is kinds.PATH else "name"
    return WORDS.get(type(kind), "list")


def rows_under(heading):
    section = REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)`(†?) \| (.*) \|$", section)
    return {name: (bool(mark), *cells.split(" | ")) for name, mark, cells in rows}


class Reference(ConfigCase):
    def test_every_key_has_its_row(self):
        for heading, table in HEADINGS.items():
            rows = rows_under(heading)
            plain = {name: key for name, key in table.keys.items() if not has_a_section(key)}
            self.assertEqual(sorted(rows), sorted(plain), heading)
            for name, key in plain.items():
                toml_only, values, default, _meaning = rows[name]
                self.assertEqual((name, toml_only, values), (name, key.toml_only, values_cell(kind_of(key))))
                if key.default is not None:
                    self.assertTrue(default.startswith(f"`{json.dumps(key.default)}`"), f"{name}: {default}")
                if key.absent is not None:
                    self.assertIn(f"in JSON `{json.dumps(key.absent)}`", default)

    def test_every_table_with_plain_keys_has_its_heading(self):
        tables = [value for value in (vars(keys) | vars(model)).values() if isinstance(value, schema.Table)]
        tables = [table for table in tables if not all(map(has_a_section, table.keys.values()))]
        self.assertEqual(sorted(map(id, tables)), sorted(map(id, HEADINGS.values())))

    def test_the_examples_load(self):
        self.write("queen-token", "abc")
        examples = re.findall(r"(?s)```toml\n(.*?)```", REFERENCE.read_text())
        self.assertEqual([self.loaded(text).warnings for text in examples], [()])

    def test_the_refusal_is_real(self):
        error = self.refusal(self.toml, POOL + "max_proceses = 4")
        self.assertIn(str(error).replace(str(self.home), "/srv/shop"), REFERENCE.read_text())
