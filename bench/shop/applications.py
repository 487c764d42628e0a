"""The shop's code in each framework: how a release is built, and the commands that run it."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.laravel import LaravelApp
from tests.support.postgres import USER
from tests.support.programs import BIN, environment

HERE = Path(__file__).parent
# The default `max_processes`, which the peers are given too.
WORKERS = 10
# Each pool's queue. Only one day has the second.
POOLS = {"jobs": "default", "spare": "paused"}


class Product:
    """An installation of the supervisor, by its directory of commands."""

    def __init__(self, commands):
        self.commands = commands
        self.variables = {"PATH": f"{commands}:{environment()['PATH']}", "PYTHONPATH": ""}
        self.provider = self.run("queen-ctl", "laravel-provider").stdout
        self.has_backend = not self.run(
            "python", "-c", "import django.tasks, queen.supervisor.django"
        ).returncode

    def run(self, program, *words, **options):
        command, variables = [self.commands / program, *map(str, words)], environment(**self.variables)
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300, **options)


class Application:
    def __init__(self, folder, product, broker_url, database, pools):
        self.folder, self.product, self.pools = folder, product, pools
        self.broker_url, self.database = broker_url, database
        self.variables = product.variables

    def build(self, home, release):
        """`release` is what its jobs are told: the kinds that it knows and breaks, and where things are."""
        (home / "release.json").write_text(json.dumps(release))


class Laravel(Application):
    web = ("php", "artisan", "shop:web")
    # With the flags that the master would give it.
    worker = ("php", "artisan", "queue:work", "queen", "--tries=3", "--sleep=1", "--timeout=60", "--quiet")

    def build(self, home, release):
        app = LaravelApp(
            home,
            self.broker_url,
            listener=True,
            providers=[r"App\Shop\ShopProvider"],
            postgres=self.database,
            journal=self.folder / "laravel",
            pools={pool: {"queues": [POOLS[pool]]} for pool in self.pools},
            settings={"state_directory": self.folder / "state"},
        )
        app.provider.write_text(self.product.provider)
        unknown = shutil.ignore_patterns(*[] if "voucher" in release["kinds"] else ["IssueVoucher.php"])
        shutil.copytree(HERE / "laravel_jobs", home / "app" / "Shop", ignore=unknown)
        super().build(home, release)

    def configuration(self):
        return {"laravel": {"artisan": "current/artisan"}}


class Django(Application):
    """On the `django.tasks` backend where the installation has it, and otherwise on a plain handler."""

    def __init__(self, *parts):
        super().__init__(*parts)
        product = self.product
        self.own_variables = {"DJANGO_SETTINGS_MODULE": "shop.settings"}
        self.variables = product.variables | self.own_variables | {"QUEEN_URL": self.broker_url}
        self.web = (product.commands / "python", "-m", "shop.web")
        self.release = {"front": "tasks" if product.has_backend else "handler"}
        function = "queen.supervisor.django.worker:run" if product.has_backend else "shop.handler:handle"
        self.command = [str(product.commands / "queen-worker"), function]
        self.worker = (*self.command, "--queue=default", "--group=shop")

    def build(self, home, release):
        shutil.copytree(HERE / "django_app", home)
        database = {"HOST": self.database.folder, "USER": USER, "NAME": "postgres"}
        super().build(home, release | self.release | {"database": database})

    def configuration(self):
        keys = {"command": self.command, "consumer_group": "shop", "env": self.own_variables}
        pools = {pool: keys | {"queues": [POOLS[pool]]} for pool in self.pools}
        return {"state_directory": "state", "cwd": "current", "supervisors": pools}


class Celery(Django):
    retries = False

    def __init__(self, *parts):
        super().__init__(*parts)
        self.release = {"front": "celery_app", "broker": self.broker_url, "retries": self.retries}
        self.web = (BIN / "python", "-m", "shop.web")
        self.worker = (str(BIN / "celery"), "--app=shop.celery_app", "worker", f"--concurrency={WORKERS}")


class RetryingCelery(Celery):
    retries = True
