"""The bad day that the development broker can be told to have."""

from typing import Annotated

import msgspec

from queen.supervisor.dev.wire import Request

Seconds = Annotated[float, msgspec.Meta(ge=0, le=3600)]

MEANINGS = {
    "commit_seconds": "each write and each lease takes this long to commit",
    "late_pop_seconds": "each answer to a pop arrives this much later, whatever its deadline",
    "read_seconds": "each heavy read, such as depth, takes this long and holds its place meanwhile",
    "memory_percent": "memory in use: above 80 heavy reads are refused, and above 90 pushes too",
}


class Conditions(Request, rename=None, forbid_unknown_fields=True):
    commit_seconds: Seconds = 0
    late_pop_seconds: Seconds = 0
    read_seconds: Seconds = 0
    memory_percent: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0
