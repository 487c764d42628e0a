"""The examples of docs/python.md, as they are written."""

import re
import sys

from tests.support.broker import ChosenBroker
from tests.support.manual import commands, example
from tests.support.master import Master
from tests.support.programs import environment
from tests.worker.case import GROUP, WorkerCase, require_packages

PAGE = "docs/python.md"


class ManualTests(WorkerCase):
    def test_the_first_example(self):
        self.copy_from_manual("jobs.py", "queen.toml", "push.py")
        serve, supervise, push = commands(PAGE, "push.py")
        # The default port may be taken.
        self.spawn([*serve, "--port", "0"], {})
        url = self.wait(lambda: re.search(r"(http://\S+:\d+)\s", self.read("log")), "the broker")[1]
        state = self.home / ".queen-supervisor"
        with Master(self.home, program=supervise, state=state, env={"QUEEN_URL": url}) as master:
            self.assert_exits(self.spawn(push, {"QUEEN_URL": url}), 0)
            master.until_logged("shipping", times=101)
            master.until(lambda: [lane["succeeded"] for lane in master.lanes()] == [101], "the outcomes")
            self.assertEqual([kind["name"] for kind in master.lane()["kinds"]], ["ship"])

    def test_running_without_a_master(self):
        self.copy_from_manual("jobs.py")
        broker = ChosenBroker.start(self)
        broker.push("orders", [{"id": 7}])
        [command] = commands(PAGE, "--consumer-group")
        worker = self.spawn(command, {"QUEEN_URL": broker.url})
        self.wait(lambda: broker.depth("orders", GROUP)["pending"] == 0, "the verdict")
        worker.terminate()
        self.assert_exits(worker, 0)
        self.assertIn("shipping 7", self.read("log"))

    def test_retrying_later(self):
        self.application(
            example(PAGE, "python", "GiveUp")
            + "def payment_has_cleared(order):\n    return order['name'] == 'paid'\n"
        )
        self.push("paid", partition="a")
        self.push("unpaid", partition="b")
        self.start(target="shop:charge")
        self.wait(lambda: self.outcomes().get("backing_off"), "the delay")
        self.wait(lambda: self.depth()["pending"] == 1, "the paid order")
        self.assertEqual(self.dead_letters(), {})

    def test_giving_up_on_an_old_job(self):
        # An hour is too long to wait.
        self.application(example(PAGE, "python", "GiveUp").replace("3600", "-1"))
        self.push("old")
        self.assert_exits(self.start("--max-jobs=1", target="shop:charge"), 0)
        self.assertIn("too late to charge", self.dead_letters()["old"])

    def test_django(self):
        require_packages("django")
        (self.home / "shop").mkdir()
        (self.home / "shop/settings.py").write_text("INSTALLED_APPS = ['django.contrib.contenttypes']")
        (self.home / "jobs.py").write_text(
            "from django.contrib.contenttypes.models import ContentType\n"
            + example(PAGE, "python", "# jobs.py")
        )
        (self.home / "queen.toml").write_text(
            example(PAGE, "toml", "# queen.toml") + example(PAGE, "toml", "DJANGO_SETTINGS_MODULE")
        )
        broker = ChosenBroker.start(self)
        broker.push("orders", [{"id": 7}])
        with Master(self.home, env={"QUEEN_URL": broker.url}) as master:
            master.until_logged("shipping 7")

    def test_any_other_program(self):
        (self.home / "queen.toml").write_text(example(PAGE, "toml", "node"))
        node = self.home / "node"
        node.write_text('#!/bin/sh\necho "node $* as $QUEEN_CONSUMER_GROUP"\nexec sleep 3600\n')
        node.chmod(0o755)
        variables = {"QUEEN_URL": self.broker.url, "PATH": f"{self.home}:{environment()['PATH']}"}
        with Master(self.home, env=variables) as master:
            master.until_logged("node worker.js --queue=thumbnails as media")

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
