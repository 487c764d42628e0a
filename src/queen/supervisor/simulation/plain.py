"""A modelled worker none of whose tries fail. It reports only what sizing needs, which is far quicker."""

from collections.abc import Sequence

from queen.supervisor.policy.observations import Details
from queen.supervisor.simulation.conduct import Conduct
from queen.supervisor.simulation.queues import Message
from queen.supervisor.simulation.tries import Try


class PlainConduct(Conduct):
    _succeeded = 0

    def choose(self, message: Message, *, last_try: bool) -> None:
        pass

    def began(self, attempt: Try) -> None:
        pass

    def ended(self, attempt: Try, *, dead: bool) -> None:
        self._succeeded += 1

    def details(self, running: Sequence[Try], kept: Sequence[Message]) -> Details | None:
        if self._pool.concurrency == 1:
            return None
        since = sum(each.began for each in running) / max(1, len(running))
        return Details(1, self._succeeded, running=len(running), running_since=since)
