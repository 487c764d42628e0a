"""Compares each kind of job on a crew's new version with the same kind on the old.

The new version has broken a kind if that kind worked before, now misses more than its usual share allows, and
nothing shows that the old version would fail it too. The same holds for all the kinds together while none has
succeeded, so that a release that breaks everything is caught within a few jobs of any kinds.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.observed.tries import OTHER, UNNAMED, KindId
from queen.supervisor.policy.observed.usual import FEWEST_MISSES, Usual
from queen.supervisor.policy.workers.crew import Crew, Version

# The usual kinds are those that succeeded within this long before the deploy.
USUAL_SECONDS = 86_400


class Before(NamedTuple):
    usual: Usual
    succeeded_at: float


class Witness(NamedTuple):
    """Misses that the new version cannot have caused."""

    kind: KindId
    since: float
    error: str
    in_trouble: bool


class Comparison:
    def __init__(self, crew: Crew, old: Crew | None, now: float, only: Collection[str] | None = None) -> None:
        """`old` is the crew that served its queue before. With `only`, the other kinds have been proven."""
        self.version: Version = crew.version
        self._seen, self.old = crew.seen, old.version if old and old.version is not crew.version else None
        kinds = [kind for kind in (old.seen.kinds if old else ()) if kind.id.queue in crew.queue_names]
        self._before = {
            kind.id: Before(kind.usual, kind.succeeded_at)
            for kind in kinds
            if now - kind.succeeded_at < USUAL_SECONDS and (only is None or kind.id.name in only)
        }
        self._troubled = [_witness(kind, kind.trouble.since, True) for kind in kinds if kind.trouble]
        self._dead_before = self.old.program.counts.dead if self.old else 0
        self._pooled = only is None
        # By kind, the misses that have been put down to something else.
        self._excused: dict[KindId, int] = {}

    @property
    def misses(self) -> int:
        """Those that may be the new version's fault."""
        return sum(map(self._misses_of, self.version.program.kinds))

    @property
    def dead_on_old(self) -> int:
        return self.old.program.counts.dead - self._dead_before if self.old else 0

    def unseen(self) -> list[str]:
        """The usual kinds that have yet to succeed on it."""
        program = self.version.program
        names = [id.name for id in self._before if not ((k := program.kinds.get(id)) and k.counts.succeeded)]
        return [name for name in names if name not in (UNNAMED, OTHER)]

    def is_proven(self) -> bool:
        return not self.unseen() and (self.version.program.counts.succeeded > 0 or not self._pooled)

    def update(self) -> None:
        suspects = [kind for kind in self.version.program.kinds if self._misses_of(kind)]
        witnesses = list(self._witnesses()) if suspects else []
        for kind in suspects:
            if any(self._explains(witness, kind) for witness in witnesses):
                self._excused[kind.id] = kind.counts.missed

    def broken(self, *, unseen_only: bool) -> list[Kind]:
        """Once a kind has succeeded and time has passed, a fault is more likely to have some other cause."""
        program = self.version.program
        suspects = [kind for kind in program.kinds if self._misses_of(kind)]
        if suspects and self._pooled and not program.counts.succeeded:
            usual = max(map(self._usual, suspects), key=lambda each: each.share)
            if usual.is_exceeded(self.misses):
                return suspects
        return [
            kind
            for kind in suspects
            if self._known(kind.id) and not (unseen_only and kind.counts.succeeded)
            if self._usual(kind).is_exceeded(self._misses_of(kind), kind.counts.succeeded)
        ]

    def cured(self) -> list[Kind]:
        """Kinds that the old version keeps failing, and that have since succeeded on the new."""
        return [
            new
            for old in (self.old.program.kinds if self.old else ())
            if old.usual.is_exceeded(len(old.run)) and (new := self.version.program.kinds.get(old.id))
            if new.succeeded_at > old.run[0]
        ]

    def _misses_of(self, kind: Kind) -> int:
        return kind.counts.missed - self._excused.get(kind.id, 0)

    def _known(self, id: KindId) -> Before | None:
        """Old workers may have given no names."""
        return self._before.get(id) or self._before.get(KindId(id.queue, UNNAMED))

    def _usual(self, kind: Kind) -> Usual:
        """Old workers that are still running may have begun to miss more."""
        known, old = self._known(kind.id), self.old.program.kinds.get(kind.id) if self.old else None
        found = [each.usual for each in (known, old) if each] or [Usual()]
        return max(found, key=lambda usual: usual.missed / (usual.succeeded + usual.missed))

    def _witnesses(self) -> Iterator[Witness]:
        old = [kind for kind in (self.old.program.kinds if self.old else ()) if kind.run]
        proven = [kind for kind in self.version.program.kinds if kind.run and kind.counts.succeeded]
        for witness in (
            *self._troubled,
            *(_witness(kind, kind.run[0], len(kind.run) >= FEWEST_MISSES - 1) for kind in old),
            *(_witness(kind, kind.run[0], False) for kind in proven),
        ):
            present = self._seen.kinds.get(witness.kind)
            if present is None or present.succeeded_at < witness.since:
                yield witness

    def _explains(self, witness: Witness, kind: Kind) -> bool:
        alike = witness.error == kind.cause
        if witness.kind in (kind.id, KindId(kind.id.queue, UNNAMED)):
            on_new = kind.counts.succeeded and not witness.in_trouble and witness.since in kind.run
            return not on_new and (witness.in_trouble or alike)
        # A rare kind may not have run since a service that it shares went down.
        known = self._known(kind.id)
        return alike and bool(witness.error) and (known is None or known.succeeded_at < witness.since)


def _witness(kind: Kind, since: float, in_trouble: bool) -> Witness:
    return Witness(kind.id, since, kind.cause, in_trouble)
