"""The resolved configuration. Every value here has passed the validator.

A field that is annotated with a `Key` is a key of the file, under the same name.
"""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal, get_args

from attrs import field, frozen

from queen.supervisor.config import kinds
from queen.supervisor.config.kinds import Choice, Number, Whole
from queen.supervisor.config.schema import Key, Named, Table, keys_of

DAY = 86_400
YEAR = 365 * DAY
MOST_PROCESSES = 4096
DEFAULT_CONNECTION = "queen"
# In `[coordination]` and `[remote_status]`, a number that neither the file nor the export gave.
UNSET = 0
# What a `wait` pool sets for itself, unless its TOML file does.
PACE = ("balance_cooldown", "balance_max_shift", "scale_down_delay")

Balance = Literal["auto", "simple", "off"]
Strategy = Literal["size", "time", "wait"]

required, ours = partial(Key, required=True), partial(Key, toml_only=True)
FLAG = kinds.Flag()
COUNT = Whole(0)
POSITIVE = Whole(1)
DELAY = Whole(0, YEAR)
DURATION = Whole(1, YEAR)
LIFETIME = Whole(1, DAY)
FRACTIONAL_DURATION = Number(0.000001, YEAR)
_HEADERS = Named(kinds.HEADER_NAME, kinds.HEADER_VALUE, empty_list=True)
_VARIABLES = Named(kinds.VARIABLE_NAME, kinds.VARIABLE_VALUE)


@frozen(kw_only=True)
class Connection:
    """One broker: its endpoints in failover order, and the credentials for them."""

    urls: Annotated[tuple[str, ...], Key(kinds.Endpoints())]
    # With a token file, this is what the file held when the configuration was read.
    bearer_token: Annotated[str | None, Key(kinds.TOKEN, nullable=True)] = field(default=None, repr=False)
    bearer_token_file: Annotated[str | None, ours(kinds.PATH)] = None
    headers: Annotated[Mapping[str, str], Key(_HEADERS)] = field(factory=dict, repr=False)


@frozen(kw_only=True)
class QueueLimits:
    min: Annotated[int, ours(COUNT)] = 0
    max: Annotated[int | None, ours(POSITIVE)] = None
    priority: Annotated[int, ours(Whole(-1_000_000, 1_000_000))] = 0
    # The most tries that may begin in a second, over all workers and masters.
    per_second: Annotated[float | None, ours(Number(0.01, 100_000))] = None


# `url` is checked as an endpoint only once it is known that `urls` does not replace it.
CONNECTION = Table({"url": Key(kinds.ANY_TEXT), **keys_of(Connection)})
LIMITS = Table(keys_of(QueueLimits))


@frozen(kw_only=True)
class Pool:
    """One entry of `supervisors`. The defaults are Laravel's."""

    name: str
    connection: Annotated[str, required(kinds.NAME)] = DEFAULT_CONNECTION
    consumer_group: Annotated[str, required(kinds.NAME, derived=True)] = "laravel"
    queues: Annotated[tuple[str, ...], required(kinds.Queues())] = ("default",)

    balance: Annotated[Balance, required(Choice(*get_args(Balance), false="off"))] = "auto"
    strategy: Annotated[Strategy, required(Choice(*get_args(Strategy), toml_only="wait"))] = "size"
    processes: Annotated[int, required(COUNT, derived=True)] = 10
    min_processes: Annotated[int, required(COUNT)] = 1
    max_processes: Annotated[int, required(POSITIVE)] = 10
    min_processes_per_queue: Annotated[int, Key(COUNT, sparse=True)] = 0
    limits: Annotated[Mapping[str, QueueLimits], ours(Named(kinds.QUEUE, LIMITS))] = field(factory=dict)
    target_jobs_per_process: Annotated[int, required(POSITIVE)] = 10
    target_clear_seconds: Annotated[float, required(FRACTIONAL_DURATION)] = 60
    target_wait_seconds: Annotated[float, ours(FRACTIONAL_DURATION)] = 1
    default_runtime_seconds: Annotated[float, required(FRACTIONAL_DURATION)] = 1
    # Each of `PACE` is None while it is left to the strategy.
    balance_cooldown: Annotated[int | None, required(POSITIVE)] = 3
    balance_max_shift: Annotated[int | None, required(POSITIVE)] = 1
    fast_scale_up: Annotated[bool, Key(FLAG, sparse=True)] = False
    scale_down_delay: Annotated[int | None, Key(DELAY)] = 10

    restart_backoff: Annotated[int, Key(COUNT)] = 1
    restart_backoff_max: Annotated[int, Key(DELAY)] = 30
    stable_after: Annotated[int, Key(DURATION)] = 60
    # 0 turns the brake off.
    max_brake_seconds: Annotated[int, ours(DELAY)] = 21600
    # 0 for never.
    long_wait_seconds: Annotated[int, ours(DELAY)] = 120
    graceful: Annotated[bool, ours(FLAG)] = False
    # None unless the file sets it: setting it also extends the wait for workers that report nothing.
    max_drain_seconds: Annotated[int | None, ours(DURATION)] = None

    # None means Laravel's `queue:work`.
    command: Annotated[tuple[str, ...] | None, ours(kinds.Command())] = None
    # A PHP class for each queue, which `queen:consume` runs in place of `queue:work`.
    handlers: Annotated[Mapping[str, str] | None, Key(Named(kinds.QUEUE, kinds.PHP_CLASS))] = None
    # Why no worker of this pool may start: Laravel exported a key that this version does not know.
    held_back: str | None = None
    env: Annotated[Mapping[str, str], ours(_VARIABLES)] = field(factory=dict, repr=False)
    # Absolute, with symlinks unresolved. None means the top-level `cwd`.
    cwd: Annotated[str | None, ours(kinds.PATH)] = None
    # The name of the directory that a release link pointed to, when the paths above were resolved through
    # one.
    release: str | None = None
    output: Annotated[Literal["inherit", "tagged"], ours(Choice("inherit", "tagged"))] = "inherit"
    # None leaves the workers with the master's priority.
    nice: Annotated[int | None, ours(Whole(-20, 19))] = None
    # Already combined with the top-level key.
    prefork: Annotated[bool, Key(FLAG, absent=True, derived=True)] = False
    # Jobs that one worker runs at once.
    concurrency: Annotated[int, ours(Whole(1, 1000))] = 1
    sleep: Annotated[int, required(COUNT)] = 1
    timeout: Annotated[int, required(DURATION)] = 60
    retry_after: Annotated[int, Key(DURATION)] = 90
    lease_renewal: Annotated[bool, Key(FLAG)] = False
    tries: Annotated[int, required(COUNT)] = 3
    # MiB. None only in a `command` pool that sets no limit.
    memory: Annotated[int | None, required(POSITIVE)] = 128
    backoff: Annotated[int, required(COUNT, in_toml=kinds.Delays())] = 0
    # The delay before each further try, if a TOML file sets `backoff`. That is then the first, rounded up.
    backoffs: tuple[float, ...] | None = None
    max_jobs: Annotated[int, required(COUNT)] = 0
    max_time: Annotated[int, required(COUNT)] = 0
    rest: Annotated[int, required(COUNT)] = 0
    force: Annotated[bool, required(FLAG)] = False
    quiet: Annotated[bool, Key(FLAG)] = True

    @property
    def cost(self) -> int:
        """Slots of `process_limit` that one worker takes: a renewing worker starts a helper."""
        return 2 if self.lease_renewal else 1


