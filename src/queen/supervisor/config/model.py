"""The resolved configuration. Every value here has passed the validator."""

from collections.abc import Mapping
from typing import Literal

from attrs import field, frozen

Balance = Literal["auto", "simple", "off"]
Strategy = Literal["size", "time", "wait"]


@frozen(kw_only=True)
class Connection:
    """One broker: its endpoints in failover order, and the credentials for them."""

    urls: tuple[str, ...]
    # With a token file, this is what the file held when the configuration was read.
    bearer_token: str | None = field(default=None, repr=False)
    bearer_token_file: str | None = None
    headers: Mapping[str, str] = field(factory=dict, repr=False)


@frozen(kw_only=True)
class QueueLimits:
    min: int = 0
    max: int | None = None
    priority: int = 0
    # The most tries that may begin in a second, over all workers and masters.
    per_second: float | None = None


@frozen(kw_only=True)
class Pool:
    """One entry of `supervisors`. The defaults are Laravel's."""

    name: str
    connection: str = "queen"
    consumer_group: str = "laravel"
    queues: tuple[str, ...] = ("default",)

    balance: Balance = "auto"
    strategy: Strategy = "size"
    processes: int = 10
    min_processes: int = 1
    max_processes: int = 10
    min_processes_per_queue: int = 0
    limits: Mapping[str, QueueLimits] = field(factory=dict)
    target_jobs_per_process: int = 10
    target_clear_seconds: float = 60
    target_wait_seconds: float = 1
    default_runtime_seconds: float = 1
    fast_scale_up: bool = False
    # These three are None only in a `wait` pool whose TOML file leaves the pace to the strategy.
    balance_cooldown: int | None = 3
    balance_max_shift: int | None = 1
    scale_down_delay: int | None = 10

    restart_backoff: int = 1
    restart_backoff_max: int = 30
    stable_after: int = 60
    # 0 turns the brake off.
    max_brake_seconds: int = 21600
    # 0 for never.
    long_wait_seconds: int = 120
    graceful: bool = False
    # None unless the file sets it: setting it also extends the wait for workers that report nothing.
    max_drain_seconds: int | None = None

    # None means Laravel's `queue:work`.
    command: tuple[str, ...] | None = None
    # A PHP class for each queue, which `queen:consume` runs in place of `queue:work`.
    handlers: Mapping[str, str] | None = None
    # Why no worker of this pool may start: Laravel exported a key that this version does not know.
    held_back: str | None = None
    env: Mapping[str, str] = field(factory=dict, repr=False)
    # Absolute, with symlinks unresolved. None means the top-level `cwd`.
    cwd: str | None = None
    # The name of the directory that a release link pointed to, when the paths above were resolved through
    # one.
    release: str | None = None
    output: Literal["inherit", "tagged"] = "inherit"
    # None leaves the workers with the master's priority.
    nice: int | None = None
    # Already combined with the top-level key.
    prefork: bool = False
    # Jobs that one worker runs at once.
    concurrency: int = 1
    sleep: int = 1
    timeout: int = 60
    retry_after: int = 90
    lease_renewal: bool = False
    tries: int = 3
    # MiB. None only in a `command` pool that sets no limit.
    memory: int | None = 128
    backoff: int = 0
    # The delay before each further try, if a TOML file sets `backoff`. That is then the first, rounded up.
    backoffs: tuple[float, ...] | None = None
    max_jobs: int = 0
    max_time: int = 0
    rest: int = 0
    force: bool = False
    quiet: bool = True

    @property
    def cost(self) -> int:
        """Slots of `process_limit` that one worker takes: a renewing worker starts a helper."""
        return 2 if self.lease_renewal else 1


@frozen(kw_only=True)
class Stripes:
    """The partitions that Laravel spreads jobs over: `<prefix>-0000` upwards."""

    prefix: str
    count: int


@frozen(kw_only=True)
class Coordination:
    connection: Connection
    namespace: str
    ttl: int


@frozen(kw_only=True)
class RemoteStatus:
    connection: Connection
    namespace: str
    key: str
    interval: int
    ttl: int


@frozen(kw_only=True)
class Http:
    host: str
    port: int
    token_file: str | None = None
    read_token_file: str | None = None


@frozen(kw_only=True)
class Notify:
    # With a file, this is what the file held when the configuration was read.
    url: str = field(repr=False)
    url_file: str | None = None


@frozen(kw_only=True)
class Config:
    # Paths are absolute, with symlinks unresolved, so that a switched release is followed.
    cwd: str
    state_directory: str
    php_binary: str = "php"
    artisan: str = "artisan"

    poll_interval: int = 3
    http_timeout: int = 5
    control_ttl: int = 3600
    heartbeat_timeout: int = 60
    shutdown_grace: int = 75
    process_limit: int = 256
    telemetry_ttl: int = 300
    client_version: str | None = None
    # Only passed on, to an engine of upstream's that reads the printed document.
    lease_service: bool = True

    # Holds every connection that a pool names.
    connections: Mapping[str, Connection]
    # Sorted by name.
    pools: Mapping[str, Pool]

    # Stripes by connection name; None when `event_driven` is off.
    event_driven: Mapping[str, Stripes] | None = None
    coordination: Coordination | None = None
    remote_status: RemoteStatus | None = None
    http: Http | None = None
    notify: Notify | None = None
    log_format: Literal["text", "json"] = "text"
    # Of `heartbeat_timeout` and `coordination.ttl`, those that were sized for upstream's slower loop.
    upstream_lifetimes: frozenset[str] = field(default=frozenset(), eq=False)
    # What `${NAME}` put into secret values. A job's error may quote such a part alone.
    secret_parts: frozenset[str] = field(default=frozenset(), repr=False, eq=False)
