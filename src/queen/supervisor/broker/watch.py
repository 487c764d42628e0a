"""Learns of pushes as they happen, from one parked fetch for each connection.

A fetch reads by offset and takes no lease. Each partition is first probed for the offset of its next message;
the fetch parked at those offsets returns as soon as any of them is written. `room.py` says for how long.
"""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Annotated, TypeVar

import msgspec
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.broker.answers import decode_batch
from queen.supervisor.broker.client import BUSY, Broker, BrokerError, Rejected, Request
from queen.supervisor.broker.http import Answer
from queen.supervisor.broker.room import OVERDUE_SECONDS, Room
from queen.supervisor.policy.timing import WATCH_REST_SECONDS
from queen.supervisor.reactor import Timer

T = TypeVar("T")

MOST_ENTRIES = 1024
BODY_BYTES = 8 * 2**20
PAST_THE_END = 2**62 - 1
# Between two fetches that are not parked.
GLANCE_SECONDS = 1
MISSING_SECONDS = 30
FAILURE_SECONDS = 5
# Between two fetches, so that many busy queues cannot make us spin.
GAP_SECONDS = 0.1
# The gap while workers sleep until we tell them of a job. A fetch costs the more, the more partitions it has.
EAGER_SECONDS, EAGER_SECONDS_PER_ENTRY = 0.01, 0.00005
OUT_OF_RANGE = "OFFSET_OUT_OF_RANGE"
NO_ROUTE = "no_such_route"

Partition = tuple[str, str]

log = Logger()


class Entry(msgspec.Struct, rename="camel", gc=False):
    high_watermark: Annotated[int, msgspec.Meta(le=PAST_THE_END)] = 0
    error: str | None = None


def parse_fetch(expected: int, answer: Answer) -> list[Entry]:
    return decode_batch(answer, "entries", Entry, expected)


def fair_selection(partitions: Mapping[str, Sequence[str]]) -> list[Partition]:
    """Take from the queues in turn, so that each is in the fetch even when not all partitions fit."""
    columns = [zip(itertools.repeat(queue), names) for queue, names in partitions.items()]
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*columns))
    return list(itertools.islice(filter(None, in_turn), MOST_ENTRIES))


