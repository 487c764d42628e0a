"""Goes on watching a release once it runs, until each of the usual kinds of job has succeeded on it.

It only tells. The web tier and the migrations have moved on by then, so going back is the operator's call.
"""

from attrs import define, field
from msgspec import Struct

from queen.supervisor.policy.actions import Emit, about
from queen.supervisor.policy.deploys.canary import evidence
from queen.supervisor.policy.deploys.comparison import Comparison
from queen.supervisor.policy.observed.tries import KindId
from queen.supervisor.policy.workers.crew import Crew

PROBATION_SECONDS = 86_400


class ProbationRecord(Struct, frozen=True):
    """For the next master. `since` is on the wall clock."""

    pool: str
    queue: str
    release: str | None
    previous: str | None
    since: float
    unseen: tuple[str, ...]
    blamed: dict[str, str]


@define(eq=False)
class Probation:
    """Of one crew's version."""

    comparison: Comparison
    previous: str | None
    since: float
    # For each kind that it has broken, the evidence.
    blamed: dict[KindId, str] = field(factory=dict)

    @property
    def release(self) -> str | None:
        return self.comparison.version.launch.release

    def update(self, crew: Crew, emit: Emit, now: float) -> bool:
        """Returns whether it goes on."""
        kinds, name = (
            crew.version.program.kinds,
            f"release {self.release}" if self.release else "the new code",
        )
        self.blamed = {
            id: words
            for id, words in self.blamed.items()
            if not ((k := kinds.get(id)) and k.counts.succeeded)
        }
        self.comparison.update()
        if new := [kind for kind in self.comparison.broken(unseen_only=True) if kind.id not in self.blamed]:
            words = f"since its deploy, {name} has {evidence(new)}"
            self.blamed |= dict.fromkeys((kind.id for kind in new), words)
            fields = {"kind": new[0].id.name, "release": self.release}
            emit(about(crew.queue_id(new[0].id.queue), "error", "release_blamed", words, **fields))
        if self.comparison.is_proven() and not self.blamed:
            words = f"each usual kind of job has now succeeded on {name}"
            emit(about(crew.id, "info", "release_proven", words, release=self.release))
            return False
        return bool(self.blamed) or now - self.since < PROBATION_SECONDS
