"""The bad day that the development broker can be told to have."""

from typing import Annotated

import msgspec

from queen.supervisor.dev.errors import bad_request

Seconds = Annotated[float, msgspec.Meta(ge=0, le=3600)]

MEANINGS = {
    "commit_seconds": "each write and each lease takes this long to commit",
    "late_pop_seconds": "each answer to a pop arrives this much later, whatever its deadline",
    "read_seconds": "each heavy read, such as depth, takes this long and holds its place meanwhile",
    "memory_percent": "memory in use: above 80 heavy reads are refused, and above 90 pushes too",
}


class Conditions(msgspec.Struct, forbid_unknown_fields=True):
    commit_seconds: Seconds = 0
    late_pop_seconds: Seconds = 0
    read_seconds: Seconds = 0
    memory_percent: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0

    def update(self, changes: dict[str, object]) -> None:
        """Take all of the changes, or refuse them all."""
        try:
            checked = msgspec.convert(changes, Conditions)
        except msgspec.ValidationError as error:
            raise bad_request(str(error)) from None
        for name in changes:
            setattr(self, name, getattr(checked, name))
