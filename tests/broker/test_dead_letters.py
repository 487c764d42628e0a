"""Counting dead letters, and retrying more of them than are held at once."""

import json
from types import SimpleNamespace
from urllib.parse import parse_qs

from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.defer import Deferred
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker.dead_letters import retry
from queen.supervisor.broker.dead_letters.pool import Choice, PoolLetters
from queen.supervisor.broker.dead_letters.requests import total
from queen.supervisor.broker.http import Answer


class Letters:
    """A broker's list, newest first."""

    def __init__(self, count, *, gives_total=False):
        self.ids, self.gives_total, self.asked, self.replayed = range(count, 0, -1), gives_total, 0, []
        self.reactor = SimpleNamespace(seconds=lambda: 0)

    async def persist(self, request, until=0):
        self.asked += 1
        if request.body:
            id = int(request.path.split("/")[-2])
            self.replayed.append(id)
            # It fails again at once.
            self.ids = [id + 1000, *(each for each in self.ids if each != id)]
            return request.parse(Answer(200, b'{"result": "moved"}'))
        query = parse_qs(request.path)
        ids = self.ids[int(query["offset"][0]) :][: int(query["limit"][0])]
        rows = [{"id": str(id), "data": "eight by"} for id in ids]
        page = {"total": len(self.ids if self.gives_total else ids), "messages": rows}
        return request.parse(Answer(200, json.dumps(page).encode()))


class DeadLetterTests(SynchronousTestCase):
    def result(self, coroutine):
        return self.successResultOf(Deferred.fromCoroutine(coroutine))

    @given(
        st.integers(0, 5) | st.integers(0, 10**6), st.integers(0, 5) | st.integers(0, 10**6), st.booleans()
    )
    def test_the_count_is_exact_and_takes_few_requests(self, count, guess, gives_total):
        for first_try, most_requests in (guess, 2 if gives_total else 45), (count, 1):
            letters = Letters(count, gives_total=gives_total)
            self.assertEqual(self.result(total(letters.persist, "q", "g", first_try)), count)
            self.assertLessEqual(letters.asked, most_requests if count else 45)

    def test_rounds_keep_the_order_and_chase_no_job_that_fails_again(self):
        self.patch(retry, "ROUND_BYTES", 4 * retry.LETTER_BYTES)
        broker, progress = Letters(10), []
        pool = SimpleNamespace(queues=["q"], consumer_group="g", command=["x"])
        run = retry.Retry(PoolLetters(broker, None, pool), None, progress.append)
        self.result(run.choose(Choice()))
        self.assertEqual(self.result(run.run()), "10 jobs queued again")
        self.assertEqual((broker.replayed, progress[4], progress[-1]), (list(range(1, 11)), 0.5, 1))
