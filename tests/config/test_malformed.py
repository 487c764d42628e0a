"""Whatever a file holds, the answer is a configuration or a refusal."""

import json

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from queen.supervisor.config import keys, schema
from queen.supervisor.config.document import to_document
from queen.supervisor.config.export import ExportResult
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.load import resolve
from queen.supervisor.config.locate import find_state_directory
from tests.config.case import POOL, ConfigCase, example, printed


def seeded(**strategies):
    quiet = settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    return lambda test: seed(1)(quiet(given(**strategies)(test)))


def paths(table, prefix=()):
    """Every place where a key may stand."""
    for name, key in table.keys.items():
        yield (*prefix, name)
        if isinstance(key.kind, schema.Table):
            yield from paths(key.kind, (*prefix, name))
        elif isinstance(key.kind, schema.Named):
            entry = (*prefix, name, {"supervisors": "jobs", "limits": "default"}.get(name, "queen"))
            yield entry
            if isinstance(key.kind.values, schema.Table):
                yield from paths(key.kind.values, entry)


def put(document, path, value):
    for name in path[:-1]:
        if not isinstance(document.get(name), dict):
            document[name] = {}
        document = document[name]
    document[path[-1]] = value


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps("" if value is None else value)


ODD = ["\ud800", "\0", "", "..", "~\0", "http://[", "http://a:b", "http://xn--", "http://é..", "wait", "off"]
ODD += ["${", "${A}", "${A:-}", "${A:-\0}", "$${A}", "$PATH"]
SCALARS = st.one_of(
    st.sampled_from([None, True, False, 2**64, 10**400, *ODD]),
    st.integers(-1, 100),
    st.floats(),
    st.text(max_size=8),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(ODD), inner, max_size=2),
    max_leaves=3,
)
EDITS = st.lists(st.tuples(st.sampled_from(list(paths(keys.TOP))), VALUES), min_size=1, max_size=3)


class Malformed(ConfigCase):
    def assertAnswers(self, source, exported=None):
        try:
            config, warnings = resolve(source, {}, exported)
        except ConfigError as error:
            self.assertTrue(error.faults)
            self.assertTrue(str(error).replace("\n", "").isprintable())
        else:
            self.assertTrue("".join(warnings).isprintable())
            text = json.dumps(to_document(config, redact=False), allow_nan=False, ensure_ascii=False)
            self.assertTrue(text.encode())

    @seeded(edits=EDITS)
    def test_any_value_in_json(self, edits):
        document = example("full")
        for path, value in edits:
            put(document, path, value)
        self.assertAnswers(self.json_source(document))

    @seeded(edits=EDITS, overlay=st.booleans())
    def test_any_value_in_toml(self, edits, overlay):
        document = {"laravel": overlay, "supervisors": {"jobs": {"consumer_group": "shop"}}}
        for path, value in edits:
            put(document, path, value)
        text = "\n".join(f"{name} = {as_toml(value)}" for name, value in document.items())
        self.assertAnswers(self.toml_source(text), printed(example("full")))

    @seeded(position=st.integers(0, len(POOL)), junk=st.binary(max_size=6))
    def test_any_damage_below_the_state_directory(self, position, junk):
        damaged = POOL.encode()[:position] + junk + POOL.encode()[position:]
        source = self.toml_source(b'state_directory = "/run/q"\n' + damaged)
        self.assertAnswers(source)
        self.assertEqual(find_state_directory(source, {}), "/run/q")

    @seeded(returncode=st.none() | st.integers(-9, 2), stdout=st.binary())
    def test_any_output_of_an_export(self, returncode, stdout):
        self.assertAnswers(self.export_source(), ExportResult(returncode, stdout))

    @seeded(
        pool=st.dictionaries(
            st.sampled_from(["min_processes", "max_processes", "processes", "timeout", "restart_backoff"]),
            st.integers(2, 1000),
            max_size=1,
        ),
        poll=st.integers(1, 5000),
        overlay=st.booleans(),
    )
    def test_one_number_alone_never_contradicts_a_default(self, pool, poll, overlay):
        text = f"poll_interval = {poll}\nlaravel = {as_toml(overlay)}\n"
        text += "supervisors.jobs = " + as_toml({"consumer_group": "shop"} | pool)
        self.assertFields(self.toml(text, example("full")).pools["jobs"], **pool)

    def test_json_that_python_would_take_or_choke_on(self):
        for text, fault in [
            ('{"a": 1, "a": 2}', '"a" appears twice'),
            ('{"a": NaN}', "NaN is not a number"),
            ('{"a": ' + "9" * 5000 + "}", "thousands of digits"),
            ("[" * 100_000, "nested too deeply"),
            ("[]", "must be a JSON object"),
            (example("minimal", cwd="\ud800"), "lone surrogate"),
            (json.dumps(example("minimal", {"target_clear_seconds": "X"})).replace('"X"', "1e999"), "= inf"),
        ]:
            self.assertFault(fault, self.json, text)

    def test_toml_that_python_would_choke_on(self):
        for text, fault in [
            ("a = " + "[" * 100_000, "nested too deeply"),
            ("a" + ".a" * 400_000 + " = 1", "nested too deeply"),
            ("a = " + "9" * 5000, "thousands of digits"),
            (POOL + "tries = 0x" + "f" * 5000, "a huge number"),
            ("".join(f"[supervisors.p{n}]\n" for n in range(257)), "keep at most 256"),
            ("#" * (1 << 20) + "\n", "larger than 1,048,576 bytes"),
        ]:
            self.assertFault(fault, self.toml, text)

    def test_the_list_of_faults_has_an_end(self):
        error = self.refusal(self.toml, "".join(f"k{n} = 1\n" for n in range(5000)))
        self.assertEqual(error.faults[1000:], ("there is more; mend these first",))
