"""Notices Laravel's maintenance mode by its file, for workers that cannot report it themselves."""

import math
import os

from twisted.internet.interfaces import IReactorTime

from queen.supervisor.master.interfaces import IMaintenance
from queen.supervisor.master.tree import Part

CHECK_SECONDS = 0.5


class Maintenance(Part):
    def __init__(self, clock: IReactorTime, policy: IMaintenance) -> None:
        self._clock, self._policy, self._checked_at = clock, policy, -math.inf

    def on_change(self) -> None:
        self._checked_at = -math.inf

    def on_tick(self) -> None:
        if self._clock.seconds() - self._checked_at < CHECK_SECONDS:
            return
        self._checked_at, config = self._clock.seconds(), self._policy.config
        for name, pool in config.pools.items():
            if pool.command is None:
                moved = pool.env.get("LARAVEL_STORAGE_PATH") or os.environ.get("LARAVEL_STORAGE_PATH")
                storage = moved or os.path.join(os.path.dirname(config.artisan), "storage")
                down = os.access(os.path.join(config.cwd, storage, "framework", "down"), os.F_OK)
                self._policy.maintenance_read(name, down and not pool.force and not pool.handlers)
