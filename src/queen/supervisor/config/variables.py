"""`${NAME}` in a TOML file's strings, and the other spellings that people expect to work."""

import re
from collections.abc import Mapping

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# The last choice is a `${` that begins nothing valid.
_REFERENCE = rf"\$\$\{{|\$\{{({_NAME})(?::-((?:(?!\$\{{)[^}}])*))?\}}|\$\{{"
_LITERAL = "for a literal ${, write $${"


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Raises ValueError, with words that quote no value. What a variable holds is not expanded again."""

    def replacement(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if reference[0] == "$${":
            return "${"
        if name is None:
            raise ValueError(f"has a ${{ that begins neither ${{NAME}} nor ${{NAME:-default}}; {_LITERAL}")
        if default is not None:
            return environ.get(name) or default
        if name not in environ:
            raise ValueError(
                f"the variable {name} is not set; set it or write ${{{name}:-default}}, or {_LITERAL}"
            )
        return environ[name]

    return re.sub(_REFERENCE, replacement, text) if "${" in text else text


def unescape(text: str) -> str:
    """For text that is not expanded, so that `$${` means the same everywhere."""
    return text.replace("$${", "${")


def values_used(text: str, environ: Mapping[str, str]) -> list[str]:
    return [environ[name] for name, _ in re.findall(_REFERENCE, text) if name in environ]


def other_spelling(text: str, environ: Mapping[str, str]) -> str | None:
    """What looks like a variable and is taken as written. Little is quoted, as it may be a password."""
    if found := re.search(rf"%\(ENV_({_NAME})\)s", text):
        return f"{found[0]} is supervisord's spelling; write ${{{found[1]}}}"
    if found := re.search(
        r"%\((here|program_name|group_name|process_num|numprocs|host_node_name)\)\d*[sd]", text
    ):
        return f"{found[0]} is supervisord's, and has no meaning here"
    if names := [name for name in re.findall(rf"\$({_NAME})", text) if name in environ]:
        return f"${names[0]} is a shell's spelling; write ${{{names[0]}}}"
    if re.search(r"(?<![^\s:/=@,])\$[A-Z_][A-Z0-9_]+(?![^\s:/@,.-])", text):
        return "$NAME is a shell's spelling; write ${NAME}"
    if re.search(r"\$\([a-z][^()]{0,200}\)", text):
        return "no shell runs $(...); put its output in a variable, and write ${NAME}"
    return None
