"""The kinds of value that keys take.

Each `read` returns the value as the model holds it, or raises ValueError with what to write instead.
With `toml` it also takes the spellings that people use; JSON is written by programs and is read strictly.
"""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable

from queen.supervisor.access import is_endpoint, is_header_name, is_header_value, is_token, without_login
from queen.supervisor.config.faults import closest, shown
from queen.supervisor.config.listen import parse_listen

LARGEST = 2**64 - 1

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Kind(ABC):
    # Completes "must be ...", and is the Values column of the reference.
    wants: str
    # A secret value is never shown.
    secret = False

    @abstractmethod
    def read(self, value: object, toml: bool) -> object: ...

    def refusal(self) -> ValueError:
        return ValueError(f"must be {self.wants}")


class Whole(Kind):
    def __init__(self, least: int, most: int = LARGEST) -> None:
        self.least, self.most = least, most
        self.wants = "a whole number " + (f"from {least}" if most == LARGEST else f"from {least} to {most}")
        if least == most:
            self.wants = str(least)

    def read(self, value: object, toml: bool) -> int:
        if toml:
            value = _unquoted(value)
            if isinstance(value, float) and value.is_integer():
                value = int(value)
        if type(value) is not int or value < self.least:
            raise self.refusal()
        if value > self.most:
            raise ValueError(f"must be at most {self.most}") if self.most == LARGEST else self.refusal()
        return value


class Number(Kind):
    def __init__(self, least: float, most: int) -> None:
        self.least, self.most = least, most
        self.wants = f"a number from {least:f} to {most}"

    def read(self, value: object, toml: bool) -> float:
        value = _unquoted(value) if toml else value
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.refusal()
        if not self.least <= value <= self.most:
            raise self.refusal()
        return value


def _unquoted(value: object) -> object:
    """Templates often quote their numbers. "1.000" is left alone: it may mean a thousand."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]{1,2}|(?<=\b0)\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value


class Delays(Kind):
    wants = "a number from 0, or a list of up to 100"

    def read(self, value: object, toml: bool) -> tuple[float, ...]:
        items = value if isinstance(value, list) else [value]
        if not 1 <= len(items) <= 100:
            raise self.refusal()
        try:
            return tuple(Number(0, LARGEST).read(item, toml) for item in items)
        except ValueError:
            raise self.refusal() from None


class Flag(Kind):
    wants = "true or false"

    def read(self, value: object, toml: bool) -> bool:
        if isinstance(value, str) and value.lower() in ("true", "false"):
            raise ValueError(f"must be {self.wants}, without quotes")
        if not isinstance(value, bool):
            raise self.refusal()
        return value


class Choice(Kind):
    def __init__(self, *words: str, toml_only: str | None = None, false: str | None = None) -> None:
        self.words, self.toml_only, self.false = words, toml_only, false
        self.wants = ", ".join(map(shown, words[:-1])) + f" or {shown(words[-1])}"

    def read(self, value: object, toml: bool) -> str:
        if toml and value is False and self.false:
            return self.false
        if not isinstance(value, str):
            raise self.refusal()
        if value not in self.words:
            meant = closest(value, self.words)
            raise ValueError(f"must be {self.wants}" + (f"; did you mean {shown(meant)}?" if meant else ""))
        if value == self.toml_only and not toml:
            raise ValueError("is only for TOML files; set it in one that has a [laravel] table")
        return value


class Text(Kind):
    """A string that passes `test`. One that only TOML must pass spares what upstream's engines accept."""

    def __init__(
        self,
        wants: str,
        test: Callable[[str], object] = lambda text: True,
        *,
        toml_test: Callable[[str], object] = lambda text: True,
        secret: bool = False,
        digits: bool = False,
    ) -> None:
        self.wants, self.secret = wants, secret
        self._test, self._toml_test, self._digits = test, toml_test, digits

    def read(self, value: object, toml: bool) -> str:
        if toml and self._digits and type(value) is int and abs(value) <= LARGEST:
            value = str(value)
        if not isinstance(value, str):
            raise ValueError(f"must be {self.wants}, in quotes")
        if "\0" in value:
            raise ValueError("must not contain a NUL character")
        if _SURROGATE.search(value):
            raise ValueError("must be valid Unicode, with no lone surrogate")
        if not self._test(value) or (toml and not self._toml_test(value)):
            raise self.refusal()
        return value


def _is_name(text: str, most_bytes: int) -> bool:
    return 0 < len(text.encode()) <= most_bytes and not _CONTROL.search(text)


