"""This master's part in a fleet: its membership, and its status for other hosts to read."""

import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from twisted.internet.defer import CancelledError, Deferred

from queen.supervisor.broker import kv, membership, remote_status
from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.config.model import Connection
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.loops import Loop, Trouble
from queen.supervisor.policy.observations import ALONE, Share
from queen.supervisor.policy.roll import Refused
from queen.supervisor.state.documents import Document
from queen.supervisor.state.status import Identity

# The broker allows a tenant 100 writing calls a second. Membership and remote status each keep a fleet to
# this many by calling less often, as far as their lifetimes allow.
FLEET_CALLS_PER_SECOND = 40
# So that one lost call is not taken for a death.
CALLS_PER_LIFETIME = 3


def spaced(interval: float, replicas: int, lifetime: float) -> float:
    return max(interval, min(replicas / FLEET_CALLS_PER_SECOND, lifetime / CALLS_PER_LIFETIME))


class _Writer:
    """Makes one call at a time, so that a later word cannot be overtaken by an earlier one."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._policy = engine, engine.policy
        self._broker: Broker | None = None
        self._call: Deferred[None] | None = None

    @property
    def _busy(self) -> bool:
        return self._call is not None and not self._call.called

    async def finished(self) -> None:
        while self._call is not None and self._busy:
            await self._call

    def _client(self, connection: Connection) -> Broker:
        timeout = self._policy.config.http_timeout
        if self._broker is None or (self._broker.connection, self._broker.timeout) != (connection, timeout):
            if self._broker:
                self._broker.close()
            self._broker = Broker(self._engine.reactor, connection, timeout)
        return self._broker

    def _replace_call(self, work: Coroutine[Any, Any, None]) -> None:
        async def quietly() -> None:
            with suppress(CancelledError):
                await work

        if self._call is not None and self._busy:
            self._call.cancel()
        self._call = Deferred.fromCoroutine(quietly())


class Membership(_Writer):
    def __init__(self, engine: Engine, identity: Identity) -> None:
        super().__init__(engine)
        self.replicas = 1
        self._identity = identity
        self._loop = Loop(engine.reactor, self._beat)
        self._trouble = Trouble("coordination", "coordination works again")
        self._joined: set[str] = set()
        self._heard_at = -math.inf

    def refresh(self) -> None:
        """At the start, and whenever the state or the configuration has changed."""
        if self._policy.config.coordination:
            self._replace_call(self._update())
            self._keep_pace()
        else:
            self._loop.stop()
            self._apply({})

    def stop(self) -> None:
        self._loop.stop()

    def _beat(self) -> None:
        if not self._busy:
            self._replace_call(self._update())

    def _keep_pace(self) -> None:
        config = self._policy.config
        if config.coordination:
            calls = self.replicas * max(1, math.ceil(len(self._joined) / membership.SCOPES_PER_CALL))
            self._loop.start(round(spaced(config.poll_interval, calls, config.coordination.ttl)), now=False)

    def _scopes(self) -> dict[str, str]:
        """By pool, for the pools that are taking work."""
        config, pools = self._policy.config, self._policy.layout.pools
        return {
            name: membership.scope_of(config.connections[pool.config.connection], pool.config)
            for name, pool in pools.items()
            if self._policy.state == "running" and not pool.paused and pool.config.balance != "simple"
        }

    async def _update(self) -> None:
        settings, me = self._policy.config.coordination, self._identity
        if settings is None:
            return
        broker, wanted = self._client(settings.connection), set(self._scopes().values())
        self._joined |= wanted
        if left := self._joined - wanted:
            # If this fails the keys expire by themselves.
            with suppress(BrokerError):
                await membership.leave(broker, settings, left, me.instance_id)
            self._joined -= left
        try:
            shares = await membership.announce(broker, settings, sorted(wanted), me.instance_id, me.hostname)
        except BrokerError as error:
            self._trouble.report(
                f"coordination failed ({error}); the last shares hold for {settings.ttl} s "
                "(coordination.ttl), then this master sizes as if alone"
            )
            if self._engine.now() - self._heard_at >= settings.ttl:
                self._apply({})
        else:
            self._trouble.clear()
            self._heard_at = self._engine.now()
            self._apply(shares)
            self._keep_pace()

    def _apply(self, shares: dict[str, Share]) -> None:
        self.replicas = max((share.replicas for share in shares.values()), default=1)
        for name, scope in self._scopes().items():
            self._policy.share_changed(name, shares.get(scope, ALONE))
        self._engine.settle_soon()


class RemoteStatus(_Writer):
    def __init__(self, engine: Engine, fleet: Membership) -> None:
        super().__init__(engine)
        self._fleet = fleet
        self._trouble = Trouble("remote_status", "the remote status is being published again")
        self._state: str | None = None
        self._due = -math.inf

    def published(self, status: Document) -> None:
        config, now = self._policy.config, self._engine.now()
        settings = config.remote_status
        if settings is None or (status["state"] == self._state and (now < self._due or self._busy)):
            return
        # Heartbeats come a moment early or late; missing one by that moment would double the interval.
        interval = spaced(settings.interval, self._fleet.replicas, config.heartbeat_timeout)
        self._state, self._due = status["state"], max(self._due, now - 0.1) + interval
        self._due = min(self._due, now + interval)
        self._replace_call(
            self._put(self._client(settings.connection), remote_status.operations_for(status, settings))
        )

    async def instances(self) -> list[Document]:
        settings = self._policy.config.remote_status
        if settings is None:
            raise Refused(remote_status.NOT_CONFIGURED)
        try:
            return await remote_status.list_instances(
                self._client(settings.connection), settings, time.time()
            )
        except BrokerError as error:
            raise Refused(f"cannot list the fleet: {error}") from None

    async def _put(self, broker: Broker, operations: list[kv.Operation]) -> None:
        try:
            await kv.call(broker, operations)
        except BrokerError as error:
            self._trouble.report(f"cannot publish the remote status ({error}); supervision is not affected")
        else:
            self._trouble.clear()
