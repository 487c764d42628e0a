"""What the worker does for any Django application, with or without django.tasks."""

import textwrap

from tests.support.postgres import Postgres
from tests.worker.case import WorkerCase, require_packages

DATABASE = """
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "HOST": {host!r}, "USER": "shop", "NAME": "postgres", **{more}
}}}}
"""
# Each reaches the database from another kind of thread.
QUERIES = """
from concurrent.futures import ThreadPoolExecutor
from asgiref.sync import sync_to_async
from django.db import connection, transaction
from queen.supervisor.worker import on_failure

def query(job):
    with transaction.atomic(), connection.cursor() as cursor:
        note("query", name=job["name"], backend=cursor.execute("SELECT pg_backend_pid()").fetchone()[0])

async def to_thread(job):
    await asyncio.to_thread(query, job)

async def orm_thread(job):
    await sync_to_async(query)(job)

def under_run(job):
    asyncio.run(orm_thread(job))

def to_thread_under_run(job):
    asyncio.run(to_thread(job))

async def failing(job):
    raise ValueError("on purpose")

on_failure(lambda job, error: str(error) == "on purpose" and query(job.payload))

own_threads = ThreadPoolExecutor(1)

def own_thread(job):
    own_threads.submit(query, job).result()
"""
KEPT = {"CONN_MAX_AGE": None}
POOLED = {"OPTIONS": {"pool": {"min_size": 4, "timeout": 5}}}
BATCH = 8


class DjangoCase(WorkerCase):
    def setUp(self):
        require_packages("django")
        super().setUp()
        self.configure("INSTALLED_APPS = ['django.contrib.contenttypes']\n")

    def variables(self):
        return {**super().variables(), "DJANGO_SETTINGS_MODULE": "settings"}

    def configure(self, source):
        with open(self.home / "settings.py", "a") as settings:
            settings.write(textwrap.dedent(source))


class RestartTests(DjangoCase):
    def setUp(self):
        super().setUp()
        require_packages("psycopg", "psycopg_pool")
        self.postgres = Postgres(self)
        self.application(QUERIES)

    def work_around_a_restart(self, function, database, *flags):
        """A batch before and one after, with one try for each job."""
        self.configure(DATABASE.format(host=self.postgres.folder, more=database))
        self.start("--tries=1", *flags, target=f"shop:{function}")
        for batch in ("before", "after"):
            self.broker.push(self.queue, [{"name": batch}] * BATCH)
            self.wait_until_done()
            self.postgres.stop()
            self.postgres.start()

    def assert_no_job_is_lost(self, function, database, *flags):
        self.work_around_a_restart(function, database, *flags)
        self.assertEqual(self.names("query"), ["before"] * BATCH + ["after"] * BATCH, self.read("log"))

    def test_a_kept_connection_is_kept(self):
        self.assert_no_job_is_lost("query", KEPT)
        self.assertEqual(len({event["backend"] for event in self.events("query")}), 2)

    def test_by_default_each_job_has_a_new_connection(self):
        self.assert_no_job_is_lost("to_thread", {})
        self.assertEqual(len({event["backend"] for event in self.events("query")}), 2 * BATCH)

    def test_through_to_thread(self):
        self.assert_no_job_is_lost("to_thread", KEPT, "--concurrency=3")

    def test_through_sync_to_async_under_asyncio_run(self):
        self.assert_no_job_is_lost("under_run", KEPT, "--concurrency=3")

    def test_in_a_failure_hook(self):
        self.assert_no_job_is_lost("failing", KEPT)

    def test_with_a_pool(self):
        self.assert_no_job_is_lost("query", POOLED)

    def test_a_pool_gets_its_connections_back_from_threads_that_have_ended(self):
        self.assert_no_job_is_lost("to_thread_under_run", POOLED)

    def test_and_from_more_threads_than_it_has_connections(self):
        self.assert_no_job_is_lost("to_thread", POOLED, f"--concurrency={BATCH}")

    def test_and_from_failure_hooks(self):
        self.assert_no_job_is_lost("failing", POOLED, f"--concurrency={BATCH}")

    def test_and_from_the_threads_of_async_jobs(self):
        self.assert_no_job_is_lost("orm_thread", POOLED, f"--concurrency={BATCH}")

    def test_a_thread_that_knows_nothing_of_jobs_recovers_after_one_failure(self):
        self.work_around_a_restart("own_thread", KEPT)
        self.assertEqual(self.names("query").count("after"), BATCH - 1)

    def test_a_job_keeps_its_session_while_others_begin_and_end(self):
        self.configure(DATABASE.format(host=self.postgres.folder, more={}))
        self.application(QUERIES + "def twice(job):\n    query(job), plain(job), query(job)\n")
        self.push("long", until="gate")
        self.start("--concurrency=2", target="shop:twice")
        self.wait_for("start", "long")
        self.push("short")
        self.wait(lambda: self.depth()["pending"] == 1, "the short job")
        self.release()
        self.wait_until_done()
        self.assertEqual(len({each["backend"] for each in self.events("query") if each["name"] == "long"}), 1)


class CleanStartTests(DjangoCase):
    def assert_locale_does_not_leak(self, function, *flags):
        self.application("""
            from django.utils import timezone, translation
            from queen.supervisor.worker import on_start

            on_start(lambda: (translation.activate("de"), timezone.activate("Europe/Berlin")))

            def plain(job):
                note("locale", name=[translation.get_language(), timezone.get_current_timezone_name()])
                translation.activate("ja"), timezone.activate("Asia/Tokyo")

            async def awaiting(job):
                plain(job)
        """)
        self.broker.push(self.queue, [{}] * 6)
        self.assert_exits(self.start("--max-jobs=6", *flags, target=f"shop:{function}"), 0)
        self.assertEqual(self.names("locale"), [["de", "Europe/Berlin"]] * 6)

    def test_each_job_has_the_language_and_time_zone_that_the_start_hooks_left(self):
        self.assert_locale_does_not_leak("plain")

    def test_so_it_has_on_threads(self):
        self.assert_locale_does_not_leak("plain", "--concurrency=2")

    def test_and_as_a_task(self):
        self.assert_locale_does_not_leak("awaiting", "--concurrency=2")

    def test_each_thread_has_one_client_of_a_cache_that_was_touched_at_import(self):
        target = self.application("""
            from django.core.cache import caches

            clients, together = [caches["default"]], threading.Barrier(3)

            def plain(job):
                together.wait()
                clients.append(caches["default"])
                note("client", name=[threading.get_ident(), id(clients[-1])])
        """)
        self.broker.push(self.queue, [{}] * 9)
        self.assert_exits(self.start("--max-jobs=9", "--concurrency=3", target=target), 0)
        pairs = set(map(tuple, self.names("client")))
        self.assertEqual((len(pairs), len({client for _, client in pairs})), (3, 3))

    def test_a_process_pool_can_use_models_however_its_processes_start(self):
        target = self.application("""
            from concurrent.futures import ProcessPoolExecutor
            from django.contrib.contenttypes.models import ContentType

            def table():
                return ContentType._meta.db_table

            def plain(job):
                with ProcessPoolExecutor(1, multiprocessing.get_context(job["name"])) as pool:
                    note("table", name=pool.submit(table).result())
        """)
        for method in (None, "forkserver", "spawn"):
            self.push(method, partition="only")
        self.assert_exits(self.start("--max-jobs=3", "--tries=1", target=target), 0)
        self.assertEqual(self.names("table"), ["django_content_type"] * 3, self.read("log"))
