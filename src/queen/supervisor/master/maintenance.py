"""Notices Laravel's maintenance mode by its file, for workers that cannot report it themselves."""

import math
import os

from queen.supervisor.master.tree import Part
from queen.supervisor.policy.supervision import Supervision

CHECK_SECONDS = 0.5


class Maintenance(Part):
    def __init__(self, policy: Supervision) -> None:
        self._policy, self.next_tick = policy, -math.inf

    def on_change(self) -> None:
        self.next_tick = -math.inf

    def on_tick(self, now: float) -> None:
        config = self._policy.config
        pools = {name: pool for name, pool in config.pools.items() if pool.command is None}
        self.next_tick = now + CHECK_SECONDS if pools else math.inf
        for name, pool in pools.items():
            moved = pool.env.get("LARAVEL_STORAGE_PATH") or os.environ.get("LARAVEL_STORAGE_PATH")
            storage = moved or os.path.join(os.path.dirname(config.artisan), "storage")
            down = os.access(os.path.join(config.cwd, storage, "framework", "down"), os.F_OK)
            self._policy.maintenance_read(name, down and not pool.force and not pool.handlers)
