"""Sentry and OpenTelemetry."""

import random
import signal

from tests.worker.case import WorkerCase, require_packages
from tests.worker.test_prefork import ForkServerCase

SENTRY = """
import sentry_sdk
from queen.supervisor.worker import job_name, on_start

class Journal(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            crumbs = [crumb["message"] for crumb in event["breadcrumbs"]["values"] if "own" in crumb]
            error = event.get("exception", {}).get("values", [{}])[-1].get("value")
            kept = {name: event.get(name) for name in ("user", "tags", "transaction", "contexts")}
            note("sentry", name=error, crumbs=crumbs, **kept)

@on_start
def start_sentry():
    sentry_sdk.init("http://key@127.0.0.1/1", transport=Journal, auto_enabling_integrations=False)
    sentry_sdk.set_tag("region", "eu")

job_name(lambda job: f"kind of {job['name']}")

def identify(job):
    if job.get("known"):
        sentry_sdk.set_user({"id": job["name"]})
    sentry_sdk.add_breadcrumb(message=job["name"], own=True)

def bill(job):
    identify(job)
    time.sleep(job.get("sleep", 0))
    raise ValueError(job["name"])

async def bill_async(job):
    identify(job)
    await asyncio.sleep(job.get("sleep", 0))
    raise ValueError(job["name"])

def bill_decorated(job):
    return bill_async(job)
"""
TRACING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

class Journal(SpanExporter):
    def export(self, spans):
        for span in spans:
            note("span", name=span.name)

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(Journal()))

def plain(job):
    trace.get_tracer("jobs").start_span(job["name"]).end()

plain({"name": "import"})
"""


class SentryTests(WorkerCase):
    def setUp(self):
        require_packages("sentry_sdk")
        super().setUp()
        self.application(SENTRY)

    def assert_each_event_is_its_jobs_own(self, function, *flags):
        chance = random.Random(function)
        jobs = [
            {"name": f"c{number}", "known": chance.random() < 0.5, "sleep": chance.random() / 100}
            for number in range(15)
        ]
        self.broker.push(self.queue, jobs)
        self.start("--tries=2", "--backoff=0.01", *flags, target=f"shop:{function}")
        self.wait_until_done()
        events = self.events("sentry")
        for job in jobs:
            name, kind = job["name"], f"kind of {job['name']}"
            own = [event for event in events if event["name"] == name]
            self.assertEqual(
                [(event["user"], event["crumbs"], event["transaction"], event["tags"]) for event in own],
                [
                    ({"id": name} if job["known"] else None, [name], kind, tags)
                    for tags in ({"region": "eu", "queen.job": kind, "queen.try": each} for each in (1, 2))
                ],
            )
        self.assertEqual(len({event["contexts"]["queen"]["id"] for event in events}), len(jobs))
        self.assertEqual(len({event["contexts"]["trace"]["trace_id"] for event in events}), len(events))

    def test_an_event_has_its_own_jobs_scope_name_and_try(self):
        self.assert_each_event_is_its_jobs_own("bill")

    def test_so_it_has_on_threads(self):
        self.assert_each_event_is_its_jobs_own("bill", "--concurrency=5")

    def test_and_for_async_jobs(self):
        self.assert_each_event_is_its_jobs_own("bill_async", "--concurrency=5")

    def test_and_for_plain_functions_that_return_a_coroutine(self):
        self.assert_each_event_is_its_jobs_own("bill_decorated", "--concurrency=5")

    def timeout_of(self, function, status):
        self.push("slow", known=True, sleep=60)
        worker = self.start("--tries=1", "--timeout=0.5", "--max-jobs=1", target=f"shop:{function}")
        self.assert_exits(worker, status)
        return [(event["user"], event["transaction"]) for event in self.events("sentry")]

    def test_a_job_that_is_stuck_is_reported_with_its_scope(self):
        self.assertEqual(self.timeout_of("bill", -signal.SIGKILL), [({"id": "slow"}, "kind of slow")])

    def test_so_is_one_that_is_cancelled(self):
        self.assertEqual(self.timeout_of("bill_async", 0), [({"id": "slow"}, "kind of slow")])

    def test_a_job_that_killed_its_worker_is_reported_by_the_next(self):
        self.push("killer", kill=True)
        flags = "--tries=1", "--retry-after=1", "--max-jobs=1"
        self.assert_exits(self.start(*flags, target="shop:plain"), -signal.SIGKILL)
        self.start(*flags, target="shop:plain")
        self.wait(lambda: self.events("sentry"), "the event")
        self.wait_until_done()
        self.assertEqual([event["transaction"] for event in self.events("sentry")], ["kind of killer"])


class PreforkTests(ForkServerCase):
    def test_workers_are_forked_beside_a_batch_processor_and_each_span_is_sent_once(self):
        require_packages("opentelemetry")
        self.target = self.application(TRACING)
        self.boot()
        for number in (1, 2):
            self.push(f"job {number}")
            pid = self.fork(number)
            self.assertEqual(self.answer(), {"exited": pid, "status": 0})
        self.assertEqual(self.names("span"), ["import", "job 1", "job 2"])

    def test_but_not_if_it_might_send_by_grpc(self):
        require_packages("opentelemetry")
        (self.home / "grpc.py").touch()
        self.target = self.application("import grpc\n" + TRACING)
        self.launch()
        self.assert_exits(self.server, 3)

    def test_they_are_forked_beside_sentry(self):
        require_packages("sentry_sdk")
        self.target = self.application(SENTRY + "start_sentry()")
        self.boot()
