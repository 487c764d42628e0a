"""The dashboard's buttons: pause, continue, restart and roll back."""

from collections.abc import Awaitable, Callable

import msgspec

from queen.supervisor.control.interface import Controls
from queen.supervisor.policy.words import Refused
from queen.supervisor.web.messages import Request, Response, json, text

REPLACED = (
    "another master has taken over since you asked, so nothing was done. "
    "Look at how things stand now, and ask again if you still want to."
)


class Target(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt `pool` must not come to mean every pool."""

    pool: str | None = None
    instance: str | None = None


class Actions:
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._restarting = False

    async def deploy(self, command: Callable[[str | None], Awaitable[str]], pool: str | None) -> str:
        # The master runs restarts one after another, so each further click would queue one more.
        if self._restarting:
            raise Refused("a restart is already under way")
        self._restarting = True
        try:
            return await command(pool)
        finally:
            self._restarting = False

    async def run(self, command: Callable[[str | None], str | Awaitable[str]], request: Request) -> Response:
        try:
            target = msgspec.json.decode(request.body or b"{}", type=Target)
        except (msgspec.DecodeError, UnicodeError) as error:
            return text(400, f'the body must be JSON such as {{"pool": "NAME"}}: {error}')
        try:
            self._controls.fence(target.instance)
        except Refused:
            return text(409, REPLACED)
        try:
            outcome = command(target.pool)
            return json({"message": outcome if isinstance(outcome, str) else await outcome})
        except Refused as refusal:
            return text(409, str(refusal))
