"""What an operator can ask of a master, whether by the socket, the file, a signal or the dashboard."""

from collections.abc import Callable, Coroutine
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from queen.supervisor.master.deploys import Bounds, Deploys
from queen.supervisor.master.engine import Engine, call_each
from queen.supervisor.master.fleet import RemoteStatus
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.policy.explain import count
from queen.supervisor.policy.roll import Refused
from queen.supervisor.state.documents import Document

log = Logger()


class Commands:
    """Each returns what to tell the operator, with the status already showing it, or raises `Refused`."""

    def __init__(
        self, engine: Engine, deploys: Deploys, publisher: Publisher, remote: RemoteStatus, instance_id: str
    ) -> None:
        self.on_state: list[Callable[[], None]] = []
        self._engine, self._policy, self._deploys = engine, engine.policy, deploys
        self._publisher, self._remote, self._instance_id = publisher, remote, instance_id

    def fence(self, instance: str | None) -> None:
        if instance not in (None, self._instance_id):
            raise Refused(f"the running master is instance {self._instance_id}, not {instance}")

    def status(self) -> Document:
        self._publisher.publish()
        return self._publisher.status

    def fleet(self) -> Deferred[list[Document]]:
        return Deferred.fromCoroutine(self._remote.instances())

    def pause(self, pool: str | None = None) -> str:
        self._refuse_when_terminating()
        if pool is None:
            self._policy.pause(self._engine.now())
        else:
            self._policy.pause_pool(pool, self._engine.now())
        return self._done("pause", f"paused {pool or 'all pools'}: nothing starts until continue")

    def resume(self, pool: str | None = None) -> str:
        self._refuse_when_terminating()
        if pool is None:
            self._policy.resume(self._engine.now())
        else:
            self._policy.resume_pool(pool, self._engine.now())
        still = [name for name, each in self._policy.layout.pools.items() if each.paused and pool is None]
        note = f"; still paused by name: {', '.join(still)}" if still else ""
        if self._policy.state == "paused":
            note = "; the whole master is still paused"
        return self._done("continue", f"continued{f' {pool}' if pool else ''}{note}")

    def terminate(self, cause: str = "on request") -> str:
        self._refuse_when_terminating()
        self._policy.terminate(self._engine.now())
        workers, grace = (
            count(len(self._policy.roster.draining), "worker"),
            self._policy.config.shutdown_grace,
        )
        return self._done(
            "terminate", f"terminating {cause}: {workers} to drain within {grace} s (shutdown_grace)"
        )

    def reload(self, force: bool = False) -> Deferred[str]:
        return self._deploy(lambda: self._deploys.reload(force))

    def restart(self, pool: str | None = None, force: bool = False) -> Deferred[str]:
        return self._deploy(lambda: self._deploys.restart(pool, force))

    def scale(self, pool: str, bounds: Bounds | None) -> Deferred[str]:
        return self._deploy(lambda: self._deploys.scale(pool, bounds))

    def reload_unattended(self, force: bool = False) -> None:
        """Nobody waits for the outcome, and it is logged either way."""
        self.reload(force).addErrback(lambda failure: failure.trap(Refused))

    def _deploy(self, begin: Callable[[], Coroutine[Any, Any, str]]) -> Deferred[str]:
        async def run() -> str:
            self._refuse_when_terminating()
            try:
                return await begin()
            finally:
                self._publisher.publish()

        return Deferred.fromCoroutine(run())

    def _done(self, event: str, message: str) -> str:
        log.info("{text}", text=message, event=event)
        # Upstream's readers expect `terminating` on file before any worker is signalled.
        self._publisher.publish()
        self._engine.settle_soon()
        call_each(self.on_state)
        return message

    def _refuse_when_terminating(self) -> None:
        if self._policy.state == "terminating":
            raise Refused("the master is already terminating")
