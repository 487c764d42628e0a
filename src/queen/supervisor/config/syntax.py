"""Bytes to a table, or a refusal that gives the place and never quotes the text."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from queen.supervisor.config.faults import ConfigError, printable, shown

Values = dict[str, Any]

# tomllib takes quadratic time over the parts of one dotted key.
_ENDLESS_KEY = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){40}"""


class _Malformed(Exception):
    pass


def parse_toml(content: bytes, subject: object) -> Values:
    return _parse(content, "utf-8-sig", _toml, subject)


def parse_json(content: bytes, subject: object) -> Values:
    return _parse(content, "utf-8", _json, subject)


def _parse(content: bytes, encoding: str, parse: Callable[[str], Values], subject: object) -> Values:
    try:
        return parse(content.decode(encoding))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = f"line {line} is not UTF-8; save the text as UTF-8"
    except _Malformed as error:
        fault = str(error)
    except RecursionError:
        fault = "values are nested too deeply; no key needs more than five levels"
    except ValueError:
        fault = "a number has thousands of digits; no key takes one so large"
    raise ConfigError(subject, [fault])


def _toml(text: str) -> Values:
    import tomllib

    if re.search(_ENDLESS_KEY, text):
        raise RecursionError
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _Malformed(f"not valid TOML: {_toml_fault(str(error), text)}") from None


def _toml_fault(message: str, text: str) -> str:
    mends = {
        "Invalid value": 'put text in straight quotes ("text"), and write true and false in lower case',
        "Cannot overwrite": "set each key once",
        "Cannot declare": "open each table once",
        "Invalid statement": "a line must be key = value, a [table] or a # comment",
        "Found invalid character '\\r'": "end lines with LF or CRLF",
        "Expected '='": "write key = value",
        "Expected newline": "write one key a line, numbers without units, and text in quotes",
        "Unescaped '\\'": "double the backslash, or use single quotes",
    }
    mend = next((mend for start, mend in mends.items() if message.startswith(start)), "mend that line")
    # Text pasted from a web page brings look-alike spaces, quotes and dashes.
    if place := re.search(r"line (\d+), column (\d+)\)\Z", message):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            mend = f"the character there is U+{ord(found):04X}; retype it in plain ASCII"
    return f"{printable(message if len(message) < 300 else '...' + message[-300:])}; {mend}"


def _json(text: str) -> Values:
    import json

    try:
        document = json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        raise _Malformed(
            f"not valid JSON: {error.msg} (at line {error.lineno}, column {error.colno})"
        ) from None
    if not isinstance(document, dict):
        raise _Malformed("the document must be a JSON object")
    return document


def _unique(pairs: list[tuple[str, Any]]) -> Values:
    table: Values = {}
    for key, value in pairs:
        if key in table:
            raise _Malformed(f"the key {shown(key)} appears twice in one object; remove one")
        table[key] = value
    return table


def _no_constant(name: str) -> NoReturn:
    raise _Malformed(f"not valid JSON: {name} is not a number; write a finite one")
