"""Whether a TOML file's workers could start on this host, as their commands are written."""

import os
import re
import shutil
import sys
from collections.abc import Mapping

from queen.supervisor.config.faults import Faults, KeyPath, dotted, shown
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.variables import other_spelling


def check_programs(config: Config, environ: Mapping[str, str], faults: Faults) -> None:
    for pool in config.pools.values():
        at, cwd = ("supervisors", pool.name), pool.cwd or config.cwd
        if any(faults.doubts((*at, key)) for key in ("command", "cwd")) or faults.doubts(("cwd",)):
            continue
        search = pool.env.get("PATH", environ.get("PATH", os.defpath))
        path: KeyPath = (*at, "command") if pool.command else ("php_binary",)
        # A Laravel pool with no artisan has been pointed out already.
        for name in _programs(pool) or [config.php_binary] * os.path.exists(config.artisan):
            complaint = None if faults.doubts((*at, "env", "PATH")) else _complaint(name, cwd, search)
            if complaint and not faults.doubts(path):
                hint = other_spelling(name, environ)
                faults.refuse(path, f"{dotted(path)}: {complaint}; {hint or 'install it, or mend the path'}")
        if pool.command and not os.path.isdir(cwd):
            faults.warnings.append(f"{dotted(at)}: no worker can start until {shown(cwd)}, its cwd, exists")
        if _expects_a_shell(pool.command or ()):
            faults.warnings.append(
                f"{dotted(path)}: arguments are passed as written, so no variable or ~ in them is expanded; "
                'set the value in env, or run the command with ["sh", "-c", "exec ..."]'
            )


def _programs(pool: Pool) -> list[str]:
    served = [",".join(pool.queues)] if pool.balance == "off" else pool.queues
    return sorted(
        {program.replace("{queue}", queue) for program in (pool.command or ())[:1] for queue in served}
    )


def _complaint(name: str, cwd: str, search: str) -> str | None:
    """It is looked for as a worker's start looks for it."""
    if "/" in name:
        file = os.path.join(cwd, name)
        if shutil.which(file):
            return None
        return f"{shown(file)} {'is not an executable file' if os.path.exists(file) else 'does not exist'}"
    folders = [os.path.join(cwd, folder) for folder in search.split(os.pathsep)]
    if name == "queen-worker":
        folders.append(os.path.dirname(sys.executable))
    return None if shutil.which(name, path=os.pathsep.join(folders)) else f"{shown(name)} is not in PATH"


def _expects_a_shell(command: tuple[str, ...]) -> bool:
    arguments = command[1:]
    # After a flag such as sh's -c, or node's -e, comes a script with variables of its own.
    if any(re.fullmatch(r"-[a-z]?[cer]", word) for word in arguments):
        return any("%(ENV_" in word for word in arguments)
    return any(re.search(r"\$\{|(^|=)~/", word) or other_spelling(word, {}) for word in arguments)
