"""`${NAME}` and `~` in a TOML file."""

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from queen.supervisor.config.document import to_document
from queen.supervisor.config.locate import find_state_directory, overlaid_export
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.config.variables import expand
from tests.config.case import LARAVEL_POOL, POOL, SECRET, ConfigCase, example


class Expansion(ConfigCase):
    def test_the_forms(self):
        for written, expected in [
            ("x${A}y${A}", "xaya"),
            ("${EMPTY}", ""),
            ("${A:-d} ${EMPTY:-d} ${UNSET:-http://d:1} ${UNSET:-}", "a d http://d:1 "),
            ("$${A} $$ 5$", "${A} $$ 5$"),
            ("${NESTED}", "${A}"),
        ]:
            config = self.toml(f"{POOL}env.V = '{written}'", A="a", EMPTY="", NESTED="${A}")
            self.assertEqual(config.pools["jobs"].env, {"V": expected})

    @seed(1)
    @settings(database=None, deadline=None)
    @given(st.text("${}A:-", max_size=12))
    def test_doubling_the_dollar_keeps_any_text_as_it_is(self, text):
        self.assertEqual(expand(text.replace("${", "$${"), {"A": "a"}), text)

    def test_doubling_the_dollar_works_in_a_command_s_arguments_too(self):
        config = self.toml(f"{LARAVEL_POOL}command = ['work', '-c', 'w $${{A}} ${{A}} $$']", A="a")
        self.assertEqual(config.pools["jobs"].command[2], "w ${A} ${A} $$")

    def test_any_key_can_come_from_a_variable(self):
        keys = "max_processes = '${N:-4}'\nqueues = '${Q}'\ngraceful = '${G}'\nbackoff = ['${N:-4}']\n"
        config = self.toml(f"{POOL}{keys}[queen]\nurls = ['http://${{H}}:1']", Q="a,b", G="true", H="h")
        self.assertFields(config.pools["jobs"], max_processes=4, queues=("a", "b"), graceful=True, backoff=4)
        self.assertEqual(config.connections["queen"].urls, ("http://h:1",))

    def test_an_unset_or_malformed_one_is_refused(self):
        self.assertFault(["env.A", "DB_PASSWORD is not set", "$${"], self.pool, "env.A = '${DB_PASSWORD}'")
        self.assertFault(['timeout = "${T:-}"', "it is empty"], self.pool, "timeout = '${T:-}'")
        for text in "${", "${}", "${A-b}", "${A:?no}", "${1}", "${A:-${B}}":
            self.assertFault("begins neither", self.pool, f"env.A = '{SECRET}{text}'")

    def test_json_and_what_a_variable_stands_in_for_are_not_expanded(self):
        self.assertEqual(
            self.json(example("minimal", {"queues": ["${A}"]})).pools["default"].queues, ("${A}",)
        )
        self.assertEqual(self.toml(POOL, QUEEN_BEARER_TOKEN="${A}").connections["queen"].bearer_token, "${A}")

    def test_expanded_secrets_stay_hidden(self):
        text = (
            f"{POOL}env.DSN = 'password=${{S}};'\n[queen]\nbearer_token = 't${{S}}'\nheaders.X = 'h${{S}}'\n"
        )
        config = self.toml(text + "[notify]\nurl = 'https://hooks.test/${S}'", S=SECRET)
        self.assertEqual(config.connections["queen"].bearer_token, f"t{SECRET}")
        self.assertNotIn(SECRET, f"{to_document(config, redact=True)} {config!r}")
        self.assertEqual(without_secrets(f"bad password '{SECRET}'", config), "bad password '[redacted]'")

    def test_a_refusal_does_not_show_what_a_variable_holds(self):
        for keys in "timeout = '${S}'", "[queen]\nurls = ['${S}']":
            self.assertFault("${S}", self.toml, POOL + keys, S=SECRET)

    def test_the_state_directory_and_the_export_are_found_through_variables(self):
        text = "state_directory = '${RUN}/$${q}'\n" + POOL
        self.assertEqual(self.toml(text, RUN="/run").state_directory, "/run/${q}")
        self.assertEqual(find_state_directory(self.toml_source(text), {"RUN": "/run"}), "/run/${q}")
        self.assertIn("RUN is not set", str(self.refusal(find_state_directory, self.toml_source(text), {})))
        export = overlaid_export(
            {"laravel": {"artisan": "${APP}/artisan"}}, self.toml_source(""), {"APP": "/a"}
        )
        self.assertEqual(export.path, "/a/artisan")
        self.assertFault("APP is not set", self.toml, "[laravel]\nartisan = '${APP}/artisan'")


class OtherSpellings(ConfigCase):
    def test_they_keep_their_meaning_and_are_pointed_out(self):
        for written, advice in [
            ("/opt/tools:$PATH", "write ${PATH}"),
            ("$DB_PASSWORD", "write ${NAME}"),
            ("%(ENV_DB)s", "write ${DB}"),
            ("w%(process_num)02d", "has no meaning here"),
            ("$(cat token)", "no shell"),
            ("/lib:~/lib", "write ${HOME}"),
        ]:
            config, (warning,) = self.loaded(f"{POOL}env.A = '{written}'")
            self.assertEqual(config.pools["jobs"].env, {"A": written})
            self.assertIn(advice, warning)

    def test_a_refusal_points_them_out_too(self):
        self.assertFault("write ${N}", self.pool, "max_processes = '%(ENV_N)s'")
        self.assertFault("write ${URL}", self.toml, POOL + "[queen]\nurl = '$URL'", URL="http://a")

    def test_passwords_and_log_formats_are_not_taken_for_them(self):
        for written in "$2y$10$ABCdef", "pa$$word", "%(message)s", "a~/b":
            self.assertEqual(self.loaded(f"{POOL}env.A = '{written}'").warnings, ())

    def test_arguments_are_left_alone_and_pointed_out_unless_they_are_a_script(self):
        for arguments, warnings in [
            (["-c", "exec w ${A} $B ~/c"], 0),
            (["--key=${A}"], 1),
            (["$KEY"], 1),
            (["--file=~/c"], 1),
            (["-c", "%(ENV_A)s"], 1),
        ]:
            loaded = self.loaded(f"{LARAVEL_POOL}command = {['work', *arguments]}", A="a")
            self.assertEqual(loaded.config.pools["jobs"].command, ("work", *arguments))
            self.assertEqual(len(loaded.warnings), warnings, arguments)
