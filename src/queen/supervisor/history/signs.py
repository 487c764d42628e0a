"""What a status shows to be wrong at one moment, by queue and by kind of job. There is no I/O."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queen.supervisor.history.causes import LASTING, OF_KINDS, STATES, Cause
from queen.supervisor.history.values import Cost, Event, KindKey, Lane, Work
from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document
from queen.supervisor.state.issues import about_lane

# A deploy's trial may keep a kind's trouble untold for this long. A refusal then tells of it instead.
TRIAL_SECONDS = 10
# The last failures of a refused release's workers arrive within this long.
STRAGGLER_SECONDS = 3
# A kind that has neither failed nor succeeded for this long may never run again.
FORGET_SECONDS = 86400
NAMED_KINDS = 3

_BY_SIGN = {sign: cause for cause in LASTING for sign in cause.signs}


class Sign(NamedTuple):
    cause: Cause
    lane: Lane
    text: str = ""
    # An incident keeps the text of its worst moment, and of the latest among equals.
    gravity: float = 0
    # For a kind's trouble: what it has cost so far, and when it began.
    cost: Cost | None = None
    since: float | None = None


def queue_signs(assessed: Document, lanes: Mapping[Lane, Document]) -> Iterator[Sign]:
    """In order of rank."""
    found = {}
    for issue in assessed["processing_health_issues"]:
        if cause := _BY_SIGN.get(code := issue["code"]):
            lane = lanes[key := (issue["supervisor"], issue["queue"])]
            if code == "long_wait":
                found[cause, key] = Sign(cause, key, _wait_words(lane), lane["oldest_wait_seconds"] or 0)
            # A depth is also unavailable before its first reading.
            elif not lane["removed"] and (code != "queue_depth_unavailable" or lane["depth_error"]):
                found.setdefault((cause, key), Sign(cause, key, about_lane(code, lane)))
    yield from sorted(found.values(), key=lambda sign: LASTING.index(sign.cause))
    for cause in STATES:
        for key, lane in lanes.items():
            if state := lane.get(cause.code):
                yield Sign(cause, key, str(state.get("text", "") if isinstance(state, dict) else state))


def _wait_words(lane: Document) -> str:
    waits = [
        (kind["wait_seconds"], kind["name"])
        for kind in lane["kinds"]
        if kind["name"] and kind["wait_seconds"]
    ]
    longest = ", ".join(
        f"{name} {duration(wait)}" for wait, name in sorted(waits, reverse=True)[:NAMED_KINDS]
    )
    return about_lane("long_wait", lane) + f"; recent jobs waited: {longest}" * bool(longest)


class KindSigns:
    """A kind's trouble lasts until that kind succeeds, even where a later status knows nothing of it."""

    def __init__(self) -> None:
        # With when the status last showed each.
        self._signs: dict[KindKey, tuple[Sign, float]] = {}
        # Troubles that began while a deploy was on trial, and when.
        self._suspects: dict[KindKey, float] = {}
        self._trial_at = 0.0
        # Those that the last status made it give up on, with no success.
        self.forgotten: list[KindKey] = []

    def recall(self, event: Event, now: float) -> None:
        """From an earlier master."""
        for lane in event.lanes:
            cost = Cost(*lane, event.job or "")
            self._signs[cost.key] = Sign(OF_KINDS[event.code], lane, cost=cost), now

    def observe(
        self,
        status: Document,
        lanes: Mapping[Lane, Document],
        kinds: Mapping[KindKey, Document],
        work: Mapping[KindKey, Work],
        now: float,
    ) -> list[Sign]:
        troubled = {key: kind for key, kind in kinds.items() if kind["trouble"]}
        self._suspects = {key: at for key, at in self._suspects.items() if key in troubled}
        for key, kind in troubled.items():
            if key in self._signs or not self._is_a_trials(key, status, key in work, now):
                trouble = kind["trouble"]
                cost = Cost(*key, trouble["failed"], trouble["put_back"], trouble["dead"], kind["error"])
                cost = cost._replace(held=bool(kind["held"]))
                cause = OF_KINDS[f"jobs_{trouble['code']}"]
                self._signs[key] = Sign(cause, key[:2], cost=cost, since=trouble["since"]), now
        self.forgotten = []
        for key, (_, at) in [each for each in self._signs.items() if each[0] not in troubled]:
            lane = lanes.get(key[:2])
            # An old Laravel provider does not tell of successes, so the status has to be believed.
            if (key in work and work[key].succeeded) or (lane and lane.get("provider") == "old"):
                del self._signs[key]
            elif not lane or now - at > FORGET_SECONDS:
                del self._signs[key]
                self.forgotten.append(key)
        return [sign for sign, _ in self._signs.values()]

    def _is_a_trials(self, key: KindKey, status: Document, has_run: bool, now: float) -> bool:
        """Whether the workers of a release that is on trial, or was refused, may be all that is wrong."""
        if (status.get("roll") or {}).get("unproven"):
            self._trial_at = now
            return now - self._suspects.setdefault(key, now) < TRIAL_SECONDS
        goes_on = has_run and now - self._trial_at > STRAGGLER_SECONDS
        return key in self._suspects and bool(status.get("refused")) and not goes_on
