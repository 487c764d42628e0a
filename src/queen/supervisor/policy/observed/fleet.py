"""This master's place among those that serve one pool."""

from attrs import define

from queen.supervisor.policy.observations import ALONE, Share


@define(eq=False)
class ObservedFleet:
    share: Share = ALONE

    def record(self, share: Share) -> None:
        self.share = share
