"""What counts as an incident, when it begins and when it ends. There is no I/O.

The verdicts list symptoms, queue by queue and moment by moment. Here each queue's symptoms are put down to
one cause, queues that share a cause share an incident, and a cause that comes and goes is one long incident.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from attrs import define

from queen.supervisor.history.causes import LASTING, STATES, Cause
from queen.supervisor.history.losses import Losses
from queen.supervisor.history.values import Event, Lane
from queen.supervisor.state.documents import Document
from queen.supervisor.state.issues import describe

# An incident ends when its cause has been gone for this long. Each relapse multiplies that.
CALM_SECONDS = 20
RELAPSE_FACTOR = 5
LONGEST_CALM_SECONDS = 1800
# Single events of one cause that are this close are one incident.
REPEAT_SECONDS = 300
# A cause that reaches another queue this long after the last is news.
SPREAD_SECONDS = 60
# What a cause brought on may outlast it by this long, as a restart circuit does.
AFTERMATH_SECONDS = 90

_BY_SIGN = {sign: cause for cause in LASTING for sign in cause.signs}


class Change(NamedTuple):
    event: Event
    # Whether to tell someone that it has begun or, with `over`, that it has ended.
    news: bool = False
    over: bool = False
    # With `over`: the jobs of its queues that failed for good around that time.
    dead: int = 0


@define(eq=False)
class _Incident:
    cause: Cause
    # Its `ended` is when the cause was last seen.
    event: Event
    # With how many of each one's jobs had failed for good before.
    lanes: dict[Lane, int]
    calm: float
    # When a queue last joined it, and when its cause was last seen.
    grew_at: float
    seen_at: float
    seen_for: float = 0
    state: Literal["doubtful", "open", "over"] = "doubtful"

    def as_event(self) -> Event:
        lasts = self.state == "open" and self.cause.onset is not None
        return self.event._replace(lanes=tuple(self.lanes), ended=None if lasts else self.event.ended)


class Incidents:
    """`now` is monotonic, and `epoch` is what gets recorded."""

    def __init__(self) -> None:
        # Oldest first, with those that ended lately.
        self._known: list[_Incident] = []
        self._observed_at = -math.inf
        self._losses = Losses()

    def ongoing(self) -> list[Event]:
        return [each.as_event() for each in self._known if each.state == "open"]

    def observe(self, assessed: Document, now: float, epoch: float) -> list[Change]:
        before, self._observed_at = self._observed_at, now
        lanes = {(lane["supervisor"], lane["queue"]): lane for lane in assessed["pool_status"]}
        self._losses.observe(lanes, now)
        causes = _causes(assessed, lanes) if assessed["state"] == "running" else ()
        seen: set[_Incident] = set()
        for cause, lane, sign in causes:
            incident = self._find(cause, lane, now)
            if not (incident and incident.state == "open" and lane in incident.lanes):
                if self._is_aftermath(cause, lane, seen, now):
                    continue
                incident = incident or self._begin(cause, lane, now, epoch)
            if incident.state == "doubtful" and incident not in seen:
                incident.event = incident.event._replace(text=_words(sign, lane, lanes[lane]))
            if lane not in incident.lanes:
                incident.lanes[lane], incident.grew_at = self._losses.lately(lane), now
            seen.add(incident)
        changes = []
        for each in self._known:
            if each in seen:
                unbroken = each.seen_at in (before, now)
                each.seen_for += now - each.seen_at if unbroken else 0
                each.event = each.event._replace(ended=epoch, times=each.event.times + (not unbroken))
                each.seen_at = now
                if each.state == "doubtful" and each.seen_for >= (each.cause.onset or 0):
                    each.state = "open"
                    changes.append(Change(each.as_event(), news=each.cause.kind == "incident"))
            elif each.state == "open" and each.seen_at == before and _is_paused(each, assessed, lanes):
                # A pause hides a cause, and does not mend it.
                each.event, each.seen_at = each.event._replace(ended=epoch), now
            elif each.state == "open" and now - each.seen_at >= each.calm:
                each.state = "over"
                lasted = each.cause in LASTING
                dead = self._losses.since(each.lanes) if lasted else 0
                changes.append(Change(each.as_event(), news=lasted, over=True, dead=dead))
        self._known = [each for each in self._known if _is_remembered(each, now)]
        return changes

    def noted(self, cause: Cause, text: str, lane: Lane | None, now: float, epoch: float) -> list[Change]:
        if not cause.merges:
            event = Event(cause.kind, cause.code, epoch, epoch, text, (lane,) if lane else ())
            return [Change(event, news=cause.kind == "incident")]
        repeated = self._find(cause, lane, now)
        incident = repeated or self._begin(cause, lane, now, epoch)
        incident.state, incident.seen_at = "open", now
        incident.event = incident.event._replace(
            ended=epoch, text=text, times=incident.event.times + bool(repeated)
        )
        if lane:
            incident.lanes[lane] = 0
        return [Change(incident.as_event(), news=not repeated and cause.kind == "incident")]

    def _find(self, cause: Cause, lane: Lane | None, now: float) -> _Incident | None:
        current = [each for each in self._known if each.cause is cause and each.state != "over"]
        own = (each for each in current if lane in each.lanes)
        near = (each for each in current if cause.onset is None or now - each.grew_at <= SPREAD_SECONDS)
        return next(own, None) or next(near, None)

    def _begin(self, cause: Cause, lane: Lane | None, now: float, epoch: float) -> _Incident:
        earlier = [each for each in self._known if each.cause is cause and lane in each.lanes]
        usual = REPEAT_SECONDS if cause.onset is None else CALM_SECONDS
        calm = min(earlier[-1].calm * RELAPSE_FACTOR, LONGEST_CALM_SECONDS) if earlier else usual
        self._known.append(
            _Incident(cause, Event(cause.kind, cause.code, epoch, epoch, ""), {}, calm, now, now)
        )
        return self._known[-1]

    def _is_aftermath(self, cause: Cause, lane: Lane, seen: set[_Incident], now: float) -> bool:
        earlier = LASTING[: LASTING.index(cause)] if cause in LASTING else ()
        return any(
            each in seen or (each.state != "doubtful" and now - each.seen_at < AFTERMATH_SECONDS)
            for each in self._known
            if lane in each.lanes and each.cause in earlier
        )


def _causes(assessed: Document, lanes: dict[Lane, Document]) -> Iterator[tuple[Cause, Lane, str]]:
    """In order of rank, with the sign that showed each."""
    found = []
    for issue in assessed["processing_health_issues"]:
        if cause := _BY_SIGN.get(sign := issue["code"]):
            lane = lanes[key := (issue["supervisor"], issue["queue"])]
            # A depth is also unavailable before its first reading.
            if not lane["removed"] and (sign != "queue_depth_unavailable" or lane["depth_error"]):
                found.append((cause, key, sign))
    yield from sorted(found, key=lambda each: LASTING.index(each[0]))
    for cause in STATES:
        yield from ((cause, key, cause.code) for key, lane in lanes.items() if lane.get(cause.code))


def _words(sign: str, key: Lane, lane: Document) -> str:
    if sign not in _BY_SIGN:
        state = lane[sign]
        return str(state.get("text", "") if isinstance(state, dict) else state)
    issue = {"code": sign, "supervisor": key[0], "queue": key[1]}
    words = describe(issue, {"pool_status": [lane]}).removeprefix(f"{key[0]}/{key[1]}: ")
    crashed = _BY_SIGN[sign].code == "workers_crashing" and lane["last_incident"]
    return f"{words}; {lane['last_incident']}" if crashed and lane["last_incident"] not in words else words


def _is_paused(incident: _Incident, assessed: Document, lanes: dict[Lane, Document]) -> bool:
    by_name = all(lanes.get(key, {}).get("pool_paused") for key in incident.lanes)
    return incident.cause in LASTING and (assessed["state"] != "running" or by_name)


def _is_remembered(incident: _Incident, now: float) -> bool:
    longest = {"doubtful": incident.calm, "open": math.inf, "over": incident.calm + LONGEST_CALM_SECONDS}
    return now - incident.seen_at < longest[incident.state]
