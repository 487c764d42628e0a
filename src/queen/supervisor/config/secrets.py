"""Takes a configuration's secrets out of words that are not ours, such as a job's error."""

import re
from urllib.parse import urlsplit

from queen.supervisor import access
from queen.supervisor.config.faults import secret_arguments
from queen.supervisor.config.model import Config

_SECRET_NAME = re.compile(
    r"PASS|PW|SECRET|TOKEN|KEY|AUTH|CRED|SALT|PEPPER|PRIVATE|SIGN|COOKIE|(^|_)PIN", re.I
)
_SWITCH = re.compile(r"true|false|null|none", re.I)
# A few short words, as in "production" or "en_US.UTF-8", or a small number.
_WORD = r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,8}|[0-9]{1,5})"
_PLAIN = re.compile(rf"{_WORD}(?:[-_./ ]{_WORD}){{0,3}}")
_PLAIN_CHARACTERS = 20
_PATH_NAME = re.compile(r"(PATH|DIR|DIRECTORY|HOME|ROOT|FILE)$")


def without_secrets(text: str, config: Config) -> str:
    """Call it before cutting a text short."""
    return access.without_what_looks_secret(text, _secrets(config))


def _is_plain(name: str, value: str) -> bool:
    """Whether a variable is a setting that an error may well contain by chance. In doubt it is a secret."""
    if _SECRET_NAME.search(name):
        return bool(_SWITCH.fullmatch(value))
    if _PATH_NAME.search(name) and value.startswith("/"):
        return True
    return len(value) <= _PLAIN_CHARACTERS and bool(_PLAIN.fullmatch(value))


def _secrets(config: Config) -> set[str]:
    """What `queen-ctl config` hides but for plain settings, and the password of any URL among that."""
    sections = [section for section in (config.coordination, config.remote_status) if section]
    variables = [each for pool in config.pools.values() for each in pool.env.items()]
    secrets = {value for name, value in variables if not _is_plain(name, value)}
    secrets |= config.secret_parts - {value for _, value in variables}
    if config.notify:
        hook = urlsplit(config.notify.url)
        # A short path, such as /hook, is in other texts too.
        secrets |= {config.notify.url, *(part for part in (hook.path, hook.query) if len(part) > 12)}
    for connection in (*config.connections.values(), *(section.connection for section in sections)):
        secrets |= {connection.bearer_token or "", *connection.headers.values()}
    for pool in config.pools.values():
        secrets |= set(secret_arguments(pool.command or ()))
    return secrets | {found for secret in secrets for found in re.findall(r"://[^/:@]*:([^/]+)@", secret)}
