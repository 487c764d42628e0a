"""The commands. Each takes an optional `instance` that fences it, and answers with a `message`."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import msgspec
from twisted.protocols import amp

from queen.supervisor.control.interface import Controls
from queen.supervisor.policy.words import Refused

VALUE_BYTES = 60_000


class LongText(amp.Argument):
    """An AMP value holds at most 65,535 bytes, so text goes out as NAME.0, NAME.1 and so on."""

    def toBox(self, name: bytes, strings: dict[bytes, bytes], objects: dict[str, Any], proto: object) -> None:
        content = objects[name.decode()].encode(errors="backslashreplace")
        for index, start in enumerate(range(0, len(content), VALUE_BYTES)):
            strings[b"%s.%d" % (name, index)] = content[start : start + VALUE_BYTES]


class Request(NamedTuple):
    instance: str | None
    pool: str | None
    force: bool | None
    minimum: int | None
    maximum: int | None
    most: int | None
    ids: str | None  # a JSON list, or null for all
    job: str | None
    since: int | None
    seen: str | None  # the source that the caller named, which may be in another release


class Command(amp.Command):
    """How every command is encoded. Each uses the arguments that it needs."""

    arguments: ClassVar[Any] = [
        (b"instance", amp.Unicode(optional=True)),
        (b"pool", amp.Unicode(optional=True)),
        (b"force", amp.Boolean(optional=True)),
        (b"minimum", amp.Integer(optional=True)),
        (b"maximum", amp.Integer(optional=True)),
        (b"most", amp.Integer(optional=True)),
        (b"ids", amp.Unicode(optional=True)),
        (b"job", amp.Unicode(optional=True)),
        (b"since", amp.Integer(optional=True)),
        (b"seen", amp.Unicode(optional=True)),
    ]
    response: ClassVar[Any] = [(b"message", LongText())]


def _scale(controls: Controls, request: Request) -> object:
    """With neither bound, the pool goes back to its configured ones."""
    if request.pool is None:
        raise Refused("malformed arguments")
    bounds = request.minimum, request.maximum
    return controls.scale(request.pool, None if bounds == (None, None) else bounds)


def _retry(controls: Controls, request: Request) -> object:
    try:
        ids = msgspec.json.decode(request.ids or "", type=list[str] | None)
    except msgspec.DecodeError:
        raise Refused("malformed arguments") from None
    return controls.retry(request.pool or "", ids, request.job, request.since, bool(request.force))


# An answer may be deferred. One that is not text is sent as JSON.
COMMANDS: dict[bytes, Callable[[Controls, Request], object]] = {
    b"Status": lambda controls, _: controls.status(),
    b"Fleet": lambda controls, _: controls.fleet(),
    b"Pause": lambda controls, request: controls.pause(request.pool),
    b"Continue": lambda controls, request: controls.resume(request.pool),
    b"Terminate": lambda controls, _: controls.terminate(),
    b"Reload": lambda controls, request: controls.reload(bool(request.force), request.seen),
    b"Restart": lambda controls, request: controls.restart(request.pool, bool(request.force), request.seen),
    b"Rollback": lambda controls, request: controls.rollback(request.pool, bool(request.force)),
    b"Upgrade": lambda controls, _: controls.upgrade(),
    b"Upgraded": lambda controls, _: controls.upgraded(),
    b"Scale": _scale,
    # Earlier masters have Failed and Retry, which would ignore `job` and `since`.
    b"ListLetters": lambda controls, request: controls.failed(
        request.pool, request.job, request.since, request.most or 1
    ),
    b"RetryLetters": _retry,
}
