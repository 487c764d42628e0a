"""The real bundle, installed and run."""

import contextlib
import http.client
import json
import os
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from twisted.trial.unittest import SkipTest

from queen.supervisor.cli.arguments import COMMANDS
from queen.supervisor.laravel import provider_source
from queen.supervisor.web.page import Page
from tests.release.bare_root import BareRoot
from tests.release.bundle import ARCHIVE, DIST, FILES, NAME, why_unusable
from tests.release.case import InstallerCase, run
from tests.release.https import HttpsServer
from tests.support.laravel import LaravelApp
from tests.support.master import MasterCase, fixed, is_alive, pool
from tests.support.programs import ROOT, require

PACKAGE = ROOT / "src" / "queen" / "supervisor"
PLAIN = {"PATH": "/usr/bin:/bin"}
# The bundler changes the first two, and the others would mislead an ordinary Python.
CROWDED = {**PLAIN, "LD_LIBRARY_PATH": "/opt/mine", "VIRTUAL_ENV": "/opt/venv"}
CROWDED |= {"PYTHONHOME": "/opt/python", "PYTHONPATH": "/opt/modules", "LANG": "C"}


def with_only(variables, *command):
    """The command, with no other variable but the mark by which Master finds its processes."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["/bin/sh", "-c", 'exec env -i TEST_MARK="$TEST_MARK" "$@"', "sh", *settings, *command]


class BundleCase(InstallerCase, MasterCase):
    def setUp(self):
        if reason := why_unusable():
            raise SkipTest(reason)
        super().setUp()
        self.ctl = self.path / "bin" / "queen-ctl"

    def install_bundle(self):
        self.assertSucceeds(self.installer("--path", self.path, *FILES))
        return (self.path / "bin").resolve().parent

    def launch_bundle(self, *arguments, variables=PLAIN, **options):
        return self.launch(*arguments, program=with_only(variables, self.launcher), **options).until_started()

    def assertSucceeds(self, result):
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def assertStops(self, master):
        master.signal(signal.SIGTERM)
        self.assertEqual(master.exit_status(), 0)


class Contents(BundleCase):
    def test_the_checksums_cover_the_archive_and_the_manifest(self):
        checked = run(require("sha256sum", "install coreutils"), "-c", "SHA256SUMS", cwd=DIST, env=PLAIN)
        self.assertEqual(self.assertSucceeds(checked), f"{ARCHIVE.name}: OK\nmanifest.json: OK\n")

    def test_it_holds_every_module_and_data_file_but_no_sdk_or_certificates(self):
        bundle = self.install_bundle() / "libexec"
        files = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.is_file()]
        files = [
            path
            for path in files
            if path.parts[0] not in ("worker", "dev", "django") and path.suffix != ".pyc"
        ]
        modules = [".".join(path.with_suffix("").parts) for path in files if path.suffix == ".py"]
        names = [f"queen.supervisor.{module}".removesuffix(".__init__") for module in modules]
        for command in ("queen-supervisor", "queen-ctl"):
            # An executable's table of modules is not compressed.
            content = (bundle / command).read_bytes()
            self.assertEqual([name for name in names if name.encode() not in content], [])
        for path in (path for path in files if path.suffix != ".py"):
            bundled = bundle / "_internal" / "queen" / "supervisor" / path
            self.assertEqual(bundled.read_bytes(), (PACKAGE / path).read_bytes(), path)
        self.assertEqual([*bundle.rglob("*.pem"), *bundle.glob("licenses/queen?mq")], [])
        self.assertIn("Permission is", (bundle / "licenses" / "Twisted" / "LICENSE").read_text())

    def test_every_subcommand_gets_as_far_as_looking_for_its_configuration(self):
        self.install_bundle()
        needed = {
            "scale": ["jobs", "--reset"],
            "simulate": ["--trace", "trace.csv"],
            "retry": ["jobs", "--all"],
        }
        for name in COMMANDS.keys() - {"laravel-provider"}:
            result = run(
                self.ctl, name, *needed.get(name, []), "--config", "no.toml", cwd=self.here, env=PLAIN
            )
            self.assertEqual(result.returncode, 1, result.stderr)
            self.assertRegex(result.stderr, r"\Aqueen-ctl: .*no\.toml")

    def test_it_prints_the_provider_and_keeps_a_history(self):
        self.install_bundle()
        self.assertEqual(self.assertSucceeds(run(self.ctl, "laravel-provider", env=PLAIN)), provider_source())
        self.configure({"jobs": fixed()})
        master = self.launch_bundle()
        master.until_running(1)
        master.signal(signal.SIGTERM)
        master.exit_status()
        found = json.loads(self.assertSucceeds(run(self.ctl, "history", "--json", cwd=self.here, env=PLAIN)))
        self.assertEqual([event["code"] for event in found["events"]], ["started", "terminate"])


class Environment(BundleCase):
    def setUp(self):
        super().setUp()
        self.install_bundle()

    def assertInherited(self, environment, variables):
        """Apart from what a shell, the master or the fixture sets on purpose."""
        deliberate = ("PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING", "TEST_MARK")
        inherited = {name: value for name, value in environment.items() if name not in deliberate}
        self.assertEqual({n: v for n, v in inherited.items() if not n.startswith("QUEEN_")}, variables)

    def assertHoldsNothingOfTheBundle(self, pid):
        """No library, and no descriptor, which would keep an old version from being pruned."""
        if sys.platform == "linux":
            held = [os.path.realpath(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
            self.assertNotIn(str(self.path), " ".join(held) + Path(f"/proc/{pid}/maps").read_text())

    def recorded(self, path):
        return dict(line.split("=", 1) for line in path.read_text().splitlines())

    def test_a_worker_gets_the_callers(self):
        record = self.here / "record"
        self.configure({"jobs": fixed(["/bin/sh", "-c", "env >draft; mv draft record; exec sleep 3600"])})
        for variables in (PLAIN, CROWDED):
            master = self.launch_bundle(variables=variables)
            master.until(record.exists, "the worker's record")
            self.assertInherited(self.recorded(record), variables)
            self.assertHoldsNothingOfTheBundle(*master.until_running(1))
            self.assertStops(master)
            record.unlink()

    def test_sighup_is_ignored_by_the_launcher_alone(self):
        self.configure({"jobs": fixed()})
        master = self.launch_bundle()
        (worker,) = master.until_running(1)
        master.signal(signal.SIGHUP)
        master.until_logged("reloaded")
        os.kill(worker, signal.SIGHUP)
        master.until(lambda: not is_alive(worker), "SIGHUP to end the worker")

    def test_the_export_gets_the_callers(self):
        artisan, record = self.here / "artisan", self.here / "record"
        artisan.write_text(f"env >{record}; exit 1")
        for variables in (PLAIN, CROWDED):
            for command in ([self.launcher], [self.ctl, "config"]):
                run(*command, "--php", "/bin/sh", "--artisan", artisan, env=variables)
                self.assertInherited(self.recorded(record), variables)
                record.unlink()

    def test_the_fork_server_and_its_workers_get_the_callers_and_the_watchdog_only_a_path(self):
        app = LaravelApp(self.here / "app", self.broker.url, settings={"prefork": True})
        jobs = app.push("default", 1)
        master = self.launch_bundle(folder=app.folder, variables=CROWDED)
        master.until(lambda: [job.id for job in app.finished()] == jobs, "the job to finish")

        children = psutil.Process(master.pid).children()
        (server,) = (
            child for child in children if "QUEEN_FORK_SERVER" in child.environ() and child.children()
        )
        (watchdog,) = (child for child in children if "queen-watchdog" in child.cmdline())
        worker = psutil.Process(app.finished()[0].pid)
        self.assertEqual(worker.parent(), server)
        for process in (server, worker):
            self.assertInherited(process.environ(), CROWDED)
        own = {"SCRIPT", "known", "grace", f"kind_{server.pid}"}
        self.assertEqual(watchdog.environ().keys() - own, {"PATH"})
        self.assertNotIn(str(self.path), watchdog.environ()["PATH"])
        for process in (server, worker, watchdog):
            self.assertHoldsNothingOfTheBundle(process.pid)


class Http(BundleCase):
    def get(self, url, path):
        """With the token from the fragment of `url`."""
        parts = urlsplit(url)
        headers = {"Authorization": f"Bearer {parts.fragment.removeprefix('token=')}"}
        with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            body = response.read().decode()
        self.assertEqual(response.status, 200, body)
        return body

    def test_it_serves_probes_metrics_and_the_dashboard(self):
        self.install_bundle()
        self.configure({"jobs": fixed()})
        master = self.launch_bundle("--http", "127.0.0.1:0")
        master.until_running(1)
        url = self.assertSucceeds(run(self.ctl, "dashboard", cwd=self.here, env=PLAIN)).strip()
        self.get(url, "/livez")
        self.assertEqual(json.loads(self.get(url, "/api/status"))["pid"], master.pid)
        self.assertIn('="jobs"', self.get(url, "/metrics"))
        self.assertEqual(self.get(url, "/"), Page().signed_in.body.decode())


class Upgrade(BundleCase):
    def test_a_running_master_outlives_upgrades_and_is_pruned_only_afterwards(self):
        running = self.install_bundle()
        self.configure({"jobs": fixed(stable_after=1)})
        master = self.launch_bundle()
        workers = master.until_running(1)
        self.install("second")
        self.install("third")
        self.assertEqual((self.launched(), master.pids(), is_alive(*workers)), ("third", workers, True))

        # Its own launcher finds every file of it intact.
        self.assertSucceeds(run(running / "bin" / "queen-supervisor", "--version"))
        self.assertSucceeds(run(running / "bin" / "queen-ctl", "restart", cwd=self.here, env=PLAIN))
        master.until_running(1, but=workers)
        self.assertStops(master)
        self.install("fourth")
        self.assertFalse(running.exists())


class WithoutPython(BundleCase):
    def setUp(self):
        super().setUp()
        self.root = BareRoot(self)
        self.root.share(self.here, self.path.parent, DIST)
        self.assertSucceeds(run("tar", "-xzf", ARCHIVE, cwd=self.here))
        self.first_installer = [self.here / NAME / "queen-install", "--path", self.path]

    def inside(self, *command):
        return run(*self.root.command(*command), env=PLAIN)

    def launch_inside(self, *arguments, **options):
        program = with_only(PLAIN, *self.root.command(self.launcher))
        return self.launch(*arguments, program=program, **options).until_started()

    def test_it_installs_itself_and_supervises_laravel(self):
        app = LaravelApp(self.here / "app", self.broker.url)
        extensions = Path(run(app.php, "-r", "echo ini_get('extension_dir');").stdout)
        self.root.add_programs(app.php, *map(str, extensions.glob("*.so")))
        self.root.share("/etc/php", "/usr/share/php", "/usr/share/zoneinfo")
        self.assertEqual(list(self.root.path.rglob("*python*")), [])

        self.assertSucceeds(self.inside(*self.first_installer, *FILES))
        jobs = app.push("default", 5)
        source = ["--php", "php", "--artisan", app.artisan]
        master = self.launch_inside(*source, state=app.state_directory)
        master.until(lambda: {job.id for job in app.finished()} == set(jobs), "the jobs to finish")

        status = self.inside(self.ctl, "status", "--json", "--check-liveness", *source)
        self.assertEqual(json.loads(self.assertSucceeds(status))["pid"], master.pid)
        self.assertTrue(os.path.samefile(f"/proc/{master.pid}/root", self.root.path))
        self.assertStops(master)

        # This root has no openssl, so here it is sha256sum that notices.
        changed = self.ctl.resolve()
        changed.write_bytes(changed.read_bytes() + b"\0")
        self.assertFailed(self.inside(self.launcher, *source), f"{changed} does not match")

    def test_installer_and_master_trust_the_hosts_store_and_no_other(self):
        trusted, stranger = (HttpsServer(self, DIST, broker=self.broker.url) for _ in range(2))
        # Fedora's place for it, which an OpenSSL built on Debian does not know.
        self.root.add_file(trusted.ca_file, "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")
        download = [*self.first_installer, "--base-url"]
        self.assertFailed(self.inside(*download, stranger.url), "certificate is not trusted")
        self.assertSucceeds(self.inside(*download, trusted.url))

        self.broker.push("jobs", range(3))
        config = self.configure({"jobs": pool(queues=["jobs"])}, [stranger.url, trusted.url])
        master = self.launch_inside("--config", config)
        master.until(lambda: master.lane()["depth"] == 3, "the depth to be read over HTTPS")
        self.assertEqual(stranger.requests, [])
