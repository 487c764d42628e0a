"""The releases that have run, as the next master must know them: which to go back to, and which not."""

import os
from collections.abc import Collection

from msgspec import Struct, field
from msgspec.structs import replace

from queen.supervisor.config.links import Targets, target_of

# Deploy tools keep about this many releases.
MOST_EARLIER = 10


class Lineage(Struct, frozen=True):
    running: Targets = field(default_factory=dict)
    # The good ones before it, the latest last.
    earlier: tuple[Targets, ...] = ()
    # Whether jobs that worked before fail on the running one.
    blamed: bool = False
    # Directories that the operator has rolled back from. Only `restart` deploys one again.
    left: tuple[str, ...] = ()
    # The link was moved back, and followed. A rollback that comes next is meant for that same step.
    returned: bool = False

    def advanced_to(self, targets: Targets) -> "Lineage":
        if agree(targets, self.running) and self.running:
            return replace(self, running=targets)
        # A return to an earlier release, by whatever means, gives up those after it.
        known = [place for place, each in enumerate(self.earlier) if each == targets]
        good = (self.running,) if self.running and not self.blamed else ()
        earlier = self.earlier[: known[0]] if known else (*self.earlier, *good)
        left = tuple(each for each in self.left if each not in targets.values())
        return Lineage(targets, earlier[-MOST_EARLIER:], False, left, returned=bool(known))

    def rolled_back_to(self, targets: Targets, linked: Targets) -> "Lineage":
        moved = [link for link in self.running if targets.get(link) != self.running[link]]
        given_up = {
            *self.left,
            *(each[link] for each in (self.running, linked) for link in moved if link in each),
        }
        given_up -= set(targets.values())
        earlier = tuple(
            each for each in self.earlier if not given_up & set(each.values()) and each != targets
        )
        return Lineage(targets, earlier, False, tuple(sorted(filter(os.path.isdir, given_up))))

    def instead(self) -> dict[str, str]:
        """For each link that still points to a release that was rolled back, the one that runs instead."""
        return {
            link: target
            for link, target in self.running.items()
            if target_of(link) in self.left and os.path.isdir(target)
        }

    def previous(self, links: Collection[str]) -> Targets | None:
        """What would run if those of `links` that moved last were put back."""
        for each in reversed(self.earlier):
            if moved := {
                link: each[link] for link in links if each.get(link) not in (None, self.running[link])
            }:
                return {**self.running, **moved}
        return None


def agree(linked: Targets, known: Targets | None) -> bool:
    """A new configuration may have other links, so only those that both have count."""
    return known is not None and all(known.get(link, target) == target for link, target in linked.items())


def names_of(releases: Collection[str]) -> str:
    return ", ".join(sorted(set(map(os.path.basename, releases))))