class Watch:
    """`pushed` names a queue once for each partition written. An `awaited` queue takes no rest after it."""

    def __init__(
        self,
        broker: Broker,
        name: str,
        room: Room,
        pushed: Callable[[Collection[str]], None],
        pushed_somewhere: Callable[[], None],
        awaited: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._broker, self._name, self._clock = broker, name, broker.reactor
        self._room = room
        self._pushed, self._pushed_somewhere, self._awaited = pushed, pushed_somewhere, awaited
        # Fetches in a row that came back at once with nothing, as from a broker that does not park them.
        self._bounces = 0
        self._partitions: dict[str, Sequence[str]] = {}
        self._selection: list[Partition] | None = None
        # The offset at which the next message of each partition will be written.
        self._offsets: dict[Partition, int] = {}
        self._missing_until: dict[str, float] = {}
        self._resting_until: dict[str, float] = {}
        self._parked: Deferred[list[Entry]] | None = None
        self._idle: Deferred[None] | None = None
        self._stopped = self._failing = self._overflow_noted = False
        self._running = Deferred.fromCoroutine(self._run())

    def follow(self, queue: str, partitions: Sequence[str]) -> None:
        if list(self._partitions.get(queue, ())) != list(partitions):
            self._partitions[queue], self._selection = partitions, None
            self._unpark()

    def exists(self, queue: str) -> None:
        if self._missing_until.pop(queue, None) is not None:
            self._unpark()

    async def beside(self, read: Deferred[T]) -> T:
        """Wait for a depth read, and give way to it if need be."""
        began, parked = self._clock.seconds(), self._parked
        result = await self._giving_way(read, OVERDUE_SECONDS)
        still_parked = parked is not None and parked is self._parked
        self._room.record_read(self._clock.seconds() - began, beside_a_park=still_parked)
        return result

    def stop(self) -> None:
        self._stopped = True
        self._running.cancel()

    def _unpark(self) -> None:
        if (waiting := self._parked or self._idle) is not None:
            waiting.cancel()

    async def _giving_way(self, answer: Deferred[T], due_in: float) -> T:
        overdue = Timer(self._clock, self._give_way)
        overdue.within(due_in)
        try:
            return await answer
        except BrokerError as error:
            if any(isinstance(cause, Rejected) and cause.code == BUSY for cause in error.causes):
                self._give_way()
            raise
        finally:
            overdue.cancel()

    def _give_way(self) -> None:
        now = self._clock.seconds()
        if self._room.is_calm(now) and not self._stopped:
            message = "the broker keeps reads waiting; for a while, pushes are looked for once a second"
            log.info(message, event="watch_gave_way", connection=self._name)
        self._room.record_crowding(now)
        if self._parked is not None:
            self._parked.cancel()

    async def _run(self) -> None:
        pause = 0.0
        while not self._stopped:
            try:
                await deferLater(self._clock, pause)
                pause = self._gap()
                pause = await self._fetch_once()
                self._recovered()
            except CancelledError:
                pass
            except BrokerError as error:
                pause = self._failed(error)
            if pause:
                self._room.record_leaving()

    async def _fetch_once(self) -> float:
        """Returns how long to pause before the next."""
        now = self._clock.seconds()
        present = [each for each in self._selected() if self._missing_until.get(each[0], now) <= now]
        if unprobed := [each for each in present if each not in self._offsets]:
            probe = self._fetch(dict.fromkeys(unprobed, PAST_THE_END), 0)
            entries = await self._giving_way(probe, OVERDUE_SECONDS)
            # A push may have come between the last depth read and now.
            self._pushed(self._advance_offsets(unprobed, entries))
            return GAP_SECONDS / 10
        awake = [each for each in present if self._resting_until.get(each[0], now) <= now]
        changes = [
            at - now for at in (*self._resting_until.values(), *self._missing_until.values()) if at > now
        ]
        seconds = min([self._room.park_seconds(now), *changes])
        try:
            if not awake:
                self._idle = deferLater(self._clock, min([MISSING_SECONDS, *changes]))
                await self._idle
                return 0
            fetch = self._fetch({each: self._offsets[each] for each in awake}, seconds)
            self._parked = fetch if seconds else None
            entries = await self._giving_way(fetch, seconds + OVERDUE_SECONDS)
        finally:
            self._parked = self._idle = None
        if written := self._advance_offsets(awake, entries):
            resting, self._bounces = set(written).difference(self._awaited()), 0
            self._resting_until.update(dict.fromkeys(resting, self._clock.seconds() + WATCH_REST_SECONDS))
            self._pushed(written)
            return self._gap()
        if not seconds:
            return GLANCE_SECONDS
        waited: float = self._clock.seconds() - now
        if waited < seconds - GAP_SECONDS:
            self._pushed_somewhere()
            self._bounces = min(self._bounces + 1, 10) if waited < 2 * EAGER_SECONDS else 0
            rest = max(GAP_SECONDS, WATCH_REST_SECONDS - waited)
            return min(rest, self._gap() * 2.0**self._bounces) if self._awaited() else rest
        return 0 if waited >= GAP_SECONDS else GAP_SECONDS

    def _gap(self) -> float:
        eager = max(EAGER_SECONDS, EAGER_SECONDS_PER_ENTRY * len(self._offsets))
        return eager if self._awaited() else GAP_SECONDS

    def _selected(self) -> list[Partition]:
        if self._selection is None:
            self._selection = fair_selection(self._partitions)
            self._offsets = {each: self._offsets[each] for each in self._selection if each in self._offsets}
            if sum(map(len, self._partitions.values())) > MOST_ENTRIES and not self._overflow_noted:
                self._overflow_noted = True
                message = "only {most} partitions can be watched; pushes to the rest may wait for the poll"
                log.warn(message, event="watch_limited", connection=self._name, most=MOST_ENTRIES)
        return self._selection

    def _advance_offsets(self, partitions: list[Partition], entries: list[Entry]) -> list[str]:
        """Returns the queue of each that was written. One that fails is probed again, and then left out."""
        written = []
        for (queue, name), entry in zip(partitions, entries, strict=True):
            before = self._offsets.pop((queue, name), None)
            if entry.error in (None, OUT_OF_RANGE):
                self._offsets[queue, name] = max(0, entry.high_watermark)
                if entry.high_watermark > (before or 0):
                    written.append(queue)
            elif before is None:
                self._missing_until[queue] = self._clock.seconds() + MISSING_SECONDS
        return written

    def _fetch(self, offsets: Mapping[Partition, int], seconds: float) -> Deferred[list[Entry]]:
        entries = [
            {"queue": queue, "partition": name, "offset": offset, "maxBytes": 1}
            for (queue, name), offset in offsets.items()
        ]
        body = msgspec.json.encode({"entries": entries, "maxWaitMs": math.ceil(seconds * 1000)})
        parse = partial(parse_fetch, len(entries))
        return self._broker.ask(Request("/api/v1/fetch", parse, BODY_BYTES, body, max(seconds, GAP_SECONDS)))

    def _failed(self, error: BrokerError) -> float:
        self._offsets.clear()
        if error.is_too_large:
            self._pushed(list(self._partitions))
            return WATCH_REST_SECONDS
        fields = {"connection": self._name, "error": str(error)}
        if error.is_refusal(404) and all(getattr(cause, "code", "") == NO_ROUTE for cause in error.causes):
            self._stopped = True
            if not self._broker.said_to_lack_watch:
                message = "this broker has no watch, so a pool may begin to grow up to poll_interval late"
                log.warn(message, event="watch_off", **fields)
            self._broker.said_to_lack_watch = True
        # A token file may be rotated, so its refusal is not final.
        elif error.is_refusal(401, 403, 404) and not self._broker.connection.bearer_token_file:
            self._stopped = True
            log.warn("the broker refuses the watch ({error}); polling goes on", event="watch_off", **fields)
        elif not self._failing:
            log.warn("the watch failed ({error}); polling goes on", event="watch_failed", **fields)
        self._failing = True
        return FAILURE_SECONDS

    def _recovered(self) -> None:
        if self._failing:
            self._failing = False
            log.info("the watch is back", event="watch_recovered", connection=self._name)
