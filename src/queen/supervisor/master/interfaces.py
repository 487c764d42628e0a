"""The seams at the `Engine`, which provides them all. A service that merely feeds it takes it as it is."""

from collections.abc import Collection, Mapping

from zope.interface import Attribute, Interface

from queen.supervisor.config.model import Config
from queen.supervisor.policy.launch import Launch
from queen.supervisor.policy.observations import Exit, Share
from queen.supervisor.policy.recollection import Recollection, TroubleRecord


class IView(Interface):
    """For the services that may look, and change nothing."""

    config: Config = Attribute("The configuration in force")
    state: str = Attribute("running, paused or terminating")
    paused_pools: Collection[str] = Attribute("Those that are paused by name")
    stalled_seconds: float = Attribute("While ticks fail, the age of the last that did not; otherwise 0")


class IFleet(IView):
    """What passes between this master and the others that serve its pools."""

    def unfit_pools() -> Collection[str]:
        """Those whose workers will not boot here."""

    def share_changed(pool: str, share: Share) -> None: ...
    def useful_sizes() -> dict[str, Mapping[str, int]]:
        """By pool and queue, for the pools whose fleet this master is the first of."""

    def pools_that_follow() -> list[str]:
        """Those that have a backlog or a limit, in a fleet whose first master is another."""

    def fleet_limits_read(pool: str, limits: Mapping[str, int]) -> None: ...
    def recollection() -> Recollection: ...
    def fleet_troubles_read(pool: str, troubles: Collection[TroubleRecord]) -> None: ...


class IWorkers(IView):
    """What becomes of the processes that the policy asks for."""

    def version_of(worker: int) -> tuple[str, Launch]: ...
    def started(worker: int, pid: int) -> None: ...
    def start_failed(worker: int, error: str) -> None: ...
    def withdrawn(worker: int) -> None: ...
    def exited(worker: int, exit: Exit) -> None: ...
    def group_emptied(worker: int) -> None: ...
