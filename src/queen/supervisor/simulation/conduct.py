"""What a modelled worker reports, and whether it runs a job: its side of docs/reports.md."""

from collections.abc import Sequence
from typing import NamedTuple

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.actions import Action
from queen.supervisor.policy.observations import Details, JobInHand
from queen.supervisor.simulation.master import Master
from queen.supervisor.simulation.queues import Message
from queen.supervisor.simulation.tries import Try


class SetAside(NamedTuple):
    """The job does not run now, and spends no try."""

    seconds: float
    # A Laravel worker waits with it and asks again, where it would have put it back with that delay.
    in_hand: bool = False


class Orders:
    """What a master has written for its workers."""

    def hear(self, action: Action) -> None:
        pass


class Conduct:
    """One for each worker."""

    def __init__(self, worker: int, pool: Pool, master: Master, orders: Orders) -> None:
        self._worker, self._pool, self._master, self._orders = worker, pool, master, orders
        self._succeeded = self._failed = self._dead = self._waits = 0
        self._waited = 0.0

    def pause(self, queue: str) -> float:
        """How long to wait before it takes a job of that queue from the broker."""
        return 0

    def choose(self, message: Message, *, last_try: bool) -> SetAside | None:
        """None runs it."""
        return None

    def began(self, attempt: Try) -> None:
        self._waits, self._waited = self._waits + 1, self._waited + attempt.began - attempt.message.due

    def ended(self, attempt: Try, *, dead: bool) -> None:
        """The job has not moved on yet, and its `failures` do not count this try."""
        self._succeeded += attempt.ending.how == "succeeded"
        self._failed += attempt.ending.how in ("failed", "timed_out")
        self._dead += dead

    def died_unrun(self, message: Message) -> None:
        """It came with no tries left."""
        self._dead += 1

    def details(self, running: Sequence[Try], kept: Sequence[Message]) -> Details:
        """`kept` are the jobs whose leases it holds while they do not run."""
        messages = [each.message for each in running[:1]]
        return Details(
            1,
            self._succeeded,
            self._failed,
            self._dead,
            waits=self._waits,
            waited=self._waited,
            running=len(running),
            running_since=sum(each.began for each in running) / len(running) if running else 0,
            backing_off=len(kept),
            jobs=tuple(JobInHand(m.job.kind, str(m.number), m.queue.name, m.attempts) for m in messages),
        )
