"""Django, and the manual's recipe for SQLAlchemy, on a real PostgreSQL."""

from tests.support.postgres import Postgres
from tests.worker.case import require_packages
from tests.worker.test_prefork import ForkServerCase

JOBS = 150
SETTINGS = """
INSTALLED_APPS = ["store"]
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "HOST": {host!r}, "USER": "shop", "NAME": "postgres",
    "CONN_MAX_AGE": None,
}}}}
"""
MODELS = """
from django.db import models

class Reserved(models.Model):
    class Meta:
        db_table = "reserved"
"""
STORE_JOBS = """
from store.models import Reserved

Reserved.objects.count()

def reserve(order):
    Reserved.objects.get_or_create(id=order["id"])

async def reserve_async(order):
    await Reserved.objects.aget_or_create(id=order["id"])
"""


class DatabaseTests(ForkServerCase):
    def setUp(self):
        super().setUp()
        require_packages("django", "sqlalchemy", "psycopg")
        self.postgres = Postgres(self)
        self.postgres.query("CREATE TABLE reserved (id integer PRIMARY KEY)")
        (self.home / "settings.py").write_text(SETTINGS.format(host=self.postgres.folder))
        (self.home / "store").mkdir()
        for name, source in [("__init__", ""), ("models", MODELS), ("jobs", STORE_JOBS)]:
            (self.home / "store" / f"{name}.py").write_text(source)
        self.copy_from_manual("stock.py")
        self.django = {"DJANGO_SETTINGS_MODULE": "settings"}

    def reserved(self):
        return int(self.postgres.query("SELECT count(*) FROM reserved"))

    def assert_survives_restarts(self, target, *flags, **variables):
        self.broker.push(self.queue, [{"id": number} for number in range(JOBS)], partitions=8)
        (self.home / "pace").write_text("0.2 5 0\n")
        flags = "--backoff=0.3", "--tries=60", *flags
        self.start(*flags, target=target, QUEEN_SUPERVISOR_PACE_FILE="pace", **variables)
        self.wait(lambda: self.outcomes().get("succeeded"), "the first job")
        self.postgres.stop()
        self.wait(lambda: self.outcomes().get("failed"), "a failure")
        self.postgres.start()
        (self.home / "pace").write_text("0 5 0\n")
        self.wait(lambda: self.outcomes().get("succeeded") == JOBS, "the backlog")
        self.assertEqual(self.reserved(), JOBS)
        # A connection that died between jobs costs no try.
        failed = self.wait(self.outcomes, "the report")["failed"]
        self.postgres.stop()
        self.postgres.start()
        self.broker.push(self.queue, [{"id": JOBS}])
        self.wait(lambda: self.outcomes().get("succeeded") == JOBS + 1, "one more job")
        self.assertEqual(self.wait(self.outcomes, "the report")["failed"], failed)

    def test_django_on_the_main_thread(self):
        self.assert_survives_restarts("store.jobs:reserve", **self.django)

    def test_django_on_threads(self):
        self.assert_survives_restarts("store.jobs:reserve", "--concurrency=4", **self.django)

    def test_django_in_async_jobs(self):
        self.assert_survives_restarts("store.jobs:reserve_async", "--concurrency=4", **self.django)
        self.wait_for_no_connection()

    def wait_for_no_connection(self):
        others = "SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL AND pid <> pg_backend_pid()"
        self.wait(lambda: self.postgres.query(others) == "0", "no connection to be left")

    def test_sqlalchemy(self):
        self.assert_survives_restarts("stock:reserve", "--concurrency=4", DATABASE_URL=self.postgres.url)

    def test_forked_workers_do_not_share_the_connections_of_the_import(self):
        self.target = self.application("""
            import stock, store.jobs
            from django.db import connection

            def backends():
                with stock.Session() as session, connection.cursor() as cursor:
                    ask = "SELECT pg_backend_pid()"
                    return [session.scalar(stock.text(ask)), cursor.execute(ask).fetchone()[0]]

            def plain(job):
                note("backends", pids=backends())

            plain(None)
        """)
        self.boot(DATABASE_URL=self.postgres.url, **self.django)
        for number in (1, 2):
            self.push("one")
            pid = self.fork(number)
            self.assertEqual(self.answer(), {"exited": pid, "status": 0})
        self.assertEqual(len({pid for event in self.events("backends") for pid in event["pids"]}), 6)
