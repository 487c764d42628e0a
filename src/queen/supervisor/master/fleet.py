"""This master's part in a fleet: its membership, and its status for other hosts to read."""

import math
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from attrs import evolve
from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import Logger

from queen.supervisor.broker import kv, membership, remote_status
from queen.supervisor.broker.client import Broker, BrokerError, Rejected
from queen.supervisor.config import model
from queen.supervisor.config.budget import HEARTBEAT, MEMBERSHIP, own_lifetime
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.interfaces import IView
from queen.supervisor.master.loops import FAULT, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.observations import ALONE, Share
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import IReactor, Timer
from queen.supervisor.state.documents import Document
from queen.supervisor.state.status import Identity

# The broker allows a tenant 100 writing calls a second. Membership and remote status each keep a fleet to
# this many by calling less often, as far as their lifetimes allow.
FLEET_CALLS_PER_SECOND = 40
# So that one lost call is not taken for a death.
CALLS_PER_LIFETIME = 3
# Masters that started together would otherwise call together for ever.
SCATTER = 0.4
# A status that comes this much before it is due is not left for the next one, a whole poll later.
EARLY_SECONDS = 0.1
# How long a shutdown waits for the last write.
LAST_WRITE_SECONDS = 1

log = Logger()


def spaced(least: float, calls: float, lifetime: float, chance: random.Random) -> float:
    """Seconds until the next turn, in a fleet whose masters make `calls` between them in one."""
    usual = min(calls / FLEET_CALLS_PER_SECOND, lifetime / CALLS_PER_LIFETIME)
    return max(least, usual * chance.uniform(1 - SCATTER, 1 + SCATTER))


class Writer(Part):
    """Makes one call at a time, so that a later write cannot be overtaken by an earlier one."""

    def __init__(self, reactor: IReactor, policy: IView, trouble: Trouble, lifetime_key: str) -> None:
        self._reactor, self._policy = reactor, policy
        self._trouble, self._lifetime_key = trouble, lifetime_key
        self._broker: Broker | None = None
        self._next: Callable[[], Awaitable[None]] | None = None
        self._writing: Deferred[None] | None = None
        self._chance = random.Random()
        self._crowded = self._rate_limited = False

    def stopService(self) -> Deferred[None] | None:
        return self._writing and self._writing.addTimeout(LAST_WRITE_SECONDS, self._reactor)

    def _submit(self, write: Callable[[], Awaitable[None]]) -> None:
        """Of those that come while a call is out, only the last is made."""
        self._next = write
        if self._writing is None or self._writing.called:
            self._writing = Deferred.fromCoroutine(self._write_all())

    async def _write_all(self) -> None:
        while self._next:
            write, self._next = self._next, None
            try:
                await write()
            except CancelledError:
                return
            except Exception:
                log.failure(FAULT)

    def _client(self, connection: model.Connection) -> Broker:
        timeout = self._policy.config.http_timeout
        if self._broker is None or (self._broker.connection, self._broker.timeout) != (connection, timeout):
            if self._broker:
                self._broker.close()
            self._broker = Broker(self._reactor, connection, timeout)
        return self._broker

    def _lifetime(self, configured: int, calls: int, least: int = 0) -> int:
        """No longer than this master needs, so that its death is noticed soon. A large fleet needs more."""
        needed = max(least, calls * CALLS_PER_LIFETIME / FLEET_CALLS_PER_SECOND)
        return own_lifetime(self._policy.config, self._lifetime_key, configured, needed)

    def _pause(self, least: int, calls: int, lifetime: int) -> float:
        crowded = calls > FLEET_CALLS_PER_SECOND * max(least, lifetime / CALLS_PER_LIFETIME)
        if crowded and not self._crowded:
            log.warn(
                "this fleet is too large for {key} = {lifetime} and may meet the broker's limit on "
                "key/value writes; raise it to {enough}",
                event="fleet_crowded",
                key=self._lifetime_key,
                lifetime=lifetime,
                enough=math.ceil(calls * CALLS_PER_LIFETIME / FLEET_CALLS_PER_SECOND),
            )
        self._crowded = crowded
        # A 429 means that the fleet may be larger than it was last counted.
        return spaced(least, math.inf if self._rate_limited else calls, lifetime, self._chance)

    def _failed(self, error: BrokerError, message: str) -> None:
        self._rate_limited = any(
            isinstance(cause, Rejected) and cause.status == 429 for cause in error.causes
        )
        self._trouble.report(message)

    def _succeeded(self) -> None:
        self._rate_limited = False
        self._trouble.clear()


