"""Sentry and OpenTelemetry."""

from tests.worker.case import require_packages
from tests.worker.test_prefork import ForkServerCase

SENTRY = """
import sentry_sdk
from queen.supervisor.worker import job_name, on_start

class Journal(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            crumbs = [crumb["message"] for crumb in event["breadcrumbs"]["values"] if "own" in crumb]
            error = event["exception"]["values"][-1]["value"] if "exception" in event else event["message"]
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
