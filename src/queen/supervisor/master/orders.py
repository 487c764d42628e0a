"""What the operator has ordered stays ordered, also under the next master: pauses, and `scale`."""

from msgspec import Struct, field
from msgspec.structs import replace

from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.model import Config
from queen.supervisor.config.rescale import Scaled, with_bounds
from queen.supervisor.master.notebook import NOTEBOOK, Notebook
from queen.supervisor.master.tree import Part
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.state.documents import Document


class Standing(Struct, frozen=True):
    paused: bool = False
    paused_pools: tuple[str, ...] = ()
    scaled: Scaled = field(default_factory=dict)

    @property
    def pauses(self) -> tuple[str | None, ...]:
        return (*self.paused_pools, None) if self.paused else self.paused_pools


class Orders(Part):
    def __init__(self, notebook: Notebook, config: Config) -> None:
        """Takes up those that still fit `config`."""
        self._notebook, self._lapsed = notebook, list[str]()
        stored = notebook.read("orders", Standing)
        scaled = {name: bounds for name, bounds in stored.scaled.items() if name in config.pools}
        self.first_config = config
        while scaled:
            try:
                self.first_config = with_bounds(config, scaled)
                break
            except ConfigError as error:
                # The largest is the likeliest to pass a process_limit that has been lowered.
                del scaled[name := max(scaled, key=lambda name: scaled[name][1] or 0)]
                self._lapsed.append(f"the scale of {name} no longer fits, and has lapsed ({error.faults[0]})")
        paused_pools = tuple(name for name in stored.paused_pools if name in config.pools)
        self.standing = Standing(stored.paused, paused_pools, scaled)

    def startService(self) -> None:
        self.record()
        standing, damage = self.standing, self._notebook.damage
        words = [
            *(["the whole master is paused until queen-ctl continue"] if standing.paused else []),
            *(f"{name} is paused until queen-ctl continue {name}" for name in standing.paused_pools),
            *(f"{name} is scaled by hand until queen-ctl scale {name} --reset" for name in standing.scaled),
            *self._lapsed,
            *([f"some may be lost, since {NOTEBOOK} cannot be read ({damage})"] if damage else []),
        ]
        if words:
            say(Note("warn", "orders_stand", f"orders from before this master: {'; '.join(words)}"))

    def record(self, **changes: object) -> None:
        self.standing = replace(self.standing, **changes)
        self._notebook.write("orders", self.standing)

    async def once_saved(self, answer: str) -> str:
        fault = await self._notebook.saved()
        return f"{answer}; this is not saved yet ({fault}), so a new master may not know" if fault else answer

    def amend_status(self, status: Document) -> None:
        standing = self.standing
        scaled = {name: {"min": least, "max": most} for name, (least, most) in standing.scaled.items()}
        orders = {"paused": standing.paused, "paused_pools": list(standing.paused_pools), "scaled": scaled}
        status.update(orders=orders, scaled=scaled)