@frozen(kw_only=True)
class Stripes:
    """The partitions that Laravel spreads jobs over: `<prefix>-0000` upwards."""

    prefix: Annotated[str, required(kinds.PREFIX)] = "laravel"
    count: Annotated[int, required(Whole(1, 1024))] = 64


@frozen(kw_only=True)
class StoreSection:
    """One that writes to the broker's key/value store."""

    connection: Annotated[Connection, required(CONNECTION, default=DEFAULT_CONNECTION, in_toml=kinds.NAME)]
    namespace: Annotated[str, required(kinds.NAMESPACE)] = "queen-supervisor"
    ttl: Annotated[int, required(LIFETIME, derived=True)] = UNSET


@frozen(kw_only=True)
class Coordination(StoreSection):
    pass


@frozen(kw_only=True)
class RemoteStatus(StoreSection):
    key: Annotated[str, required(kinds.STATUS_KEY, derived=True)] = ""
    interval: Annotated[int, required(LIFETIME, derived=True)] = UNSET


@frozen(kw_only=True)
class Http:
    host: str
    port: int
    token_file: Annotated[str | None, ours(kinds.PATH)] = None
    read_token_file: Annotated[str | None, ours(kinds.PATH)] = None


@frozen(kw_only=True)
class Notify:
    # With a file, this is what the file held when the configuration was read.
    url: Annotated[str, ours(kinds.WEBHOOK)] = field(repr=False)
    url_file: Annotated[str | None, ours(kinds.PATH)] = None


@frozen(kw_only=True)
class Config:
    # Paths are absolute, with symlinks unresolved, so that a switched release is followed.
    cwd: Annotated[str, required(kinds.PATH)]
    php_binary: Annotated[str, required(kinds.PATH)] = "php"
    artisan: Annotated[str, required(kinds.PATH, derived=True)] = "artisan"
    state_directory: Annotated[str, required(kinds.STATE_DIRECTORY, in_toml=kinds.PATH)]

    poll_interval: Annotated[int, required(DURATION)] = 3
    http_timeout: Annotated[int, required(DURATION)] = 5
    control_ttl: Annotated[int, Key(Whole(30, DAY))] = 3600
    heartbeat_timeout: Annotated[int, Key(LIFETIME, absent=3600, derived=True)] = 60
    shutdown_grace: Annotated[int, required(DURATION, derived=True)] = 75
    process_limit: Annotated[int, required(Whole(1, MOST_PROCESSES))] = 256
    telemetry_ttl: Annotated[int, required(DURATION)] = 300
    client_version: Annotated[str | None, Key(kinds.ANY_TEXT, nullable=True, sparse=True)] = None
    # Only passed on, to an engine of upstream's that reads the printed document.
    lease_service: Annotated[bool, Key(FLAG, sparse=True)] = True
    log_format: Annotated[Literal["text", "json"], ours(Choice("text", "json"))] = "text"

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
    # Of `heartbeat_timeout` and `coordination.ttl`, those that were sized for upstream's slower loop.
    upstream_lifetimes: frozenset[str] = field(default=frozenset(), eq=False)
    # What `${NAME}` put into secret values. A job's error may quote such a part alone.
    secret_parts: frozenset[str] = field(default=frozenset(), repr=False, eq=False)
