"""Every key, once: its kind, its default, and the sources that may or must have it.

The reader, the printed document and the test of docs/configuration.md all work from these tables.
"""

from collections.abc import Mapping

from attrs import NOTHING, Factory, evolve, fields_dict, frozen

from queen.supervisor.config import kinds
from queen.supervisor.config.kinds import Choice, Flag, Kind, Number, Text, Whole
from queen.supervisor.config.model import Config, Pool, QueueLimits
from queen.supervisor.config.syntax import Values

DAY = 86_400
YEAR = 365 * DAY
MOST_PROCESSES = 4096
MOST_LANES = 256
# `queen:consume` heeds SIGTERM only after its long poll.
HANDLER_POLL_SECONDS = 10
DEFAULT_CONNECTION = "queen"
DEFAULT_URL = "http://localhost:6632"


@frozen
class Key:
    kind: "Kind | Table | Named"
    # What a TOML file gets by leaving the key out. None if that is nothing, or depends on other keys.
    default: object = None
    # Whether JSON must have the key; if not, what JSON gets by leaving it out, where that differs.
    required: bool = False
    absent: object = None
    # JSON's null means absent.
    nullable: bool = False
    # Upstream prints the key only when it differs from the default.
    sparse: bool = False
    toml_only: bool = False
    # The kind in TOML, where that differs.
    in_toml: Kind | None = None
    # The default follows from other keys, whatever the model's own is.
    derived: bool = False


@frozen
class Table:
    keys: Mapping[str, Key]
    # TOML may write `true` for an empty table, and `false` to turn off what the export turned on.
    switch: bool = False

    def defaults(self, *, toml: bool) -> Values:
        values = {
            name: key.default if toml or key.absent is None else key.absent for name, key in self.keys.items()
        }
        return {name: value for name, value in values.items() if value is not None}


@frozen
class Named:
    """A table whose keys the user chooses."""

    names: Text
    values: Text | Table
    # PHP prints an empty map as `[]`.
    empty_list: bool = False
    most: int | None = None


def _table(model: type, **keys: Key) -> Table:
    """A table whose plain defaults are those of the model's fields."""
    for name, field in fields_dict(model).items():
        plain = field.default is not NOTHING and not isinstance(field.default, Factory)  # type: ignore[arg-type]
        if name in keys and plain and not keys[name].derived:
            keys[name] = evolve(keys[name], default=field.default)
    return Table(keys)


_FLAG = Flag()
_COUNT = Whole(0)
_POSITIVE = Whole(1)
_DELAY = Whole(0, YEAR)
_DURATION = Whole(1, YEAR)
_LIFETIME = Whole(1, DAY)
_FRACTIONAL_DURATION = Number(0.000001, YEAR)

CONNECTION = Table(
    {
        # Checked as an endpoint only once it is known that `urls` does not replace it.
        "url": Key(kinds.ANY_TEXT),
        "urls": Key(kinds.Endpoints()),
        "bearer_token": Key(kinds.TOKEN, nullable=True),
        "bearer_token_file": Key(kinds.PATH, toml_only=True),
        "headers": Key(Named(kinds.HEADER_NAME, kinds.HEADER_VALUE, empty_list=True)),
    }
)

LIMITS = _table(
    QueueLimits,
    min=Key(_COUNT, toml_only=True),
    max=Key(_POSITIVE, toml_only=True),
    priority=Key(Whole(-1_000_000, 1_000_000), toml_only=True),
    per_second=Key(Number(0.01, 100_000), toml_only=True),
)

