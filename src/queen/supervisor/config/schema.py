"""How keys and tables are described, for the reader, the printed document and the test of the reference."""

from collections.abc import Mapping
from typing import Any

from attrs import NOTHING, evolve, fields, frozen

from queen.supervisor.config.kinds import Kind, Text


@frozen
class Key:
    kind: "Kind | Table | Named"
    # What a TOML file gets by leaving the key out. None if that is nothing, or depends on other keys.
    default: Any = None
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
    # The default follows from other keys, whatever the field's own is.
    derived: bool = False


@frozen
class Table:
    keys: Mapping[str, Key]
    # TOML may write `true` for an empty table, and `false` to turn off what the export turned on.
    switch: bool = False
    wants = "an object"


@frozen
class Named:
    """A table whose keys the user chooses."""

    names: Text
    values: Text | Table
    # PHP prints an empty map as `[]`.
    empty_list: bool = False
    most: int | None = None
    wants = "an object"


def keys_of(model: type) -> dict[str, Key]:
    """Those that the fields are annotated with. Each takes its field's plain default."""
    keys = {}
    for field in fields(model):
        for key in getattr(field.type, "__metadata__", ()):
            plain = field.default is not NOTHING and not key.derived and not isinstance(key.kind, Named)
            keys[field.name] = evolve(key, default=field.default) if plain else key
    return keys
