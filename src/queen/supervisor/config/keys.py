"""The tables of a file: the model's keys, and those that it holds in another form."""

from queen.supervisor.config import kinds, model
from queen.supervisor.config.model import CONNECTION, FLAG, ours, required
from queen.supervisor.config.schema import Key, Named, Table, keys_of

MOST_LANES = 256
# `queen:consume` heeds SIGTERM only after its long poll.
HANDLER_POLL_SECONDS = 10
DEFAULT_URL = "http://localhost:6632"

SETTINGS = keys_of(model.Config)
POOL = Table(keys_of(model.Pool))
STRIPES = Table(keys_of(model.Stripes))
EVENT_DRIVEN = Table({"stripes": required(Named(kinds.NAME, STRIPES))}, switch=True)
COORDINATION = Table(keys_of(model.Coordination), switch=True)
REMOTE_STATUS = Table(keys_of(model.RemoteStatus), switch=True)
HTTP = Table({"listen": ours(kinds.Listen()), **keys_of(model.Http)})
NOTIFY = Table(keys_of(model.Notify))
LARAVEL = Table({"php": ours(kinds.PATH, "php"), "artisan": ours(kinds.PATH, "artisan")}, switch=True)

TOP = Table(
    {
        "version": required(kinds.Whole(2, 2), default=2),
        **SETTINGS,
        "prefork": Key(FLAG, default=False),
        "queen": required(CONNECTION),
        "connections": Key(Named(kinds.NAME, CONNECTION)),
        # Every pool has at least one lane.
        "supervisors": required(Named(kinds.NAME, POOL, most=MOST_LANES)),
        "event_driven": Key(EVENT_DRIVEN, nullable=True),
        "coordination": Key(COORDINATION, nullable=True),
        "remote_status": Key(REMOTE_STATUS, nullable=True),
        "http": ours(HTTP),
        "notify": ours(NOTIFY),
        "laravel": ours(LARAVEL),
    }
)
