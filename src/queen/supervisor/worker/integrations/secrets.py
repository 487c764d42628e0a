"""Takes the application's secrets out of an error, before it goes to the broker, the status and webhooks.

The master knows only its own configuration, and a job's error is likelier to quote a database's password.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import cast

from queen.supervisor import access

_SECRET_NAME = re.compile(rf"(?:{access.SECRET_WORD}|_pass|_pwd|_key)$", re.IGNORECASE)
# A short word, such as the password "postgres" or "shop", is in many errors by chance.
_COMMON = re.compile(r"[a-z]{1,8}|[0-9]{1,5}|True|False|None")
DEEPEST_SETTING = 4


def without_application_secrets(text: str) -> str:
    """Call it before cutting a text short."""
    values = {*_named_as_secrets(dict(os.environ)), *_of_django()}
    return access.without_what_looks_secret(text, values)


@cache
def _of_django() -> frozenset[str]:
    """Settings do not change once the application is imported, and there are hundreds."""
    lazy = getattr(sys.modules.get("django.conf"), "settings", None)
    # Read as attributes, some raise or warn, such as an empty SECRET_KEY.
    return frozenset(_named_as_secrets(vars(lazy._wrapped)) if lazy is not None and lazy.configured else ())


def _named_as_secrets(settings: Mapping[str, object], depth: int = 1) -> Iterator[str]:
    for name, value in list(settings.items()):
        # Not isinstance, which would make a lazy setting compute its value.
        if issubclass(type(value), dict) and depth < DEEPEST_SETTING:
            yield from _named_as_secrets(cast("dict[str, object]", value), depth + 1)
        elif type(value) is str and _SECRET_NAME.search(str(name)) and not _COMMON.fullmatch(value):
            yield value
