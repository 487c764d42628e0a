"""What is wrong with a configuration, put so that it is safe to print."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from queen.supervisor.access import REDACTED

# A key's place in the document: ("supervisors", "jobs", "timeout").
KeyPath = tuple[str, ...]

_MOST_FAULTS = 1000
_LONGEST_VALUE = 200
# A command's flag whose value is a secret, such as our own worker's --bearer-token and --headers.
_SECRET_FLAG = r"--[\w-]{0,40}(?:token|secret|password|headers)"


class ConfigError(Exception):
    """A refusal. `str()` is the finished message for the operator."""

    def __init__(self, subject: object, faults: Iterable[str]) -> None:
        self.faults = tuple(faults)
        listed = "".join("\n  - " + fault.replace("\n", "\n    ") for fault in self.faults)
        super().__init__(f"cannot use {printable(str(subject))}:{listed}")


class Faults:
    """Collects the faults and warnings of one reading, so that a single run reports them all."""

    def __init__(self, subject: object) -> None:
        self._subject = subject
        self.found: list[str] = []
        self.warnings: list[str] = []
        # Keys whose intended value is unknown. A rule that needs one would only echo its fault.
        self.doubted: set[KeyPath] = set()

    def add(self, fault: str) -> None:
        if len(self.found) == _MOST_FAULTS:
            raise ConfigError(self._subject, [*self.found, "there is more; mend these first"])
        self.found.append(fault)

    def refuse(self, path: KeyPath, fault: str) -> None:
        """Add a fault that leaves the key at `path` without a value."""
        self.doubted.add(path)
        self.add(fault)

    def doubts(self, path: KeyPath) -> bool:
        """Whether the key, or a table that holds it, has been refused."""
        return any(path[:length] in self.doubted for length in range(len(path) + 1))

    def raise_any(self) -> None:
        if self.found:
            raise ConfigError(self._subject, self.found)


def printable(text: str) -> str:
    """Escape whatever could move a terminal's cursor, forge a log line or fail to encode."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    clipped = text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."
    return '"' + printable(clipped.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def without_credentials(text: str) -> str:
    """Hide the user info and query of what may be a URL, however malformed."""
    scheme, separator, rest = text.partition("://")
    if not separator:
        scheme, rest = "", text
    user, at, host = rest.rpartition("@")
    if at and (separator or ":" in user):
        rest = f"{REDACTED}@{REDACTED if '?' in user else host}"
    if separator or "=" in rest:
        rest = re.sub(r"(?s)([?#]).+", rf"\1{REDACTED}", rest, count=1)
    return scheme + separator + rest


def without_secret_arguments(words: Sequence[Any]) -> list[Any]:
    """A command's words. One of them may be a whole command line, where what follows the flag goes."""

    def hidden(before: object, word: object) -> object:
        if isinstance(before, str) and re.search(_SECRET_FLAG + "$", before):
            return REDACTED
        return (
            re.sub(rf"(?s)({_SECRET_FLAG}[=\s]).+", rf"\1{REDACTED}", word) if isinstance(word, str) else word
        )

    return list(map(hidden, [None, *words], words))


def secret_arguments(words: Sequence[str]) -> list[str]:
    """The values of a command's secret flags."""
    pairs = zip(words, without_secret_arguments(words), strict=True)
    hidden = [word[len(safe) - len(REDACTED) :] for word, safe in pairs if word != safe]
    return [secret for rest in hidden for secret in (rest, *rest.split()[:1])]


def shown(value: object) -> str:
    """A value as a message may show it. Tables are only named, since they may hold secrets."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() if value.bit_length() > 128:
            return "a huge number"
        case str():
            return quoted(without_credentials(*without_secret_arguments([value])))
        case dict():
            return "{...}"
        case list() | tuple():
            items = [
                "[...]" if isinstance(item, list) else shown(item)
                for item in without_secret_arguments(value[:8])
            ]
            return "[" + ", ".join(items + ["..."] * (len(value) > 8)) + "]"
    return str(value)


def dotted(path: KeyPath) -> str:
    """A key's place as TOML spells it."""
    return ".".join(part if re.fullmatch(r"[A-Za-z0-9_-]{1,128}", part) else shown(part) for part in path)


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is probably a misspelling of."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(word[:128].lower().strip(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def choices(word: str, known: Iterable[str]) -> str:
    """The mend for a name that names nothing."""
    names = list(known)
    if meant := closest(word, names):
        return f"did you mean {shown(meant)}?"
    return f"choose from {shown(names)}"
