"""Carries the useful sizes from a fleet's first master, which runs the trials, to the others."""

import math
from collections.abc import Mapping

from queen.supervisor.broker import membership, useful_sizes
from queen.supervisor.broker.client import BrokerError
from queen.supervisor.config.budget import MEMBERSHIP
from queen.supervisor.master.fleet import FLEET_CALLS_PER_SECOND, Membership, Writer
from queen.supervisor.master.interfaces import IFleet
from queen.supervisor.master.loops import Trouble
from queen.supervisor.reactor import IReactor

# A trial waits until all the masters have followed it, so they look often. An idle fleet makes no call.
EVERY_SECONDS = 1


class FleetSizes(Writer):
    def __init__(self, reactor: IReactor, policy: IFleet, fleet: Membership) -> None:
        super().__init__(
            reactor, policy, Trouble("useful_sizes", "useful sizes are being shared again"), MEMBERSHIP
        )
        self._sizes, self._fleet, self.next_tick = policy, fleet, -math.inf
        self._published: dict[str, Mapping[str, int]] = {}

    def on_tick(self, now: float) -> None:
        self.next_tick = now + max(EVERY_SECONDS, self._fleet.replicas / FLEET_CALLS_PER_SECOND)
        if self._fleet.replicas > 1:
            self._submit(self._exchange)

    async def _exchange(self) -> None:
        config, following = self._policy.config, self._sizes.pools_that_follow()
        # An empty table is written once, to end a limit sooner than its lifetime would.
        own = {
            name: sizes
            for name, sizes in self._sizes.useful_sizes().items()
            if sizes or self._published.get(name)
        }
        if config.coordination is None or not (own or following):
            return
        scopes = {
            name: membership.scope_of(config.connections[p.connection], p) for name, p in config.pools.items()
        }
        to_publish, to_read = {scopes[name]: own[name] for name in own}, [scopes[name] for name in following]
        try:
            read = await useful_sizes.exchange(
                self._client(config.coordination.connection), config.coordination, to_publish, to_read
            )
        except BrokerError as error:
            self._failed(error, f"cannot share the pools' useful sizes ({error}); the last ones hold")
            return
        self._succeeded()
        self._published = own
        for name, sizes in zip(following, read, strict=True):
            self._sizes.fleet_limits_read(name, sizes)
