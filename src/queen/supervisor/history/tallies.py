"""Turns the status's totals for each kind of job into what has happened since the last status."""

from operator import itemgetter, sub

from queen.supervisor.history.values import OTHER, KindKey, Lane, Work, added, lanes_of
from queen.supervisor.state.documents import Document

_totals_of = itemgetter(*Work._fields)


class Tallies:
    def __init__(self) -> None:
        self._totals: dict[Lane, dict[str, Work]] = {}

    def advance(self, status: Document) -> dict[KindKey, Work]:
        """Only the kinds that have done something."""
        known, self._totals = self._totals, {}
        found: dict[KindKey, Work] = {}
        for key, lane in lanes_of(status).items():
            before = known.get(key, {})
            totals = {kind["name"]: Work._make(_totals_of(kind)) for kind in lane.get("kinds", ())}
            self._totals[key] = totals
            if totals == before:
                continue
            new = {name: _since(before.get(name, Work()), each) for name, each in totals.items()}
            if new.pop(OTHER, None) is not None:
                # A kind that is folded away takes its totals to `other`, and those are not news.
                whole = _since(added(before.values()), added(totals.values()))
                new[OTHER] = Work._make(max(0, each) for each in map(sub, whole, added(new.values())))
            found |= {(*key, name): work for name, work in new.items() if any(work[:4])}
        return found


def _since(before: Work, after: Work) -> Work:
    """Totals that have fallen have begun again."""
    rise = Work._make(map(sub, after, before))
    return after if min(rise[:4]) < 0 else rise
