"""Running Laravel's export, and reporting one that failed."""

import json
import os
import signal

from queen.supervisor.config.export import EXPORT_BYTES, ExportResult, run_export
from queen.supervisor.config.load import export_command, load, resolve
from tests.config.case import SECRET, ConfigCase, example

DOCUMENT = json.dumps(example("minimal", queen={"url": "http://a", "bearer_token": SECRET}))


class Running(ConfigCase):
    def run_script(self, script, **keywords):
        return run_export(export_command(self.export_source(script), {"KEPT": "1"}), **keywords)

    def test_arguments_directory_and_environment(self):
        result = self.run_script("""
            import os, sys
            variables = os.environ["KEPT"], os.environ["QUEEN_SUPERVISOR_ENGINE_METADATA"]
            print(*sys.argv[1:], os.getcwd(), *variables)
            sys.exit(3)
        """)
        self.assertEqual(result, (3, f"queen:supervisor-config --for-engine {self.home} 1 1\n".encode()))

    def test_a_toml_file_that_the_flags_pass_over_is_pointed_out(self):
        source = self.export_source(f"print({DOCUMENT!r})")
        self.assertEqual(load(source, {}).warnings, ())
        self.write("queen.toml", "[laravel]")
        [warning] = load(source, {}).warnings
        self.assertIn(f"{self.home}/queen.toml is not being read", warning)

    def test_a_pruned_directory_gives_way_to_artisans(self):
        source = self.export_source()._replace(directory=f"{self.home}/gone")
        self.assertEqual(export_command(source, {}).cwd, str(self.home))

    def test_the_deadline_covers_output_and_exit(self):
        for first in ("", "os.close(1)"):
            result = self.run_script(f"import os, signal\n{first}\nsignal.pause()", seconds=0.3)
            self.assertIsNone(result.returncode)

    def test_endless_output_is_cut_off(self):
        result = self.run_script("while True: print('x' * 9999)")
        self.assertIsNone(result.returncode)
        self.assertGreater(len(result.stdout), EXPORT_BYTES)

    def test_a_signal_handlers_exit_leaves_no_exporter(self):
        def leave(*_):
            raise SystemExit

        self.addCleanup(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, leave))
        script = """
            import os, pathlib, signal
            pathlib.Path("pid").write_text(str(os.getpid()))
            # More than a pipe holds, so the parent is reading by the time it is signalled.
            print("x" * 500_000, flush=True)
            os.kill(os.getppid(), signal.SIGUSR1)
            signal.pause()
        """
        self.assertRaises(SystemExit, self.run_script, script)
        self.assertRaises(ProcessLookupError, os.kill, int((self.home / "pid").read_text()), 0)

    def test_a_missing_php(self):
        source = self.export_source()._replace(php=f"{self.home}/php")
        self.assertFault(["cannot be run", "--php"], load, source, {})


class Failures(ConfigCase):
    def assertSays(self, words, returncode, stdout, **environ):
        self.assertFault(
            words, resolve, self.export_source(), environ, ExportResult(returncode, stdout.encode())
        )

    def test_laravels_words_are_shown(self):
        self.assertSays(
            ["status 1", "Bad driver\n  in queue.php"], 1, "\n\x1b[31mBad driver\x1b[0m\r\n  in queue.php"
        )

    def test_each_way_to_fail(self):
        self.assertSays("within 60 s", None, "")
        self.assertSays("signal 9", -9, "")
        self.assertSays("more than 1,048,576 bytes", None, DOCUMENT.ljust(EXPORT_BYTES + 1))
        self.assertSays("to see why, run: ", 0, "")

    def test_output_of_exactly_the_limit_passes(self):
        result = ExportResult(0, DOCUMENT.ljust(EXPORT_BYTES).encode())
        self.assertEqual(list(resolve(self.export_source(), {}, result).config.pools), ["default"])

    def test_the_document_is_never_shown(self):
        self.assertSays("Deprecated: old()", 0, "Deprecated: old()\n" + DOCUMENT)
        self.assertSays("status 255", 255, DOCUMENT)
        self.assertSays("not valid JSON", 0, DOCUMENT[:-5])

    def test_credentials_in_laravels_words_are_hidden(self):
        self.assertSays("Bad URL", 1, f"Bad URL [http://me:{SECRET}@a]")
        self.assertSays("Bad header", 1, f"Bad header: Bearer {SECRET}")
        self.assertSays("Bad token", 1, f"Bad token {SECRET}", QUEEN_BEARER_TOKEN=SECRET)
