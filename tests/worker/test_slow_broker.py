import threading
import time

from queen.supervisor.worker import settings
from queen.supervisor.worker.broker import client as broker
from queen.supervisor.worker.broker.client import Broker, BrokerError
from tests.support.broker import DevBroker
from tests.worker.case import WorkerCase
from tests.worker.tap import Tap


class SlowGrantTests(WorkerCase):
    def test_a_backlog_and_later_jobs_run_on_their_first_try(self):
        self.broker = DevBroker.start(self)
        self.push("waiting")
        self.broker.set_conditions(commit_seconds=0.4)
        worker = self.start("--max-jobs=2")
        self.wait_until_done()
        self.push("later")
        self.assert_exits(worker, 0)
        self.assertEqual([event["attempt"] for event in self.events("start")], [1, 1])
        self.assertEqual((self.broker.stats()["pop_timeouts"], self.read("log")), (0, ""))

    def test_long_polls_return_after_one_slow_grant(self):
        tap, slow = Tap(self, self.broker), [0.3]
        tap.before_answer = lambda answer: slow and time.sleep(slow.pop())
        self.push("one")
        target = self.application(
            "from queen.supervisor.worker.taking import intake\nintake.GRANT_SECONDS = 0.5"
        )
        self.start(target=target, QUEEN_URLS=tap.url)
        self.wait(lambda: tap.count("wait=true"), "a long poll")

    def test_a_poll_that_ran_out_of_time_is_followed_by_pops_that_do_not_wait(self):
        tap = Tap(self, self.broker)
        late = 503, {"error": "not committed in time", "code": "timeout"}
        tap.refuse = lambda path, headers: late if "wait=true" in path else None
        worker = self.start("--max-jobs=1", QUEEN_URLS=tap.url)
        self.wait(lambda: tap.count("wait=false") > 2, "more pops")
        self.push("one")
        self.assert_exits(worker, 0)
        self.assertEqual((tap.count("wait=true"), self.read("log")), (1, ""))


class LateAnswerTests(WorkerCase):
    def setUp(self):
        super().setUp()
        self.patch(broker, "ANSWER_SECONDS", 0.3)
        self.tap, self.answer = Tap(self, self.broker), threading.Event()
        self.tap.before_answer = lambda answer: self.answer.wait(20)
        self.addCleanup(self.answer.set)
        self.push("one")

    def client(self, *urls):
        client = Broker(settings.parse(["a:b"], {**self.variables(), "QUEEN_URLS": ",".join(urls)}))
        self.addCleanup(client.close)
        return client

    def test_a_silent_pop_is_listened_to_again_and_not_repeated(self):
        client = self.client(self.tap.url)
        for _ in range(2):
            self.assertIn("no answer", str(self.assertRaises(BrokerError, client.pop, self.queue, 0, bool)))
        self.answer.set()
        delivery = client.last_call()
        self.assertEqual((delivery.job.payload, self.tap.count("/pop")), ({"name": "one"}, 1))
        self.assertLess(delivery.ends_at, time.monotonic() + 90 - 0.6)

    def test_a_job_from_an_endpoint_that_was_passed_over_still_arrives(self):
        client = self.client(self.tap.url, self.broker.url)
        self.assertIsNone(client.pop(self.queue, 0, bool))
        self.answer.set()
        delivery = self.wait(lambda: client.pop(self.queue, 0, bool), "the late job")
        self.assertEqual((delivery.job.payload, self.tap.count("/pop")), ({"name": "one"}, 1))


class LatePopTests(WorkerCase):
    def test_a_job_whose_answers_come_after_its_lease_runs_once_and_spends_nothing(self):
        tap, late = Tap(self, self.broker), [1.2, 1.2]
        tap.before_answer = lambda answer: late and "payload-text" in str(answer) and time.sleep(late.pop())
        self.push("payload-text")
        self.start("--tries=1", "--retry-after=1", QUEEN_URLS=tap.url)
        self.wait_until_done()
        self.assertEqual((self.attempts("payload-text"), self.dead_letters(), late), ([1], {}, []))