class Membership(Writer):
    def __init__(self, reactor: IReactor, policy: Engine, identity: Identity) -> None:
        super().__init__(reactor, policy, Trouble("coordination", "coordination works again"), MEMBERSHIP)
        # As last counted. A pause or an outage is no reason to call more often, so neither resets it.
        self.replicas = 1
        self._identity, self._engine = identity, policy
        self._shares: dict[str, Share] = {}
        self._joined: set[str] = set()
        self._joined_under: model.Coordination | None = None
        self._heard_at = -math.inf
        self._timer = Timer(reactor, self.on_change)

    def on_change(self) -> None:
        self._timer.cancel()
        if (settings := self._settings()) and (calls := self._fleet_calls()):
            self._timer.within(self._pause(self._policy.config.poll_interval, calls, settings.ttl))
        self._submit(self._update)

    startService = on_change

    def _fleet_calls(self) -> int:
        return self.replicas * math.ceil(len(set(self._scopes().values())) / membership.SCOPES_PER_CALL)

    def _settings(self) -> model.Coordination | None:
        settings = self._policy.config.coordination
        return settings and evolve(settings, ttl=self._lifetime(settings.ttl, self._fleet_calls()))

    def _scopes(self) -> dict[str, str]:
        """By pool, for the coordinated pools that are taking work."""
        config, paused = self._policy.config, self._engine.paused_pools
        if config.coordination is None or self._policy.state != "running":
            return {}
        return {
            name: membership.scope_of(config.connections[pool.connection], pool)
            for name, pool in config.pools.items()
            if name not in paused and _is_divided(pool)
        }

    async def _update(self) -> None:
        settings, scopes = self._settings(), self._scopes()
        for name, pool in self._policy.config.pools.items():
            if self._shares.get(name, ALONE) != ALONE and (settings is None or not _is_divided(pool)):
                self._apply({name: ALONE})
        # Such a pool keeps trying at its last share, while the other masters cover that too.
        unfit = self._engine.unfit_pools()
        scopes = {name: scope for name, scope in scopes.items() if name not in unfit}
        await self._leave_all_but(set(scopes.values()), settings)
        if settings and scopes:
            await self._announce(scopes, settings)

    async def _leave_all_but(self, wanted: set[str], settings: model.Coordination | None) -> None:
        old = self._joined_under
        same_list = settings and old and _place_of(settings) == _place_of(old)
        left = self._joined - wanted if same_list else self._joined
        self._joined, self._joined_under = wanted, settings
        if old and left:
            # If this fails the keys expire by themselves.
            with suppress(BrokerError):
                await membership.leave(self._client(old.connection), old, left, self._identity.instance_id)

    async def _announce(self, scopes: dict[str, str], settings: model.Coordination) -> None:
        broker, me = self._client(settings.connection), self._identity
        distinct = sorted(set(scopes.values()))
        try:
            shares = await membership.announce(broker, settings, distinct, me.instance_id, me.hostname)
        except BrokerError as error:
            self._failed(
                error,
                f"coordination failed ({error}); the last shares hold for {settings.ttl} s "
                "(coordination.ttl), then this master sizes as if alone",
            )
            if self._reactor.seconds() - self._heard_at >= settings.ttl:
                self._apply(dict.fromkeys(scopes, ALONE))
        else:
            self._succeeded()
            self._heard_at = self._reactor.seconds()
            self.replicas = max(share.replicas for share in shares.values())
            self._apply({name: shares[scope] for name, scope in scopes.items()})

    def _apply(self, shares: dict[str, Share]) -> None:
        self._shares.update(shares)
        for name, share in shares.items():
            self._engine.share_changed(name, share)


def _is_divided(pool: model.Pool) -> bool:
    """A fixed size is each host's own, but a rate is the whole fleet's."""
    return pool.balance != "simple" or any(limits.per_second for limits in pool.limits.values())


def _place_of(settings: model.Coordination) -> tuple[str, frozenset[str]]:
    return settings.namespace, frozenset(settings.connection.urls)


class RemoteStatus(Writer):
    def __init__(self, reactor: IReactor, policy: IView, fleet: Membership) -> None:
        trouble = Trouble("remote_status", "the remote status is being published again")
        super().__init__(reactor, policy, trouble, HEARTBEAT)
        self._fleet = fleet
        self._state: str | None = None
        self._due = -math.inf

    def on_status(self, status: Document) -> None:
        config, now = self._policy.config, self._reactor.seconds()
        settings = config.remote_status
        if settings is None or (status["state"] == self._state and now < self._due - EARLY_SECONDS):
            return
        replicas = self._fleet.replicas
        lifetime = self._lifetime(
            config.heartbeat_timeout, replicas, 2 * (settings.interval + config.poll_interval)
        )
        # The next status after the due time may be a third of the timeout later, and must still be in time.
        least = min(settings.interval, lifetime * 2 // 3 - 1)
        self._state = status["state"]
        self._due = now + self._pause(least, replicas, lifetime)
        self._submit(partial(self._put, {**status, remote_status.LIFETIME: lifetime}, settings))

    async def instances(self) -> list[Document]:
        settings = self._policy.config.remote_status
        if settings is None:
            raise Refused(remote_status.NOT_CONFIGURED)
        try:
            return await remote_status.list_instances(self._client(settings.connection), settings)
        except BrokerError as error:
            raise Refused(f"cannot list the fleet: {error}") from None

    async def _put(self, status: Document, settings: model.RemoteStatus) -> None:
        try:
            await kv.call(self._client(settings.connection), remote_status.operations_for(status, settings))
        except BrokerError as error:
            self._failed(error, f"cannot publish the remote status ({error}); supervision is not affected")
        else:
            self._succeeded()
