"""Tells a fleet's masters what each has found out, so that only one of them pays to learn it.

That is each kind of job in trouble, and the useful sizes from the trials that the first master runs.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

from attrs import evolve

from queen.supervisor.broker import membership, troubles, useful_sizes
from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.config.budget import MEMBERSHIP
from queen.supervisor.config.model import Coordination
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.fleet import CALLS_PER_LIFETIME, Membership, Writer, spaced
from queen.supervisor.master.loops import Trouble
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.recollection import TroubleRecord
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document

# Each second of not knowing costs a working master a job or so.
WORKING_SECONDS = 0.5
IDLE_SECONDS = 10
IDLE_AFTER_SECONDS = 60


def _gist(record: TroubleRecord) -> tuple[object, ...]:
    return record.queue, record.name, record.code, record.let_go


class Findings(Writer):
    actions = (Note,)

    def __init__(self, reactor: IReactor, policy: Engine, fleet: Membership, instance_id: str) -> None:
        trouble = Trouble("held_kinds", "failing jobs are being shared with the fleet again")
        super().__init__(reactor, policy, trouble, MEMBERSHIP)
        self._engine, self._fleet, self._me = policy, fleet, instance_id
        self._scopes: dict[str, str] = {}
        # By scope: what the others say, and the gist of what we last said and when.
        self._heard: dict[str, dict[str, troubles.Troubles]] = {}
        self._said: dict[str, tuple[set[tuple[object, ...]], float]] = {}
        self._heard_at = self._worked_at = -math.inf
        self._tries: object = None
        self._published: dict[str, Mapping[str, int]] = {}

    def on_change(self) -> None:
        config = self._policy.config
        pools = config.pools.items()
        self._scopes = {name: membership.scope_of(config.connections[p.connection], p) for name, p in pools}
        self.next_tick = -math.inf if config.coordination else math.inf
        if config.coordination is None:
            self._pass_on({})

    startService = on_change

    def on_action(self, note: Note) -> None:
        if note.event in ("brake_engaged", "brake_lifted") and self._policy.config.coordination:
            self.next_tick = -math.inf

    def on_status(self, status: Document) -> None:
        if self._policy.config.coordination:
            lanes, now = status["pool_status"], self._reactor.seconds()
            tries = [(lane["succeeded"], lane["failed"]) for lane in lanes]
            if tries != self._tries or any(lane["depth"] for lane in lanes):
                if now - self._worked_at >= IDLE_AFTER_SECONDS:
                    self.next_tick = -math.inf
                self._tries, self._worked_at = tries, now

    def on_tick(self, now: float) -> None:
        working = now - self._worked_at < IDLE_AFTER_SECONDS or self._said
        calls = self._fleet.replicas * math.ceil(len(self._scopes) / troubles.SCOPES_PER_CALL)
        least = WORKING_SECONDS if working else IDLE_SECONDS
        self.next_tick = now + spaced(
            least, math.inf if self._rate_limited else calls, self._ttl(), self._chance
        )
        self._submit(self._exchange)

    def _ttl(self) -> int:
        settings = self._policy.config.coordination
        return self._lifetime(settings.ttl, self._fleet.replicas) if settings else 0

    async def _exchange(self) -> None:
        settings, now, ttl = self._policy.config.coordination, self._reactor.seconds(), self._ttl()
        if settings is None:
            return
        scopes, news = sorted(set(self._scopes.values())), self._news(now - ttl / CALLS_PER_LIFETIME)
        try:
            broker = self._client(settings.connection)
            heard = await troubles.exchange(broker, evolve(settings, ttl=ttl), scopes, self._me, news)
        except BrokerError as error:
            self._failed(
                error, f"cannot share failing jobs with the fleet ({error}); each master finds its own"
            )
            if now - self._heard_at >= ttl:
                self._pass_on({})
            return
        self._succeeded()
        self._heard_at = now
        self._said |= {scope: (set(map(_gist, records)), now) for scope, records in news.items()}
        self._said = {scope: said for scope, said in self._said.items() if said[0] and scope in scopes}
        self._pass_on(heard if self._policy.config.coordination else {})
        # The last ones hold. If the store is in trouble, the next turn says so.
        with suppress(BrokerError):
            await self._exchange_sizes(broker, settings)

    async def _exchange_sizes(self, broker: Broker, settings: Coordination) -> None:
        # An empty table is written once, to end a limit sooner than its lifetime would.
        found = {self._scopes[name]: sizes for name, sizes in self._engine.useful_sizes().items()}
        own = {scope: sizes for scope, sizes in found.items() if sizes or self._published.get(scope)}
        following = self._engine.pools_that_follow()
        if own or following:
            read = await useful_sizes.exchange(broker, settings, own, [self._scopes[p] for p in following])
            self._published = own
            for name, sizes in zip(following, read, strict=True):
                self._engine.policy.fleet_limits_read(name, sizes)

    def _news(self, stale_at: float) -> dict[str, troubles.Troubles]:
        """What must be written, by scope. Of the masters that have a trouble, only the first says so."""
        own = self._engine.recollection().troubles
        news: dict[str, troubles.Troubles] = {}
        for scope in set(self._scopes.values()):
            before_me = (each for master, each in self._heard.get(scope, {}).items() if master < self._me)
            known = {_gist(record) for records in before_me for record in records}
            mine = [each for each in own if self._scopes.get(each.pool) == scope and _gist(each) not in known]
            said, said_at = self._said.get(scope, (set(), math.inf))
            if set(map(_gist, mine)) != said or said_at <= stale_at:
                news[scope] = mine
        return news

    def _pass_on(self, heard: dict[str, dict[str, troubles.Troubles]]) -> None:
        before, self._heard = self._heard, heard
        for pool, scope in self._scopes.items():
            if heard.get(scope) or before.get(scope):
                records = [record for each in heard.get(scope, {}).values() for record in each]
                self._engine.fleet_troubles_read(pool, records)
