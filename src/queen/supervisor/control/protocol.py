"""The commands. Each takes an optional `instance` that fences it, and answers with a `message`."""

from typing import Any, ClassVar

from twisted.protocols import amp

from queen.supervisor.policy.words import Refused

VALUE_BYTES = 60_000


class Malformed(Exception):
    pass


class LongText(amp.Argument):
    """An AMP value holds at most 65,535 bytes, so text goes out as NAME.0, NAME.1 and so on."""

    def toBox(self, name: bytes, strings: dict[bytes, bytes], objects: dict[str, Any], proto: object) -> None:
        content = objects[name.decode()].encode(errors="backslashreplace")
        for index, start in enumerate(range(0, len(content), VALUE_BYTES)):
            strings[b"%s.%d" % (name, index)] = content[start : start + VALUE_BYTES]


INSTANCE = (b"instance", amp.Unicode(optional=True))
POOL = (b"pool", amp.Unicode(optional=True))
FORCE = (b"force", amp.Boolean(optional=True))


class _Command(amp.Command):
    arguments: ClassVar[Any] = [INSTANCE]
    response: ClassVar[Any] = [(b"message", LongText())]
    errors: ClassVar[Any] = {Refused: b"REFUSED"}

    @classmethod
    def parseArguments(cls, box: amp.AmpBox, protocol: amp.AMP) -> Any:
        try:
            return super().parseArguments(box, protocol)
        except (KeyError, TypeError, ValueError):
            raise Malformed from None


class Status(_Command):
    """The message is the status document, as JSON."""


class Fleet(_Command):
    """The message is a JSON list with a summary of each instance."""


class Pause(_Command):
    arguments: ClassVar[Any] = [INSTANCE, POOL]


class Continue(_Command):
    arguments: ClassVar[Any] = [INSTANCE, POOL]


class Terminate(_Command):
    pass


class Reload(_Command):
    arguments: ClassVar[Any] = [INSTANCE, FORCE]


class Restart(_Command):
    arguments: ClassVar[Any] = [INSTANCE, POOL, FORCE]


class Scale(_Command):
    """With neither bound, the pool goes back to its configured ones."""

    arguments: ClassVar[Any] = [
        INSTANCE,
        (b"pool", amp.Unicode()),
        (b"minimum", amp.Integer(optional=True)),
        (b"maximum", amp.Integer(optional=True)),
    ]
