"""What each service may know of the policy and tell it. `Engine` provides them all, as `IEngine`."""

from collections.abc import Collection, Mapping

from zope.interface import Attribute, Interface

from queen.supervisor.config.model import Config
from queen.supervisor.policy.launch import ForkServerLaunch, Launch
from queen.supervisor.policy.observations import CpuTime, Depth, Exit, QueueId, Share, Telemetry
from queen.supervisor.policy.recollection import Recollection, TroubleRecord
from queen.supervisor.state.documents import Document


class IView(Interface):
    config: Config = Attribute("The configuration in force")
    state: str = Attribute("running, paused or terminating")
    paused_pools: Collection[str] = Attribute("Those that are paused by name")
    stalled_seconds: float = Attribute("While ticks fail, the age of the last that did not; otherwise 0")


class IDepths(IView):
    def watched_pools() -> Collection[str]: ...
    def awaited_queues(connection: str) -> Collection[str]: ...
    def depth_read(queue: QueueId, answer: Depth | str) -> None: ...
    def pushed(connection: str, queues: Collection[str]) -> None: ...
    def pushed_somewhere(connection: str) -> None: ...
    def settle_soon(seconds: float = 0) -> None: ...


class IShares(IView):
    def unfit_pools() -> Collection[str]:
        """Those whose workers will not boot here."""

    def share_changed(pool: str, share: Share) -> None: ...


class IUsefulSizes(IView):
    def useful_sizes() -> dict[str, Mapping[str, int]]:
        """By pool and queue, for the pools whose fleet this master is the first of."""

    def pools_that_follow() -> list[str]:
        """Those that have a backlog or a limit, in a fleet whose first master is another."""

    def fleet_limits_read(pool: str, limits: Mapping[str, int]) -> None: ...


class ITroubles(IView):
    def recollection() -> Recollection: ...
    def fleet_troubles_read(pool: str, troubles: Collection[TroubleRecord]) -> None: ...


class ITelemetry(IView):
    def lacks_outcomes() -> bool:
        """Whether jobs wait for workers of whose failures only telemetry can tell."""

    def telemetry_read(pool: str, readings: Mapping[str, Telemetry]) -> None: ...


class IMaintenance(IView):
    def maintenance_read(pool: str, down: bool) -> None: ...


class ICpu(Interface):
    def cores_read(cores: float) -> None: ...
    def cpu_read(times: Mapping[int, CpuTime]) -> None: ...


class IHandBacks(IView):
    def handed_back(worker: int, queue: QueueId) -> None: ...


class IMemory(IView):
    def running_workers() -> list[tuple[int, int, QueueId]]:
        """The id, pid and queue of each."""

    def can_grow() -> bool: ...
    def memory_read(worker: int, resident_bytes: int) -> None: ...
    def headroom_read(free_bytes: int | None) -> None: ...


class IWorkers(IView):
    def version_of(worker: int) -> tuple[str, Launch]: ...
    def started(worker: int, pid: int) -> None: ...
    def start_failed(worker: int, error: str) -> None: ...
    def withdrawn(worker: int) -> None: ...
    def exited(worker: int, exit: Exit) -> None: ...
    def group_emptied(worker: int) -> None: ...


class IStates(IView):
    def pause(pool: str | None) -> None: ...
    def resume(pool: str | None) -> None: ...
    def terminate() -> int:
        """Returns how many workers are draining."""


class IRolls(IView):
    def require_pool(name: str) -> None: ...
    def reconfigure(
        config: Config, restarted: Collection[str], force: bool, known_good: bool
    ) -> tuple[int, set[ForkServerLaunch]]:
        """Begin a roll. Returns how many workers it replaces, and the fork servers that it tries."""

    def settle() -> None: ...


class IStatus(IView):
    def read_all_reports() -> None: ...
    def status(epoch: float, stopped: bool) -> Document: ...


class IEngine(
    IDepths,
    IMemory,
    IRolls,
    ITelemetry,
    ITroubles,
    IHandBacks,
    IMaintenance,
    ICpu,
    IUsefulSizes,
    IShares,
    IStates,
    IStatus,
    IWorkers,
): ...
