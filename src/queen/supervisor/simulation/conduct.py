"""What a modelled worker reports, and whether it runs a job: its side of docs/reports.md."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.actions import Action, Fault, SetTurns
from queen.supervisor.policy.observations import Details, JobInHand, KindReport
from queen.supervisor.policy.observed.tries import LISTED_MISSES
from queen.supervisor.policy.turns import Gate, Turns
from queen.supervisor.simulation.master import Master
from queen.supervisor.simulation.queues import Message
from queen.supervisor.simulation.tries import Try

# How often a worker that waits for a turn looks again, and how long Laravel waits so with a job in hand.
LOOK_SECONDS = 0.25
IN_HAND_SECONDS = 10
TOTALS = ("succeeded", "failed", "put_back", "dead", "waits", "waited")


class SetAside(NamedTuple):
    """The job does not run now, and spends no try."""

    seconds: float
    # A Laravel worker waits with it and asks again, where it would have put it back with that delay.
    in_hand: bool = False


class Orders:
    """What a master has written for its workers, and the gates that they share."""

    def __init__(self) -> None:
        self.turns: dict[str, Turns] = {}
        self.random = random.Random(0)
        self._taken_at: dict[str, float] = {}

    def hear(self, action: Action) -> None:
        if isinstance(action, SetTurns):
            self.turns[action.version] = action.turns
        elif isinstance(action, Fault):
            raise action.error

    def until_turn(self, gate: Gate | None, now: float) -> float:
        """At 0, the turn has been taken."""
        if gate is None or gate.gap is None:
            return math.inf
        if (wait := self._taken_at.get(gate.gate, -math.inf) + gate.gap - now) > 1e-9:
            return wait
        self._taken_at[gate.gate] = now
        return 0


class Conduct:
    """One for each worker."""

    def __init__(self, worker: int, pool: Pool, master: Master, orders: Orders) -> None:
        self._pool, self._master, self._orders = pool, master, orders
        self._version = master.policy.workers[worker].crew.version.key
        self._totals: Counter[str] = Counter()
        # By queue and name, the fields of its report.
        self._kinds: dict[tuple[str, str], Any] = {}
        # Since when each job has waited for a turn.
        self._waiting: dict[Message, float] = {}

    def pause(self, queue: str) -> float:
        """How long to wait before it takes a job of that queue from the broker."""
        limit = self._turns.limits.get(queue)
        return self._orders.until_turn(limit, self._master.clock.now) if limit else 0

    def choose(self, message: Message, *, last_try: bool) -> SetAside | None:
        """None runs it."""
        turns, now, orders = self._turns, self._master.clock.now, self._orders
        since = self._waiting.pop(message, now)
        held = turns.held.get(message.queue.name, {}).get(message.job.kind) if turns.held else None
        wait = orders.until_turn(Gate(held.gate, held.last_gap if last_try else held.gap), now) if held else 0
        if not (held and wait):
            return None
        if self._pool.command is None:
            timer = orders.until_turn(turns.timers, now)
            if (
                not timer
                or not (requeue := orders.until_turn(turns.requeues, now))
                or now - since >= IN_HAND_SECONDS
            ):
                self._count(message, set_aside=1)
                return SetAside(0 if timer else max(1, orders.random.randint(held.delay // 2, held.delay)))
            wait = min(wait, timer, requeue)
        self._waiting[message] = since
        return SetAside(min(wait, LOOK_SECONDS), in_hand=True)

    def is_held(self, message: Message) -> bool:
        return message.job.kind in self._turns.held.get(message.queue.name, {})

    def forget(self, message: Message) -> None:
        self._waiting.pop(message, None)

    def began(self, attempt: Try) -> None:
        if not attempt.message.has_begun:
            self._count(attempt.message, waits=1, waited=attempt.began - attempt.message.due)

    def ended(self, attempt: Try, *, dead: bool) -> None:
        """The job has not moved on yet, and its `failures` do not count this try."""
        message, how, seconds = attempt.message, attempt.ending.how, self._master.clock.now - attempt.began
        if how == "succeeded":
            kind = self._count(message, succeeded=1, seconds=seconds, redeemed=message.attempts > 1)
            kind["succeeded_at"] = at = max(kind["succeeded_at"], attempt.began)
            kind["run"] = kind["run"] and tuple(each for each in kind["run"] if each > at)
        elif how in ("failed", "timed_out"):
            self._count(message, failed=1, seconds=seconds, dead=dead)["error"] = attempt.ending.error
            if not message.failures:
                self._miss(message, attempt.began)
        else:
            self._count(message, put_back=1, dead=dead)
            if how == "put_back" and message.attempts == 1:
                self._miss(message, attempt.began)

    def died_unrun(self, message: Message) -> None:
        """It came with no tries left."""
        self._count(message, dead=1)

    def details(self, running: Sequence[Try], kept: Sequence[Message]) -> Details | None:
        """`kept` are the jobs whose leases it holds while they do not run."""
        waiting = Counter((each.queue.name, each.job.kind) for each in self._waiting if self._pool.command)
        began: dict[tuple[str, str], list[float]] = {key: [] for key in waiting}
        for each in running:
            began.setdefault((each.message.queue.name, each.kind), []).append(each.began)
        kinds = [
            KindReport(
                **{"queue": key[0], "name": key[1], **self._kinds.get(key, {})},
                running=len(times := began.get(key, ())),
                running_since=min(times, default=0),
                waiting=waiting[key],
            )
            for key in {**self._kinds, **began}
        ]
        messages = [each.message for each in running[:1]]
        return Details(
            1,
            **self._totals,  # type: ignore[arg-type]
            kinds=tuple(kinds),
            running=len(running),
            running_since=sum(each.began for each in running) / len(running) if running else 0,
            backing_off=len(kept),
            jobs=tuple(JobInHand(m.job.kind, str(m.number), m.queue.name, m.attempts) for m in messages),
        )

    @property
    def _turns(self) -> Turns:
        return self._orders.turns.get(self._version) or Turns(self._version)

    def _count(self, message: Message, **more: Any) -> Any:
        key = message.queue.name, message.job.kind
        if (kind := self._kinds.get(key)) is None:
            kind = self._kinds[key] = {"succeeded_at": 0, "run": ()}
        kind["endless"] = not (self._pool.tries if message.job.tries is None else message.job.tries)
        for name, amount in more.items():
            kind[name] = kind.get(name, 0) + amount
            if name in TOTALS:
                self._totals[name] += amount
        return kind

    def _miss(self, message: Message, began: float) -> None:
        kind, turns, queue = self._count(message, missed=1), self._turns, message.queue.name
        if began > kind["succeeded_at"]:
            kind["run"] = (*kind["run"], began)[-LISTED_MISSES:]
        worth_it = len(kind["run"]) >= turns.ring_after.get(queue, {}).get(message.job.kind, 1)
        if worth_it and not self.is_held(message):
            self._master.policy.rang(self._version, self._master.clock.now)
            self._master.settle()
