"""When an incident begins and ends, what it costs, and what of that is news. There is no I/O.

Each queue's signs are put down to one cause, and queues that share a cause share an incident. Each kind of
job in trouble has one of its own. A cause that comes and goes is one incident to whoever gets the messages,
while the history has each *spell* of it with its true length.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from attrs import Factory, define

from queen.supervisor.history.causes import LASTING, OF_KINDS, SINGLE, Cause
from queen.supervisor.history.deaths import Sum, Surges
from queen.supervisor.history.signs import KindSigns, Sign, queue_signs
from queen.supervisor.history.values import (
    Change,
    Cost,
    Event,
    KindKey,
    Lane,
    Work,
    kinds_of,
    lanes_of,
    summed,
)
from queen.supervisor.state.documents import Document

# A cause that is gone for no longer than this is still in the same spell.
BLIP_SECONDS = 5
# An incident is called over when its cause has been gone for this long. Each relapse multiplies that.
CALM_SECONDS = 20
RELAPSE_FACTOR = 5
LONGEST_CALM_SECONDS = 1800
# Single events of one cause that are this close are one incident.
REPEAT_SECONDS = 300
# A cause that reaches another queue this long after the last is news.
SPREAD_SECONDS = 60
# What a cause brought on may outlast it by this long, as a restart circuit does.
AFTERMATH_SECONDS = 90
# The kinds that a release breaks are told together, this long after its blame. Those that recover this
# close to each other are too.
GATHER_SECONDS = 12


@define(eq=False)
class _Incident:
    cause: Cause
    # Its latest spell, whose `ended` is when the cause was last seen.
    spell: Event
    calm: float
    # When a queue last joined it, and when its cause was last seen.
    grew_at: float
    seen_at: float
    # From the monotonic clock to Unix time, so that a step of the wall clock does not change a length.
    offset: float
    lanes: dict[Lane, None] = Factory(dict)
    # Its earlier spells as one.
    earlier: Event | None = None
    present: bool = False
    gravity: float = 0
    seen_for: float = 0
    state: Literal["doubtful", "open", "over"] = "doubtful"

    def latest(self) -> Event:
        unsettled = self.state == "open" and self.cause.code in OF_KINDS
        ended = None if self.present else self.spell.ended
        return self.spell._replace(lanes=tuple(self.lanes), ended=ended, unsettled=unsettled)

    def whole(self) -> Event:
        latest, earlier = self.latest(), self.earlier
        if earlier is None:
            return latest
        costs = summed([*earlier.costs, *latest.costs])
        return latest._replace(began=earlier.began, times=earlier.times + latest.times, costs=costs)

    def charge(self, costs: Iterable[Cost]) -> None:
        self.spell = self.spell._replace(costs=summed([*self.spell.costs, *costs]))


class Incidents:
    """`now` is monotonic, and `epoch` is what gets recorded."""

    def __init__(self) -> None:
        # Oldest first, with those that ended lately.
        self._known: list[_Incident] = []
        self._observed_at = -math.inf
        self._kinds, self._surges, self._sum = KindSigns(), Surges(), Sum()
        self._has_blamed = False
        self.refused = self._kinds.refused

    def ongoing(self) -> list[Event]:
        summing = [self._sum.event] if self._sum.event else []
        return [each.latest() for each in self._known if each.state == "open"] + summing

    def recall(self, events: Iterable[Event], now: float, epoch: float) -> None:
        """What an earlier master left unsettled."""
        for event in events:
            if event.code not in OF_KINDS:
                self._sum.recall(event, now, epoch)
                continue
            incident = self._begin(OF_KINDS[event.code], None, event.job, now, epoch)
            incident.spell, incident.lanes = (
                event._replace(ended=event.ended or epoch),
                dict.fromkeys(event.lanes),
            )
            incident.state, incident.present = "open", event.ended is None
            if incident.present:
                self._kinds.recall(event, now)

    def observe(
        self, assessed: Document, work: Mapping[KindKey, Work], now: float, epoch: float
    ) -> list[Change]:
        """`work` is what each kind has done since the last call."""
        before, self._observed_at = self._observed_at, now
        kinds = kinds_of(lanes := lanes_of(assessed))
        costs = {
            key: Cost(*key, *new[1:4], kinds[key]["error"]) for key, new in work.items() if any(new[1:4])
        }
        troubles = self._kinds.observe(assessed, lanes, kinds, work, now)
        signs = queue_signs(assessed, lanes) if assessed["state"] == "running" else ()
        seen: set[_Incident] = set()
        changes: list[Change] = []
        for sign in (*troubles, *signs):
            changes += self._see(sign, costs, seen, now, epoch)
        for each in self._known:
            if each in seen:
                changes += self._goes_on(each, before, now)
            elif each.present and _is_paused(each, assessed, lanes):
                # A pause hides a cause, and does not mend it.
                each.spell, each.seen_at = each.spell._replace(ended=now + each.offset), now
            else:
                if each.present and each.spell.costs:
                    # Its last failures come with the success that ends it.
                    last = (costs.get(cost.key) for cost in each.spell.costs)
                    each.charge(cost for cost in last if cost)
                changes += self._is_gone(each, now)
        self._known = [each for each in self._known if _is_remembered(each, now)]
        # Jobs that are put back are not expected to die, so their deaths are news unless a release is blamed.
        failing = {
            sign.cost.key
            for sign in troubles
            if sign.cost and (sign.cost.blamed or sign.cause.code != "jobs_put_back")
        }
        no_surge = set(work) if now < self._kinds.gathers_until else failing
        surges = list(self._find_surges(work, kinds, no_surge, now, epoch))
        explained = failing | {cost.key for change in surges for cost in change.event.costs}
        told = [cost for change in (*changes, *surges) if change.news for cost in change.event.costs]
        return [*changes, *surges, *self._sum.observe(costs.values(), explained, told, now, epoch)]

    def noted(self, cause: Cause, event: Event, now: float) -> list[Change]:
        """For what is over at once. `event` has at most one queue."""
        if not cause.merges:
            # A release is blamed once. The further kinds that it breaks are told by their own troubles.
            again = self._has_blamed and cause.code == "release_blamed"
            self._has_blamed = cause.code == "release_blamed" or (self._has_blamed and cause.kind != "deploy")
            if cause.code == "release_blamed" and not again:
                self._kinds.gathers_until = now + GATHER_SECONDS
                self._sum.wait_until(now + GATHER_SECONDS)
            return [Change(event, news=cause.is_news and not again)]
        lane = event.lanes[0] if event.lanes else None
        repeated = self._find(cause, lane, event.job, now)
        incident = repeated or self._begin(cause, lane, event.job, now, event.began)
        incident.state, incident.seen_at = "open", now
        times = incident.spell.times + bool(repeated and not event.costs)
        incident.spell = incident.spell._replace(ended=event.ended, text=event.text, times=times)
        incident.lanes |= dict.fromkeys(event.lanes)
        incident.charge(event.costs)
        return [Change(incident.latest(), news=not repeated and cause.is_news)]

    def _see(
        self, sign: Sign, costs: Mapping[KindKey, Cost], seen: set[_Incident], now: float, epoch: float
    ) -> Iterator[Change]:
        cause, lane, job = sign.cause, sign.lane, sign.cost.name if sign.cost else None
        incident = self._find(cause, lane, job, now)
        if not (incident and incident.state == "open" and lane in incident.lanes):
            if self._is_aftermath(cause, lane, seen, now):
                return
            incident = incident or self._begin(cause, lane, job, now, epoch)
        if incident not in seen:
            if incident.state == "open" and not incident.present and now - incident.seen_at > BLIP_SECONDS:
                yield Change(incident.latest()._replace(unsettled=False))
                incident.earlier, incident.offset, incident.gravity = incident.whole(), epoch - now, 0
                incident.spell = Event(cause.kind, cause.code, epoch, epoch, "", times=0, job=job)
            if sign.since is not None and not incident.spell.costs:
                earliest = incident.earlier.ended or 0 if incident.earlier else -math.inf
                incident.spell = incident.spell._replace(began=max(earliest, min(sign.since, epoch)))
            if sign.gravity >= incident.gravity:
                incident.spell, incident.gravity = incident.spell._replace(text=sign.text), sign.gravity
        if sign.cost:
            # The status knows what the trouble had cost by the time that it showed.
            counted = incident.present and lane in incident.lanes
            new = costs.get(sign.cost.key, Cost(*sign.cost.key)) if counted else sign.cost
            incident.charge([new._replace(held=sign.cost.held, blamed=sign.cost.blamed)])
        if lane not in incident.lanes:
            incident.lanes[lane], incident.grew_at = None, now
        seen.add(incident)

    def _goes_on(self, incident: _Incident, before: float, now: float) -> Iterator[Change]:
        unbroken = incident.present or (incident.seen_at == now and incident.state == "doubtful")
        incident.seen_for += now - incident.seen_at if incident.seen_at == before else 0
        times = incident.spell.times + (not unbroken)
        incident.spell = incident.spell._replace(ended=now + incident.offset, times=times)
        incident.present, incident.seen_at = True, now
        if incident.state == "doubtful" and incident.seen_for >= (incident.cause.onset or 0):
            incident.state = "open"
            yield Change(incident.latest(), news=incident.cause.is_news)

    def _is_gone(self, incident: _Incident, now: float) -> Iterator[Change]:
        was_present, incident.present = incident.present, False
        if incident.state != "open":
            return
        given_up = any((*lane, incident.spell.job) in self._kinds.forgotten for lane in incident.lanes)
        if given_up or all(now - each.seen_at >= incident.calm for each in self._ending_with(incident)):
            incident.state = "over"
            yield Change(incident.latest())
            if incident.cause.is_news and incident.cause.onset is not None and not given_up:
                yield Change(incident.whole(), news=True, over=True)
        elif was_present:
            yield Change(incident.latest())

    def _ending_with(self, incident: _Incident) -> Iterator[_Incident]:
        """Those that must have been gone for long enough, before this one is called over."""
        yield incident
        if incident.cause.code in OF_KINDS:
            # While a kind's jobs still die in numbers, one success is no reason to call it over.
            yield from self._alike(SINGLE["jobs_dying"], incident.spell.job)
            for each in self._known:
                if each.cause.code in OF_KINDS and each.seen_at - incident.seen_at < GATHER_SECONDS:
                    yield each

    def _find_surges(
        self,
        work: Mapping[KindKey, Work],
        kinds: Mapping[KindKey, Document],
        failing: set[KindKey],
        now: float,
        epoch: float,
    ) -> Iterator[Change]:
        cause = SINGLE["jobs_dying"]
        for key, dead, ago in self._surges.observe(work, kinds, failing, now):
            cost = Cost(*key, dead=dead, error=kinds[key]["error"])
            event = Event(cause.kind, cause.code, epoch - ago, epoch, "", (key[:2],), 1, key[2], (cost,))
            [change] = self.noted(cause, event, now)
            if change.news:
                self._sum.make_way(now)
            yield change

    def _find(self, cause: Cause, lane: Lane | None, job: str | None, now: float) -> _Incident | None:
        current = [each for each in self._alike(cause, job) if each.state != "over"]
        own = (each for each in current if lane in each.lanes)
        near = (each for each in current if cause.onset is None or now - each.grew_at <= SPREAD_SECONDS)
        return next(own, None) or next(near, None)

    def _alike(self, cause: Cause, job: str | None) -> list[_Incident]:
        """A kind that fails and then hangs has one trouble."""
        causes = OF_KINDS.values() if cause.code in OF_KINDS else [cause]
        return [each for each in self._known if each.spell.job == job and each.cause in causes]

    def _begin(self, cause: Cause, lane: Lane | None, job: str | None, now: float, epoch: float) -> _Incident:
        earlier = [each for each in self._alike(cause, job) if lane in each.lanes]
        usual = REPEAT_SECONDS if cause.onset is None else CALM_SECONDS
        calm = min(earlier[-1].calm * RELAPSE_FACTOR, LONGEST_CALM_SECONDS) if earlier else usual
        spell = Event(cause.kind, cause.code, epoch, epoch, "", job=job)
        self._known.append(_Incident(cause, spell, calm, now, now, epoch - now))
        return self._known[-1]

    def _is_aftermath(self, cause: Cause, lane: Lane, seen: set[_Incident], now: float) -> bool:
        earlier = LASTING[: LASTING.index(cause)] if cause in LASTING else ()
        return any(
            each in seen or (each.state != "doubtful" and now - each.seen_at < AFTERMATH_SECONDS)
            for each in self._known
            if lane in each.lanes and each.cause in earlier
        )


def _is_paused(incident: _Incident, assessed: Document, lanes: dict[Lane, Document]) -> bool:
    by_name = all(lanes.get(key, {}).get("pool_paused") for key in incident.lanes)
    return incident.cause in LASTING and (assessed["state"] != "running" or by_name)


def _is_remembered(incident: _Incident, now: float) -> bool:
    longest = {"doubtful": incident.calm, "open": math.inf, "over": incident.calm + LONGEST_CALM_SECONDS}
    return now - incident.seen_at < longest[incident.state]
