"""Reload, restart, rollback and scale: each is tried on the running pools, and kept only if it works."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from attrs import evolve, frozen
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.links import Targets, is_within, targets_on_the_way_to
from queen.supervisor.config.model import Config
from queen.supervisor.config.pinning import Pinned, pin
from queen.supervisor.config.rescale import Scaled, with_bounds
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.lineage import names_of
from queen.supervisor.master.orders import Orders
from queen.supervisor.master.releases import Releases, check_meant, why_blind
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import RollEnded
from queen.supervisor.policy.words import Refused, count
from queen.supervisor.processes.prefork import Prefork, servers_of

log = Logger()


@frozen(eq=False)
class Followed:
    """What came of a deploy that nobody asked for."""

    targets: Targets
    words: str
    # The pools that it moved; None if it was refused.
    moved: Collection[str] | None


class RolledBack(Refused):
    """New workers were tried, and found wanting."""


class Deploys(Part):
    """Run one at a time. Each returns what to tell the operator, or raises `Refused` or `ConfigError`."""

    actions = (RollEnded,)

    def __init__(
        self,
        clock: IReactorTime,
        engine: Engine,
        reader: SourceReader,
        prefork: Prefork,
        releases: Releases,
        orders: Orders,
    ) -> None:
        self.followed: Followed | None = None
        self._clock, self._engine, self._policy, self._reader = clock, engine, engine.policy, reader
        self._prefork, self._releases, self._orders = prefork, releases, orders
        self._outcome = Deferred[RollEnded]()

    def startService(self) -> None:
        if blind := why_blind(self._reader.source.path):
            log.warn("{text}", text=blind, event="config_warning")
        self._prefork.begin(servers_of(self._policy.config), ())

    def on_action(self, outcome: RollEnded) -> None:
        # Before any action of this pass starts a worker from the wrong server.
        self._prefork.end(keep_new=not outcome.rolled_back)
        self._clock.callLater(0, self._outcome.callback, outcome)

    async def reload(self, force: bool, seen: str | None) -> str:
        """`seen` is the source that the caller named."""
        instead = self._releases.lineage.instead()
        self._check_meant(seen, instead)
        pinned = await self._pin_anew(instead, read=True)
        with self._refusing(pinned.targets):
            done = await self._try(pinned, (), pinned.config.pools, force)
        return f"reloaded {self._reader.source}: {done}"

    async def restart(self, pool: str | None, force: bool, seen: str | None, known: Followed | None) -> str:
        """`known` is `followed` as it was when the operator asked. A later one did this restart's work."""
        if pool is not None:
            self._policy.pool_named(pool)
        if seen is None and (blind := why_blind(self._reader.source.path)):
            raise Refused(blind)
        self._check_meant(seen, {})
        said, moved, shared = [], set[str](), self.followed
        if shared and shared is not known and shared.targets == self._releases.linked():
            if shared.moved is None and not force:
                raise Refused(shared.words)
            if shared.moved is not None:
                said, moved = [shared.words], set(shared.moved)
        pinned = self._releases.deployed if said else await self._pin_anew({})
        if pools := [name for name in pinned.config.pools if pool in (None, name) and name not in moved]:
            with self._refusing(pinned.targets, set(pools) - self._releases.changed_pools(pinned.config)):
                said.append(f"restarted {', '.join(pools)}: {await self._try(pinned, pools, pools, force)}")
        return "; ".join(said) or f"the new configuration has no pool {pool}, so nothing has changed"

    async def follow(self, force: bool) -> str:
        """Move the pools that start from a link to where it points now."""
        targets = self._releases.linked()
        try:
            pinned = await self._pin_anew(self._releases.lineage.instead())
            moved = sorted(self._releases.changed_pools(pinned.config))
            with self._refusing(pinned.targets):
                done = await self._try(
                    pinned, (), (), force, pinned.targets in self._releases.lineage.earlier
                )
        except (ConfigError, Refused) as error:
            self.followed = Followed(targets, str(error), None)
            raise
        self.followed = Followed(pinned.targets, f"restarted {', '.join(moved) or 'no pool'}: {done}", moved)
        return self.followed.words

    async def roll_back(self, pool: str | None, force: bool) -> str:
        """Pools that share a release link go back together, as they are deployed together."""
        if pool is not None:
            self._policy.pool_named(pool)
        if self._releases.claim_return():
            names = names_of(self._releases.deployed.targets.values())
            return f"the workers have gone back to release {names} with the link; to go further, ask again"
        before, targets = self._releases.lineage, self._releases.way_back(pool)
        pinned = await self._pin(targets, read=False)
        moved = sorted(self._releases.changed_pools(pinned.config))
        done = await self._try(pinned, (), (), force, known_good=True)
        self._releases.record_rollback(before)
        shared = f", which share the release link of {pool}" if pool and len(moved) > 1 else ""
        said = f"rolled back {', '.join(moved) or 'no pool'}{shared}: {done}"
        return "; ".join(filter(None, (said, self._releases.link_advice())))

    async def finish_upgrade(self, config: Config) -> str:
        """Replace the old master's workers, with `config` as the new version has read it."""
        pinned = pin(config, self._releases.deployed.targets)
        same = not self._releases.changed_pools(pinned.config)
        # A queue's last worker may make way for its successor, or a full master could never be upgraded.
        return await self._try(pinned, pinned.config.pools, (), force=True, known_good=same)

    async def scale(self, pool: str, least: int | None, most: int | None) -> str:
        """No bounds means the source's own."""
        self._policy.pool_named(pool)
        scaled = dict(self._orders.standing.scaled)
        had_least, had_most = scaled.pop(pool, (None, None))
        if (least, most) != (None, None):
            scaled[pool] = (had_least if least is None else least, had_most if most is None else most)
        await self._roll(await self._prepare(self._releases.deployed.config, scaled, ()), (), force=False)
        self._orders.record(scaled=scaled)
        settings = self._policy.config.pools[pool]
        return f"{pool} now runs {settings.min_processes} to {count(settings.max_processes, 'worker')}"

    def _check_meant(self, seen: str | None, instead: Targets) -> None:
        if seen is not None:
            files = self._reader.files(instead)
            check_meant(seen, files, {**self._releases.linked(), **targets_on_the_way_to(*files)})

    async def _pin_anew(self, instead: Targets, read: bool = False) -> Pinned:
        with self._refusing({**self._releases.linked(), **instead}):
            return await self._pin(instead, read)

    async def _pin(self, instead: Targets, read: bool) -> Pinned:
        targets = targets_on_the_way_to(*self._reader.files(instead))
        # A file in a release is a part of it. And PHP resolves links, so only a new export follows one.
        read = read or bool(targets) or self._reader.has_export(instead)
        return pin(
            await self._read(instead) if read else self._releases.deployed.written, {**targets, **instead}
        )

    async def _read(self, instead: Targets) -> Config:
        config, warnings = await self._reader.read(instead)
        running = self._releases.deployed.written
        if os.path.realpath(config.state_directory) != running.state_directory:
            inside = any(
                is_within(running.state_directory, t) for t in self._releases.deployed.targets.values()
            )
            mend = (
                "keep state_directory outside the releases, and terminate this one"
                if inside
                else "terminate this one, or undo it"
            )
            raise Refused(f"a change of state_directory needs a new master: {mend}")
        if changed := [
            key for key in ("http", "log_format") if getattr(config, key) != getattr(running, key)
        ]:
            raise Refused(
                f"a change of {' and '.join(changed)} needs a new master: run queen-ctl upgrade, or undo it"
            )
        for warning in warnings:
            log.warn("{text}", text=warning, event="config_warning")
        return evolve(config, state_directory=running.state_directory)

    async def _try(
        self,
        pinned: Pinned,
        restarted: Collection[str],
        rebooted: Collection[str],
        force: bool,
        known_good: bool = False,
    ) -> str:
        """Returns what it did. `rebooted` pools get a new fork server, even with the same launch."""
        changed, pools = self._releases.changed_pools(pinned.config), pinned.config.pools
        scaled = {name: bounds for name, bounds in self._orders.standing.scaled.items() if name in pools}
        config = await self._prepare(pinned.config, scaled, {*rebooted, *changed})
        self.parent.tell(lambda part: part.on_roll())
        self._releases.on_trial = pinned.targets
        try:
            done, proof = await self._roll(config, restarted, force, known_good)
        finally:
            self._releases.on_trial = None
        # A pool that has been removed takes its orders with it.
        paused = tuple(name for name in self._orders.standing.paused_pools if name in pools)
        self._orders.record(scaled=scaled, paused_pools=paused)
        self._releases.record_success(pinned, restarted)
        names = ", ".join(sorted({pool.release for pool in pools.values() if pool.release}))
        return "; ".join(filter(None, (done, names and f"release {names} runs", proof)))

    @contextmanager
    def _refusing(self, targets: Targets, in_place: Collection[str] = ()) -> Iterator[None]:
        """A refusal is remembered if it is one of code: that of a new release, or that which was tried."""
        try:
            yield
        except RolledBack as error:
            raise Refused(self._releases.record_refusal(targets, str(error), in_place)) from None
        except (ConfigError, Refused) as error:
            if not self._releases.has_news(targets) or self._policy.state == "terminating":
                raise
            raise Refused(self._releases.record_refusal(targets, str(error))) from None

    async def _prepare(self, config: Config, scaled: Scaled, rebooted: Collection[str]) -> Config:
        """`config` with the bounds that `scale` has set, once its new fork servers have booted."""
        config = with_bounds(config, scaled)
        if servers := servers_of(config, rebooted):
            await self._prefork.boot_next(servers)
            # We were resumed from inside a fork server's transition, so let that finish first.
            await deferLater(self._clock, 0)
        return config

    async def _roll(
        self, config: Config, restarted: Collection[str], force: bool, known_good: bool = False
    ) -> tuple[str, str]:
        """Returns what it did, and what its new workers were shown to do."""
        try:
            # A failed server is normally judged by spawning workers instead, which a paused pool cannot do.
            paused = config.pools if self._policy.state == "paused" else self._engine.paused_pools
            if fault := self._prefork.new_boot_fault(servers_of(config, paused)):
                raise Refused(
                    f"a new fork server failed ({fault}), and no worker can try the change during a pause; "
                    "the previous settings stay"
                )
            roll = self._policy.reconfigure(config, self._clock.seconds(), restarted, force, known_good)
        except Refused:
            self._prefork.end(keep_new=True)
            raise
        on_trial = {server for crew in roll.crews.values() if (server := crew.version.launch.fork_server)}
        all_taken, replaced = self._prefork.begin(servers_of(config), on_trial), roll.total
        self._outcome = Deferred()
        self._engine.settle()
        outcome = await self._outcome
        if outcome.fault:
            raise (RolledBack if outcome.rolled_back else Refused)(outcome.fault)
        caveat = "" if all_taken else "; a new fork server failed to boot, so the old one runs on"
        return f"{count(replaced, 'worker')} replaced{caveat}", outcome.proof
