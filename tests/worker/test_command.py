import contextlib
import io
import sys
from pathlib import Path

import httptools
import msgspec

from queen.supervisor.worker import settings
from queen.supervisor.worker.log import Fatal
from queen.supervisor.worker.running.application import load_function
from tests.support.case import Case
from tests.support.programs import ROOT
from tests.worker.case import WorkerCase

REQUIRED = {"QUEEN_QUEUE": "high, low", "QUEEN_CONSUMER_GROUP": "shop"}


class SettingsTests(Case):
    def usage_error(self, arguments, variables):
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            ending = self.assertRaises(SystemExit, settings.parse, arguments, variables)
        self.assertEqual(ending.code, 2)
        return errors.getvalue()

    def test_flags_win_over_variables_and_variables_over_defaults(self):
        variables = {**REQUIRED, "QUEEN_WORKER_TRIES": "5", "QUEEN_WORKER_TIMEOUT": "30.0"}
        chosen = settings.parse(["a.b:c", "--tries=0"], variables)
        self.assertEqual((chosen.tries, chosen.timeout, chosen.retry_after, chosen.memory), (0, 30, 90, 0))
        self.assertEqual((chosen.queues, chosen.urls), (("high", "low"), ("http://localhost:6632",)))

    def test_a_token_flag_wins_over_an_inherited_file(self):
        chosen = settings.parse(
            ["a:b", "--bearer-token=secret"], {**REQUIRED, "QUEEN_BEARER_TOKEN_FILE": "f"}
        )
        self.assertEqual((chosen.bearer_token, chosen.bearer_token_file), ("secret", None))
        self.assertNotIn("secret", repr(chosen))

    def test_a_zero_turns_the_growing_backoff_off_unless_it_is_a_masters_default(self):
        for flags, variables, delays in [
            ([], {"QUEEN_WORKER_BACKOFF": "0", "QUEEN_SUPERVISOR_MASTER_FILE": "master"}, None),
            ([], {"QUEEN_WORKER_BACKOFF": "0"}, (0,)),
            ([], {"QUEEN_WORKER_BACKOFF": "7"}, (7,)),
            ([], {"QUEEN_WORKER_BACKOFF": "0", "QUEEN_WORKER_BACKOFFS": "0"}, (0,)),
            ([], {"QUEEN_WORKER_BACKOFF": "1", "QUEEN_WORKER_BACKOFFS": "0.5,60"}, (0.5, 60)),
            (["--backoff=0"], {}, (0,)),
        ]:
            self.assertEqual(settings.parse(["a:b", *flags], {**REQUIRED, **variables}).backoff, delays)

    def test_what_is_missing_is_named(self):
        self.assertIn("--queue is required, unless QUEEN_QUEUE", self.usage_error(["a:b"], {}))
        self.assertIn("--consumer-group is required", self.usage_error(["a:b", "--queue=q"], {}))
        for target in ("jobs", "jobs:", ":handle", "shop/jobs.py:handle", ".jobs:handle", "a:b:c"):
            self.assertIn("like shop.jobs:handle", self.usage_error([target], REQUIRED))

    def test_a_bad_value_is_named_and_not_repeated(self):
        for name, value in [
            ("QUEEN_URLS", "ftp://me:secret@host"),
            ("QUEEN_URLS", "http://me:secret"),
            ("QUEEN_HEADERS", '{"X-Key": "secret\\n"}'),
            ("QUEEN_HEADERS", '["secret"]'),
            ("QUEEN_BEARER_TOKEN", "secret\nsecret"),
            ("QUEEN_QUEUE", ","),
            ("QUEEN_WORKER_TIMEOUT", "nan"),
            ("QUEEN_WORKER_TRIES", "-1"),
            ("QUEEN_WORKER_BACKOFFS", "1,,2"),
            ("QUEEN_WORKER_CONCURRENCY", "0"),
            ("QUEEN_WORKER_RETRY_AFTER", "0"),
        ]:
            message = self.usage_error(["a:b"], {**REQUIRED, name: value})
            self.assertIn(f"{name} must be", message)
            self.assertNotIn("secret", message)


class LoadingTests(Case):
    def setUp(self):
        folder = self.folder()
        (folder / "mistaken.py").write_text("def bare(): pass\ndef lazy(job): yield\nnumber = 1\n")
        self.patch(sys, "path", [str(folder), *sys.path])
        self.addCleanup(sys.modules.pop, "mistaken", None)

    def test_what_cannot_run_a_job_is_refused(self):
        for target, words in [
            ("absent.jobs:handle", "no such module"),
            ("mistaken:handle", "has no handle"),
            ("mistaken:bare", "one argument"),
            ("mistaken:number", "one argument"),
            ("mistaken:lazy", "generator"),
        ]:
            self.assertIn(words, str(self.assertRaises(Fatal, load_function, target)))


class CommandTests(WorkerCase):
    def test_a_failed_import_shows_the_applications_traceback(self):
        (self.home / "broken.py").write_text("import an_absent_dependency\n")
        self.assert_exits(self.start(target="broken:handle"), 1)
        self.assertIn('broken.py", line 1', self.read("log"))
        self.assertIn("an_absent_dependency", self.read("log"))
        self.assertEqual(
            self.outcomes()["fatal"],
            "cannot import broken: ModuleNotFoundError: No module named 'an_absent_dependency'",
        )

    def test_a_failed_start_is_reported_in_one_line_without_secrets(self):
        target = self.application("""
            from queen.supervisor.worker import on_start

            @on_start
            def connect():
                raise OSError("no answer from\\n redis://:hunter2@cache")
        """)
        self.assert_exits(self.start(target=target), 1)
        self.assertEqual(
            self.outcomes()["fatal"],
            "an on_start hook failed: OSError: no answer from redis://:[redacted]@cache",
        )

    def test_only_the_parsers_are_needed_and_their_absence_names_the_extra(self):
        self.push("one")
        # With -S no installed package is visible.
        command = [sys.executable, "-S", "-m", "queen.supervisor.worker"]
        variables = {**self.variables(), "PYTHONPATH": str(ROOT / "src")}
        self.assert_exits(self.spawn([*command, "--help"], variables), 0)
        self.assertIn("--max-jobs", self.read("log"))
        self.assert_exits(self.spawn([*command, "builtins:print"], variables), 1)
        self.assertIn("queen-supervisor[worker]", self.read("log"))
        for package in (httptools, msgspec):
            (self.home / package.__name__).symlink_to(Path(package.__file__).parent)
        self.assert_exits(self.spawn([*command, "builtins:print", "--max-jobs=1"], variables), 0)
        self.assertIn("{'name': 'one'}", self.read("log"))
