"""The examples of docs/python.md, as they are written."""

import sys

from tests.support.broker import DevBroker
from tests.support.master import Master
from tests.worker.case import GROUP, WorkerCase, require_packages


class ManualTests(WorkerCase):
    def test_the_first_example(self):
        self.copy_from_manual("jobs.py", "queen.toml", "push.py")
        broker = DevBroker.start(self)
        variables = {"QUEEN_URL": broker.url}
        with Master(self.home, env=variables) as master:
            self.assert_exits(self.spawn([sys.executable, "push.py"], variables), 0)
            master.until_logged("shipping", times=100)
            self.wait(lambda: broker.depth("orders", GROUP)["pending"] == 0, "the verdicts")

    def test_pushing_from_threads(self):
        self.copy_from_manual("enqueue.py")
        script = f"""if True:
            from concurrent.futures import ThreadPoolExecutor
            from enqueue import enqueue
            list(ThreadPoolExecutor(8).map(lambda n: enqueue({self.queue!r}, str(n % 4), n), range(40)))
        """
        self.assert_exits(self.spawn([sys.executable, "-c", script], {"QUEEN_URL": self.broker.url}), 0)
        self.assertEqual((self.depth()["pending"], self.depth()["partitionsPending"]), (40, 4))

    def test_tracing(self):
        require_packages("opentelemetry")
        self.copy_from_manual("tracing.py")
        self.application("""
            import tracing
            from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

            class Journal(SpanProcessor):
                def on_end(self, span):
                    note("span", name=[span.name, span.status.is_ok, span.parent is None])

            tracing.trace.set_tracer_provider(provider := TracerProvider())
            provider.add_span_processor(Journal())
        """)
        self.push("good", sleep=0.1)
        self.push("bad", **{"raise": "no"})
        self.assert_exits(
            self.start("--max-jobs=2", "--tries=1", "--concurrency=2", target="shop:awaiting"), 0
        )
        self.assertCountEqual(self.names("span"), [[self.queue, True, True], [self.queue, False, True]])