POOL = _table(
    Pool,
    connection=Key(kinds.NAME, required=True),
    consumer_group=Key(kinds.NAME, required=True, derived=True),
    queues=Key(kinds.Queues(), required=True),
    balance=Key(Choice("auto", "simple", "off", false="off"), required=True),
    strategy=Key(Choice("size", "time", "wait", toml_only="wait"), required=True),
    processes=Key(_COUNT, required=True, derived=True),
    min_processes=Key(_COUNT, required=True),
    max_processes=Key(_POSITIVE, required=True),
    min_processes_per_queue=Key(_COUNT, sparse=True),
    limits=Key(Named(kinds.QUEUE, LIMITS), toml_only=True),
    target_jobs_per_process=Key(_POSITIVE, required=True),
    target_clear_seconds=Key(_FRACTIONAL_DURATION, required=True),
    target_wait_seconds=Key(_FRACTIONAL_DURATION, toml_only=True),
    default_runtime_seconds=Key(_FRACTIONAL_DURATION, required=True),
    balance_cooldown=Key(_POSITIVE, required=True),
    balance_max_shift=Key(_POSITIVE, required=True),
    fast_scale_up=Key(_FLAG, sparse=True),
    scale_down_delay=Key(_DELAY),
    restart_backoff=Key(_COUNT),
    restart_backoff_max=Key(_DELAY),
    stable_after=Key(_DURATION),
    max_brake_seconds=Key(_DELAY, toml_only=True),
    long_wait_seconds=Key(_DELAY, toml_only=True),
    graceful=Key(_FLAG, toml_only=True),
    max_drain_seconds=Key(_DURATION, toml_only=True),
    command=Key(kinds.Command(), toml_only=True),
    handlers=Key(Named(kinds.QUEUE, kinds.PHP_CLASS)),
    env=Key(Named(kinds.VARIABLE_NAME, kinds.VARIABLE_VALUE), toml_only=True),
    cwd=Key(kinds.PATH, toml_only=True),
    output=Key(Choice("inherit", "tagged"), toml_only=True),
    nice=Key(Whole(-20, 19), toml_only=True),
    prefork=Key(_FLAG, absent=True, derived=True),
    concurrency=Key(Whole(1, 1000), toml_only=True),
    sleep=Key(_COUNT, required=True),
    timeout=Key(_DURATION, required=True),
    retry_after=Key(_DURATION),
    lease_renewal=Key(_FLAG),
    tries=Key(_COUNT, required=True),
    memory=Key(_POSITIVE, required=True),
    backoff=Key(_COUNT, required=True, in_toml=kinds.Delays()),
    max_jobs=Key(_COUNT, required=True),
    max_time=Key(_COUNT, required=True),
    rest=Key(_COUNT, required=True),
    force=Key(_FLAG, required=True),
    quiet=Key(_FLAG),
)

STRIPES = Table(
    {
        "prefix": Key(kinds.PREFIX, default="laravel", required=True),
        "count": Key(Whole(1, 1024), default=64, required=True),
    }
)

EVENT_DRIVEN = Table({"stripes": Key(Named(kinds.NAME, STRIPES), required=True)}, switch=True)

_KEY_VALUE_STORE = {
    "connection": Key(CONNECTION, default=DEFAULT_CONNECTION, required=True, in_toml=kinds.NAME),
    "namespace": Key(kinds.NAMESPACE, default="queen-supervisor", required=True),
}

COORDINATION = Table({**_KEY_VALUE_STORE, "ttl": Key(_LIFETIME, required=True)}, switch=True)

REMOTE_STATUS = Table(
    {
        **_KEY_VALUE_STORE,
        "key": Key(kinds.STATUS_KEY, required=True),
        "interval": Key(_LIFETIME, required=True),
        "ttl": Key(_LIFETIME, required=True),
    },
    switch=True,
)

HTTP = Table(
    {
        "listen": Key(kinds.Listen(), toml_only=True),
        "token_file": Key(kinds.PATH, toml_only=True),
        "read_token_file": Key(kinds.PATH, toml_only=True),
    }
)

NOTIFY = Table({"url": Key(kinds.WEBHOOK, toml_only=True), "url_file": Key(kinds.PATH, toml_only=True)})

LARAVEL = Table(
    {
        "php": Key(kinds.PATH, default="php", toml_only=True),
        "artisan": Key(kinds.PATH, default="artisan", toml_only=True),
    },
    switch=True,
)

TOP = _table(
    Config,
    version=Key(Whole(2, 2), default=2, required=True),
    cwd=Key(kinds.PATH, required=True),
    php_binary=Key(kinds.PATH, required=True),
    artisan=Key(kinds.PATH, required=True, derived=True),
    state_directory=Key(kinds.STATE_DIRECTORY, required=True, in_toml=kinds.PATH),
    poll_interval=Key(_DURATION, required=True),
    http_timeout=Key(_DURATION, required=True),
    control_ttl=Key(Whole(30, DAY)),
    heartbeat_timeout=Key(_LIFETIME, absent=3600, derived=True),
    shutdown_grace=Key(_DURATION, required=True, derived=True),
    process_limit=Key(Whole(1, MOST_PROCESSES), required=True),
    telemetry_ttl=Key(_DURATION, required=True),
    client_version=Key(kinds.ANY_TEXT, nullable=True, sparse=True),
    prefork=Key(_FLAG, default=False),
    lease_service=Key(_FLAG, sparse=True),
    log_format=Key(Choice("text", "json"), toml_only=True),
    queen=Key(CONNECTION, required=True),
    connections=Key(Named(kinds.NAME, CONNECTION)),
    # Every pool has at least one lane.
    supervisors=Key(Named(kinds.NAME, POOL, most=MOST_LANES), required=True),
    event_driven=Key(EVENT_DRIVEN, nullable=True),
    coordination=Key(COORDINATION, nullable=True),
    remote_status=Key(REMOTE_STATUS, nullable=True),
    http=Key(HTTP, toml_only=True),
    notify=Key(NOTIFY, toml_only=True),
    laravel=Key(LARAVEL, toml_only=True),
)

# Top-level keys that the model holds under the same name and in the same form.
SETTINGS = tuple(
    name for name in fields_dict(Config) if name in TOP.keys and isinstance(TOP.keys[name].kind, Kind)
)