ANY_TEXT = Text("a string")
PATH = Text("a path that is not blank", str.strip)
STATE_DIRECTORY = Text(
    "an absolute path other than /, with no .. in it",
    lambda path: path.startswith("/") and ".." not in path.split("/") and set(path.split("/")) - {"", "."},
)
NAME = Text(
    "a name of 1 to 128 bytes, with no control character and no space at either end",
    lambda text: _is_name(text, 128),
    # An unseen space would make another consumer group, which would run every old job again.
    toml_test=lambda text: text == text.strip(),
)
PREFIX = Text("a string with no control character, not empty", lambda text: _is_name(text, LARGEST))
NAMESPACE = Text(
    "1 to 64 lower-case letters, digits, dots, dashes or underscores, the first a letter or digit",
    str.strip,
    toml_test=re.compile(r"[a-z0-9][a-z0-9._-]{0,63}").fullmatch,
)
STATUS_KEY = Text(
    "1 to 255 letters, digits, dots, dashes or underscores, the first a letter or digit, "
    'and not "coordination"',
    str.strip,
    toml_test=re.compile(r"(?!coordination\Z)[A-Za-z0-9][A-Za-z0-9._-]{0,254}").fullmatch,
)
TOKEN = Text(
    "the token alone, with no space or control character",
    lambda text: _is_name(text, LARGEST),
    toml_test=is_token,
    secret=True,
)
HEADER_NAME = Text("letters, digits and -_.!#$%&'*+^`|~", is_header_name)
HEADER_VALUE = Text("a string with no control character but tab", is_header_value, secret=True, digits=True)
VARIABLE_NAME = Text(
    "letters, digits and _, not starting with a digit", re.compile(r"[A-Za-z_]\w*", re.A).fullmatch
)
VARIABLE_VALUE = Text("a string", secret=True, digits=True)
QUEUE = Text(
    "a name of 1 to 256 bytes with no comma or control character",
    lambda text: _is_name(text, 256) and "," not in text,
)
ENDPOINT = Text(
    'an http or https URL with no user, password, query or fragment, such as "http://localhost:6632"',
    is_endpoint,
)
WEBHOOK = Text(
    "an http or https URL",
    lambda url: is_token(url) and is_endpoint(without_login(url.partition("?")[0])),
    secret=True,
)
PHP_CLASS = Text(
    "a PHP class with no leading backslash, such as 'App\\Handlers\\Orders'",
    re.compile(r"(?!\d)\w+(\\(?!\d)\w+)*").fullmatch,
)
_ARGUMENT = Text("a string", digits=True)


def _items(value: object, kind: Text, toml: bool, owner: Kind) -> tuple[str, ...]:
    """A list of strings. TOML may also give one string with commas, and has its items trimmed."""
    if toml and isinstance(value, str):
        value = [item for item in value.split(",") if item.strip()]
    if not isinstance(value, list):
        raise owner.refusal()
    return _each([item.strip() if toml and isinstance(item, str) else item for item in value], kind, toml)


def _each(items: list[object], kind: Text, toml: bool) -> tuple[str, ...]:
    read = []
    for position, item in enumerate(items, 1):
        try:
            read.append(kind.read(item, toml))
        except ValueError as error:
            raise ValueError(f"item {position} {error}" if len(items) > 1 else str(error)) from None
    return tuple(read)


class Queues(Kind):
    wants = "a list of 1 to 1024 distinct queue names"

    def read(self, value: object, toml: bool) -> tuple[str, ...]:
        queues = _items(value, QUEUE, toml, self)
        distinct = tuple(dict.fromkeys(queues))
        if not 1 <= len(distinct) <= 1024 or (distinct != queues and not toml):
            raise self.refusal()
        return distinct


class Endpoints(Kind):
    wants = "a list of http or https URLs"

    def read(self, value: object, toml: bool) -> tuple[str, ...]:
        urls = _items(value, ENDPOINT, toml, self)
        # Replicas find each other by a hash of the URLs, which Laravel spells without the final slash.
        return tuple(url.rstrip("/") for url in urls) if toml else urls


class Command(Kind):
    wants = "a list: the program, then its arguments"

    def read(self, value: object, toml: bool) -> tuple[str, ...]:
        if isinstance(value, str):
            raise ValueError(f"must be {self.wants}, since no shell is involved; write {_as_list(value)}")
        if not isinstance(value, list) or not value:
            raise self.refusal()
        argv = _each(value, _ARGUMENT, toml)
        if not argv[0].strip():
            raise ValueError("must start with the program to run")
        if re.match(r"[\w.-]+\s+\S", argv[0]):
            spelt = f"{argv[0]} {shlex.join(argv[1:])}"
            raise ValueError(f"must have each argument as an item of its own; write {_as_list(spelt)}")
        return argv


def _as_list(command: str) -> str:
    try:
        words = shlex.split(command) if len(command) < 1000 else []
    except ValueError:
        words = []
    return shown(words or ["program", "argument"])


class Listen(Kind):
    wants = '"HOST:PORT"'

    def read(self, value: object, toml: bool) -> tuple[str, int]:
        return parse_listen(value if isinstance(value, str) else "")
