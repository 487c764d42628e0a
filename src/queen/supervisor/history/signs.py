"""What a status shows to be wrong at one moment, by queue and by kind of job. There is no I/O."""

import math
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
    found: dict[tuple[Cause, Lane], Sign] = {}
    for issue in assessed["processing_health_issues"]:
        if cause := _BY_SIGN.get(code := issue["code"]):
            lane = lanes[key := (issue["supervisor"], issue["queue"])]
            # A depth is also unavailable before its first reading.
            if not lane["removed"] and (code != "queue_depth_unavailable" or lane["depth_error"]):
                gravity = lane["oldest_wait_seconds"] or 0 if code == "long_wait" else 0
                found.setdefault((cause, key), Sign(cause, key, about_lane(code, lane), gravity))
    yield from sorted(found.values(), key=lambda sign: LASTING.index(sign.cause))
    for cause in STATES:
        for key, lane in lanes.items():
            if state := lane.get(cause.code):
                yield Sign(cause, key, str(state.get("text", "") if isinstance(state, dict) else state))


def _kind_sign(key: KindKey, kind: Document, status: Document) -> Sign:
    trouble, blamed = kind["trouble"], key[2] in (status.get("probation") or {}).get("blamed", ())
    counts = trouble["failed"], trouble["put_back"], trouble["dead"]
    cost = Cost(*key, *counts, kind["error"], bool(kind["held"]), blamed)
    sign = Sign(OF_KINDS[f"jobs_{trouble['code']}"], key[:2], cost=cost, since=trouble["since"])
    if trouble["code"] != "hanging":
        return sign
    usual = duration(kind["runtime_seconds"] or 0)
    words = f"{kind['running']} running, and none has succeeded since; they usually take {usual}"
    return sign._replace(text=words, gravity=kind["running"])


class KindSigns:
    """A kind's trouble lasts until that kind succeeds, even where a later status knows nothing of it."""

    def __init__(self) -> None:
        # With when the status last showed each.
        self._signs: dict[KindKey, tuple[Sign, float]] = {}
        # Troubles that began while a deploy was on trial, and when.
        self._suspects: dict[KindKey, float] = {}
        self._refused = (-math.inf, -math.inf, -math.inf)
        # No new trouble shows before this.
        self.gathers_until = -math.inf
        # Those that the last status made it give up on, with no success.
        self.forgotten: list[KindKey] = []

    def refused(self, began: float, ended: float, now: float) -> None:
        """A deploy was tried between these Unix times, in vain."""
        self._refused = began, ended, now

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
            since = kind["trouble"]["since"]
            if key in self._signs or not (
                now < self.gathers_until or self._is_a_trials(key, since, status, key in work, now)
            ):
                self._signs[key] = _kind_sign(key, kind, status), now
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

    def _is_a_trials(self, key: KindKey, since: float, status: Document, has_run: bool, now: float) -> bool:
        """Whether the workers of a release that is on trial, or was refused, may be all that is wrong."""
        began, ended, ended_at = self._refused
        # The status gives whole seconds.
        if began - 1 <= since <= ended + 1:
            return not (has_run and now - ended_at > STRAGGLER_SECONDS)
        on_trial = (status.get("roll") or {}).get("unproven")
        return bool(on_trial) and now - self._suspects.setdefault(key, now) < TRIAL_SECONDS
