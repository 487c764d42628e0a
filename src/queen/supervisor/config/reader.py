"""Checks a parsed document against the key tables, one key at a time."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from attrs import field, frozen

from queen.supervisor.config import keys
from queen.supervisor.config.faults import Faults, KeyPath, closest, dotted, shown
from queen.supervisor.config.kinds import Command, Flag, Kind
from queen.supervisor.config.model import CONNECTION
from queen.supervisor.config.schema import Named, Table
from queen.supervisor.config.syntax import Values
from queen.supervisor.config.variables import expand, other_spelling, unescape, values_used

UPGRADE = "upgrade queen-supervisor"

# What Horizon, supervisord and Laravel's own configuration call the same thing.
_SYNONYMS = {
    "pools": "supervisors",
    "pool": "supervisors",
    "workers": "supervisors",
    "group": "consumer_group",
    "token": "bearer_token",
    "token_file": "bearer_token_file",
    "environment": "env",
    "directory": "cwd",
    "numprocs": "processes",
    "cmd": "command",
    "webhook": "url",
    "php": "php_binary",
    "php_binary": "php",
    "port": "listen",
    "host": "listen",
}

_SORTS = {str: "a string", list: "a list", int: "a number", float: "a number"}

# Where to send a key that was written in the wrong table.
_HOMES = (
    (keys.TOP, "at the top level, above the first table"),
    (keys.POOL, "in a pool, under [supervisors.NAME]"),
    (CONNECTION, "in a connection, under [connections.NAME]"),
    (keys.HTTP, "under [http]"),
)


@frozen
class Reader:
    """Returns what was written and is valid, with no defaults, and reports the rest to `faults`."""

    faults: Faults
    toml: bool
    # What `${NAME}` is taken from. With None, strings are taken as written.
    environ: Mapping[str, str] | None = None
    # The tables whose unknown keys are no fault. Their names go to `skipped`, by the table's place.
    lenient: tuple[Table, ...] = ()
    skipped: dict[KeyPath, list[str]] = field(factory=dict)
    # What variables have put into secret values.
    secrets: set[str] = field(factory=set)

    def table(self, written: Values, table: Table, path: KeyPath = ()) -> Values:
        values: Values = {}
        known = {name: key for name, key in table.keys.items() if self.toml or not key.toml_only}
        for name, value in written.items():
            if key := known.get(name):
                if value is not None or not key.nullable:
                    kind = key.in_toml if self.toml and key.in_toml else key.kind
                    values[name] = self._value(value, kind, (*path, name))
            elif table in self.lenient:
                self.skipped.setdefault(path, []).append(dotted((name,)))
            elif name in table.keys:
                self.faults.add(f"{dotted((*path, name))}: only a TOML file may have this key; remove it")
            else:
                self._unknown(name, written, known, path)
        for name, key in known.items():
            if name in written or self.toml:
                continue
            if key.required:
                self.missing((*path, name), f"set it to {key.kind.wants}")
            elif key.absent is not None:
                values[name] = key.absent
        return self._accepted(values, path)

    def checked(self, value: object, kind: Kind, path: KeyPath) -> Any:
        """One value that did not come from a table, or None if it was refused. It is not expanded."""
        hint = None if self.environ is None or kind.secret else other_spelling(str(value), self.environ)
        return self._read(value, value, kind, path, hint)

    def missing(self, path: KeyPath, mend: str) -> None:
        if not self.faults.doubts(path):
            self.faults.refuse(path, f"{dotted(path)} is missing: {mend}")

    def _accepted(self, values: Values, path: KeyPath) -> Values:
        return {name: value for name, value in values.items() if (*path, name) not in self.faults.doubted}

    def _value(self, value: object, kind: Kind | Table | Named, path: KeyPath) -> object:
        if not isinstance(kind, Kind):
            return self._nested(value, kind, path)
        if self.environ is None:
            return self._read(value, value, kind, path)
        items = value if isinstance(value, list) else [value]
        texts = [] if isinstance(kind, Command) else [item for item in items if isinstance(item, str)]
        try:
            expanded = _expanded(value, kind, self.environ)
        except ValueError as error:
            self._refuse(value, kind, path, str(error))
            return None
        if kind.secret:
            self.secrets.update(secret for text in texts for secret in values_used(text, self.environ))
        hint = next(filter(None, (other_spelling(text, self.environ) for text in texts)), None)
        if hint:
            self.faults.warnings.append(f"{dotted(path)} is taken as written: {hint}")
        elif expanded == "" != value:
            hint = "it is empty"
        return self._read(value, expanded, kind, path, hint)

    def _read(
        self, written: object, value: object, kind: Kind, path: KeyPath, hint: str | None = None
    ) -> Any:
        try:
            return kind.read(value, self.toml)
        except ValueError as error:
            self._refuse(written, kind, path, f"{error}; {hint}" if hint else str(error))

    def _refuse(self, written: object, kind: Kind, path: KeyPath, complaint: str) -> None:
        """Shows what was written, and never what a variable put in its place."""
        told = "" if kind.secret else f" = {shown(written)}"
        self.faults.refuse(path, f"{dotted(path)}{told}: {complaint}")

    def _nested(self, value: object, kind: Table | Named, path: KeyPath) -> Values | None:
        match kind, value:
            case Table(), dict():
                return self.table(value, kind, path)
            case Named(), dict():
                return self._named(value, kind, path)
            case Table(switch=True), bool() if self.toml:
                return {} if value else None
            case Named(empty_list=True), []:
                return {}
        entry = ".NAME" if isinstance(kind, Named) and isinstance(kind.values, Table) else ""
        mend = f"a table, opened with [{dotted(path)}{entry}]" if self.toml else kind.wants
        # The value is left out: what stands in for a table of credentials may be one.
        sort = _SORTS.get(type(value)) or shown(value)
        self.faults.refuse(path, f"{dotted(path)} is {sort}: it must be {mend}")
        return None

    def _named(self, written: Values, named: Named, path: KeyPath) -> Values:
        if named.most is not None and len(written) > named.most:
            self.faults.refuse(path, f"{dotted(path)} has {len(written)} entries; keep at most {named.most}")
            return {}
        values: Values = {}
        for name, value in written.items():
            try:
                named.names.read(name, self.toml)
            except ValueError as error:
                # "NAME=value" or "Name: value" in place of a name would give the value away.
                told = re.sub(r"(?s)([=: ]).+", r"\1...", name) if isinstance(named.values, Kind) else name
                self.faults.refuse((*path, name), f"{dotted(path)}: the name {shown(told)} {error}")
            else:
                values[name] = self._value(value, named.values, (*path, name))
        return self._accepted(values, path)

    def _unknown(self, name: str, written: Values, known: Collection[str], path: KeyPath) -> None:
        home = next((home for owner, home in _HOMES if self.toml and name in owner.keys), None)
        meant = _SYNONYMS.get(name) if _SYNONYMS.get(name) in known else closest(name, known)
        if home and not (meant and name in (*_SYNONYMS, meant + "s")):
            mend = f"it belongs {home}"
        elif meant:
            mend = f"did you mean {meant}?"
            if meant not in written:
                self.faults.doubted.add((*path, meant))
        elif isinstance(written[name], dict) and len(path) == 2 and self.toml:
            mend = (
                f"remove it, or if the dot is part of a name, write {dotted((path[0], f'{path[1]}.{name}'))}"
            )
        else:
            mend = "remove it" if self.toml else f"if a newer Laravel package wrote it, {UPGRADE}"
        # The value is left out: the key may be a misspelt bearer_token.
        self.faults.add(f"{dotted((*path, name))}: unknown key; {mend}")


def _expanded(value: object, kind: Kind, environ: Mapping[str, str]) -> object:
    if isinstance(value, list):
        # A command's arguments may be a shell's script, so their variables are left to it.
        count = 1 if isinstance(kind, Command) else len(value)
        return [
            (expand(item, environ) if place < count else unescape(item)) if isinstance(item, str) else item
            for place, item in enumerate(value)
        ]
    if not isinstance(value, str) or isinstance(kind, Command):
        return value
    text = expand(value, environ)
    if isinstance(kind, Flag) and text != value:  # A variable cannot be written without quotes.
        return {"true": True, "false": False}.get(text.lower(), text)
    return text
