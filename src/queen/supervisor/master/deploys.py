"""Reload, restart and scale: a new configuration, tried on the running pools and kept only if it works."""

import os
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from attrs import evolve
from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.model import Config
from queen.supervisor.config.rescale import rescale
from queen.supervisor.master.engine import Engine, call_each
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.policy.actions import RollEnded
from queen.supervisor.policy.explain import count
from queen.supervisor.policy.launch import ForkServerLaunch, launch_of
from queen.supervisor.policy.roll import Refused
from queen.supervisor.processes.prefork import Prefork

Bounds = tuple[int | None, int | None]

log = Logger()


class Deploys:
    """Its coroutines return what to tell the operator, or raise `Refused`. They take turns."""

    def __init__(self, engine: Engine, reader: SourceReader, prefork: Prefork) -> None:
        # What `scale` has set, by pool. It outlasts a reload.
        self.scaled: dict[str, Bounds] = {}
        self.on_begin: list[Callable[[], None]] = []
        self.on_end: list[Callable[[], None]] = []
        self._engine, self._policy, self._reader, self._prefork = engine, engine.policy, reader, prefork
        self._from_source = engine.policy.config
        self._turn = DeferredLock()
        self._outcome: Deferred[RollEnded] | None = None

    @property
    def busy(self) -> bool:
        return self._turn.locked

    def boot_fork_servers(self) -> None:
        self._prefork.begin(_fork_servers(self._policy.config), ())

    def reload(self, force: bool) -> Coroutine[Any, Any, str]:
        return self._in_turn("reload", self._reload(force))

    def restart(self, pool: str | None, force: bool) -> Coroutine[Any, Any, str]:
        return self._in_turn("restart", self._restart(pool, force))

    def scale(self, pool: str, bounds: Bounds | None) -> Coroutine[Any, Any, str]:
        """No bounds means the source's own."""
        return self._in_turn("scale", self._scale(pool, bounds))

    def roll_ended(self, outcome: RollEnded) -> None:
        # Before any action of this pass starts a worker from the wrong server.
        self._prefork.end(keep_new=not outcome.rolled_back)
        if self._outcome is not None:
            waiting, self._outcome = self._outcome, None
            self._engine.reactor.callLater(0, waiting.callback, outcome)

    async def _in_turn(self, name: str, work: Coroutine[Any, Any, str]) -> str:
        async with self._turn:
            call_each(self.on_begin)
            try:
                message = await work
            except (ConfigError, Refused) as error:
                log.error("{name} failed: {error}", event=f"{name}_failed", name=name, error=str(error))
                raise Refused(str(error)) from None
            finally:
                call_each(self.on_end)
        log.info("{text}", text=message, event=name)
        return message

    async def _reload(self, force: bool) -> str:
        config = await self._read()
        done = await self._roll(config, self.scaled, (), config.pools, force)
        return f"reloaded {self._reader.source}: {done}"

    async def _restart(self, pool: str | None, force: bool) -> str:
        if pool is not None:
            self._policy.pool_named(pool)
        # PHP resolves symlinks in its export, so only a new export follows a switched release.
        config = await self._read() if self._reader.has_export() else self._from_source
        pools = [name for name in config.pools if pool in (None, name)]
        done = await self._roll(config, self.scaled, pools, pools, force)
        return f"restarted {', '.join(pools)}: {done}"

    async def _scale(self, pool: str, bounds: Bounds | None) -> str:
        self._policy.pool_named(pool)
        scaled = {name: each for name, each in self.scaled.items() if name != pool}
        if bounds is not None:
            (least, most), (had_least, had_most) = bounds, self.scaled.get(pool, (None, None))
            scaled[pool] = (had_least if least is None else least, had_most if most is None else most)
        await self._roll(self._from_source, scaled, (), (), force=False)
        settings = self._policy.config.pools[pool]
        return f"{pool} now runs {settings.min_processes} to {count(settings.max_processes, 'worker')}"

    async def _read(self) -> Config:
        config, warnings = await self._reader.read()
        running = self._from_source
        fixed = {
            "state_directory": os.path.realpath(config.state_directory) != running.state_directory,
            "http": config.http != running.http,
            "log_format": config.log_format != running.log_format,
        }
        if changed := [key for key, differs in fixed.items() if differs]:
            raise Refused(
                f"a change of {' and '.join(changed)} needs a new master: terminate this one, or undo it"
            )
        for warning in warnings:
            log.warn("{text}", text=warning, event="config_warning")
        return evolve(config, state_directory=running.state_directory)

    async def _roll(
        self,
        from_source: Config,
        scaled: dict[str, Bounds],
        restarted: Collection[str],
        rebooted: Collection[str],
        force: bool,
    ) -> str:
        """Returns what it did. `rebooted` pools get a new fork server."""
        config = from_source
        scaled = {name: bounds for name, bounds in scaled.items() if name in config.pools}
        # Shrinking first, so that no step on the way passes `process_limit`.
        for name in sorted(
            scaled, key=lambda name: (scaled[name][1] or 0) > config.pools[name].max_processes
        ):
            config = rescale(config, name, *scaled[name])
        if servers := _fork_servers(config, rebooted):
            await self._prefork.boot_next(servers)
            # The last server to answer is still in the middle of its event.
            await deferLater(self._engine.reactor, 0)
        try:
            roll = self._policy.reconfigure(config, self._engine.now(), restarted, force)
        except Refused:
            self._prefork.end(keep_new=True)
            raise
        on_trial = {lane.launch.fork_server for lane in roll.lanes if lane.launch.fork_server}
        all_taken = self._prefork.begin(_fork_servers(config), on_trial)
        self._outcome = ended = Deferred[RollEnded]()
        self._engine.settle()
        outcome = await ended
        if not outcome.rolled_back:
            self._from_source, self.scaled = from_source, scaled
        if outcome.fault:
            raise Refused(outcome.fault)
        caveat = "" if all_taken else "; a new fork server failed to boot, so the old one runs on"
        return f"{count(roll.total, 'worker')} replaced{caveat}"


def _fork_servers(config: Config, names: Collection[str] | None = None) -> set[ForkServerLaunch]:
    pools = [pool for name, pool in config.pools.items() if names is None or name in names]
    launches = (launch_of(config, pool, pool.queues[0]) for pool in pools)
    return {launch.fork_server for launch in launches if launch.fork_server}
