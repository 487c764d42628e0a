"""Takes a configuration's secrets out of words that are not ours, such as a job's error."""

import re
from urllib.parse import urlsplit

from queen.supervisor import access
from queen.supervisor.config.faults import secret_arguments
from queen.supervisor.config.model import Config


def without_secrets(text: str, config: Config) -> str:
    """Call it before cutting a text short."""
    return access.without_secrets(text, None, {secret: secret for secret in _secrets(config)}, ())


def _secrets(config: Config) -> set[str]:
    """What `queen-ctl config` hides, and the password of any URL among that."""
    sections = [section for section in (config.coordination, config.remote_status) if section]
    secrets = set(config.secret_parts)
    if config.notify:
        hook = urlsplit(config.notify.url)
        # A short path, such as /hook, is in other texts too.
        secrets |= {config.notify.url, *(part for part in (hook.path, hook.query) if len(part) > 12)}
    for connection in (*config.connections.values(), *(section.connection for section in sections)):
        secrets |= {connection.bearer_token or "", *connection.headers.values()}
    for pool in config.pools.values():
        secrets |= {*pool.env.values(), *secret_arguments(pool.command or ())}
    return secrets | {found for secret in secrets for found in re.findall(r"://[^/:@]*:([^/]+)@", secret)}
