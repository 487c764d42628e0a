"""Reload, restart and scale: a new configuration, tried on the running pools and kept only if it works."""

import os
from collections.abc import Collection

from attrs import evolve
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.config.model import Config
from queen.supervisor.config.rescale import rescale
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.interfaces import IRolls
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.actions import RollEnded
from queen.supervisor.policy.launch import ForkServerLaunch, launch_of
from queen.supervisor.policy.words import Refused, count
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.state.documents import Document

Bounds = tuple[int | None, int | None]

log = Logger()


class Deploys(Part):
    """Run one at a time. Each returns what to tell the operator, or raises `Refused` or `ConfigError`."""

    actions = (RollEnded,)

    def __init__(self, clock: IReactorTime, policy: IRolls, reader: SourceReader, prefork: Prefork) -> None:
        self._clock, self._policy, self._reader, self._prefork = clock, policy, reader, prefork
        self._from_source = policy.config
        # What `scale` has set, by pool. It outlasts a reload.
        self._scaled: dict[str, Bounds] = {}
        self._outcome = Deferred[RollEnded]()

    def startService(self) -> None:
        self._prefork.begin(_fork_servers(self._policy.config), ())

    def on_action(self, outcome: RollEnded) -> None:
        # Before any action of this pass starts a worker from the wrong server.
        self._prefork.end(keep_new=not outcome.rolled_back)
        self._clock.callLater(0, self._outcome.callback, outcome)

    def status_fields(self) -> Document:
        return {"scaled": {name: {"min": least, "max": most} for name, (least, most) in self._scaled.items()}}

    async def reload(self, force: bool) -> str:
        config = await self._read()
        done = await self._roll(config, self._scaled, (), config.pools, force)
        return f"reloaded {self._reader.source}: {done}"

    async def restart(self, pool: str | None, force: bool) -> str:
        if pool is not None:
            self._policy.require_pool(pool)
        # PHP resolves symlinks in its export, so only a new export follows a switched release.
        config = await self._read() if self._reader.has_export() else self._from_source
        pools = [name for name in config.pools if pool in (None, name)]
        done = await self._roll(config, self._scaled, pools, pools, force)
        return f"restarted {', '.join(pools)}: {done}"

    async def scale(self, pool: str, bounds: Bounds | None) -> str:
        """No bounds means the source's own."""
        self._policy.require_pool(pool)
        scaled = {name: each for name, each in self._scaled.items() if name != pool}
        if bounds is not None:
            (least, most), (had_least, had_most) = bounds, self._scaled.get(pool, (None, None))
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
            # We were resumed from inside a fork server's transition, so let that finish first.
            await deferLater(self._clock, 0)
        try:
            # A failed server is normally judged by spawning workers instead, which a paused pool cannot do.
            paused = config.pools if self._policy.state == "paused" else self._policy.paused_pools
            if fault := self._prefork.new_boot_fault(_fork_servers(config, paused)):
                raise Refused(
                    f"a new fork server failed ({fault}), and no worker can try the change during a pause; "
                    "the previous settings stay"
                )
            replaced, on_trial = self._policy.reconfigure(config, restarted, force)
        except Refused:
            self._prefork.end(keep_new=True)
            raise
        all_taken = self._prefork.begin(_fork_servers(config), on_trial)
        self._outcome = Deferred()
        self._policy.settle()
        outcome = await self._outcome
        if not outcome.rolled_back:
            self._from_source, self._scaled = from_source, scaled
        if outcome.fault:
            raise Refused(outcome.fault)
        caveat = "" if all_taken else "; a new fork server failed to boot, so the old one runs on"
        return f"{count(replaced, 'worker')} replaced{caveat}"


def _fork_servers(config: Config, names: Collection[str] | None = None) -> set[ForkServerLaunch]:
    pools = [pool for name, pool in config.pools.items() if names is None or name in names]
    launches = (launch_of(config, pool, pool.queues) for pool in pools)
    return {launch.fork_server for launch in launches if launch.fork_server}
