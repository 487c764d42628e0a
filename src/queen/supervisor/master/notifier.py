"""Posts the news of incidents to the webhook, one message at a time and in order."""

from contextlib import suppress

import msgspec
from twisted.internet.defer import CancelledError, Deferred, TimeoutError
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.history.message import take_message
from queen.supervisor.history.values import Change
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import FAULT, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.reactor import IReactor, in_thread
from queen.supervisor.state.documents import Document

# Long, because a message that is sent again may show twice.
ANSWER_SECONDS = 30
# Before each further try. After the last, the message is dropped.
RETRY_SECONDS = (2, 10, 30, 60, 120, 300, 600)
WAITING_CHANGES = 500
# One outage may reach many kinds within moments. Whatever comes in this time shares the next message.
GAP_SECONDS = 6
LOOK_SECONDS = 0.2
# A stop waits no longer for a message that is on its way, such as that of a worker which the stop killed.
FLUSH_SECONDS = 1

log = Logger()


class Notifier(Part):
    def __init__(self, reactor: IReactor, policy: IView, host: str) -> None:
        self._reactor, self._policy, self._host = reactor, policy, host
        self._waiting: list[Change] = []
        self._next_at, self._stopping = 0.0, False
        self._sending: Deferred[None] | None = None
        self._trouble = Trouble("notify", "the webhook takes messages again")

    def announce(self, change: Change) -> None:
        if self._policy.config.notify:
            self._waiting.append(change)
            del self._waiting[:-WAITING_CHANGES]
            if self._sending is None:
                self._sending = Deferred.fromCoroutine(self._send_all())

    def is_busy(self) -> bool:
        return self._sending is not None and not self._trouble.fault

    def stopService(self) -> Deferred[None] | None:
        if self._sending is None:
            return None
        self._stopping = True
        return self._sending.addTimeout(0 if self._trouble.fault else FLUSH_SECONDS, self._reactor)

    async def _send_all(self) -> None:
        with log.failuresHandled(FAULT), suppress(CancelledError):
            while self._waiting:
                # Never at once, since news may come from inside the log's own observers.
                await deferLater(self._reactor, 0)
                if message := self._next_message():
                    await self._deliver(msgspec.json.encode(message))
                else:
                    await deferLater(self._reactor, LOOK_SECONDS)
        self._sending = None

    def _next_message(self) -> Document | None:
        waiting, now = self._waiting, self._reactor.seconds()
        if now < self._next_at:
            # What was over at once, such as a refusal, has no order to keep, and goes ahead.
            waiting.sort(key=lambda each: bool(each.event.costs or each.over or each.event.ended is None))
            if waiting[0].event.costs and not self._stopping:
                return None
        first, message = waiting[0].event, take_message(waiting, self._host)
        if first.costs and first.code != "jobs_dead" and not waiting:
            self._next_at = now + GAP_SECONDS
        return message

    async def _deliver(self, content: bytes) -> None:
        for delay in (*RETRY_SECONDS, None):
            # A reload may have mended the URL, or removed it.
            if (notify := self._policy.config.notify) is None:
                return
            status, asked, fault = await self._post(notify.url, content)
            if 200 <= status < 300:
                self._trouble.clear()
                return
            again = delay is not None and (status in (408, 429) or status >= 500)
            then = "it will be tried again" if again else "check the URL in [notify]"
            self._trouble.report(f"cannot post to the webhook ({fault}); {then}")
            if not again or delay is None:
                return
            await deferLater(self._reactor, min(max(delay, asked or 0), RETRY_SECONDS[-1]))

    async def _post(self, url: str, content: bytes) -> tuple[int, int | None, str]:
        """The answer's status, the delay that it asks for, and what to say if it is a fault."""
        # Only a master that has something to say pays for this import.
        from queen.supervisor.master.webhook import Unanswered, post

        posted = in_thread(self._reactor, lambda: post(url, content, ANSWER_SECONDS))
        try:
            status, delay = await posted.addTimeout(ANSWER_SECONDS, self._reactor)
        except Unanswered as error:
            return 503, None, str(error)
        except TimeoutError:
            return 503, None, f"no answer in {ANSWER_SECONDS} s"
        return status, delay, f"it answered {status}"
