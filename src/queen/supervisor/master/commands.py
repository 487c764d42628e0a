"""What an operator can ask of a master, whether by the socket, the file, a signal or the dashboard."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import deferLater

from queen.supervisor import __version__
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.control.protocol import Request
from queen.supervisor.control.server import Command
from queen.supervisor.master.beginning import checked_config
from queen.supervisor.master.dead_letters import DeadLetterDesk
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.fleet import RemoteStatus
from queen.supervisor.master.orders import Orders
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.tree import Part
from queen.supervisor.master.upgrade import Upgrade
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.events import Deploy, Order, refusal_of
from queen.supervisor.policy.words import Refused, count
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover


def _unattended(deploy: Coroutine[Any, Any, str]) -> None:
    """Nobody waits for the outcome, and it is logged either way."""
    Deferred.fromCoroutine(deploy).addErrback(lambda failure: failure.trap(Refused))


class Commands(Part):
    """Each returns what to tell the operator, with the status already showing it, or raises `Refused`."""

    def __init__(
        self,
        reactor: IReactor,
        engine: Engine,
        deploys: Deploys,
        orders: Orders,
        publisher: Publisher,
        remote: RemoteStatus,
        dead_letters: DeadLetterDesk,
        upgrade: Upgrade,
        instance_id: str,
    ) -> None:
        self.exit_status = 0
        self.deploying = DeferredLock()
        self._reactor, self._engine, self._deploys, self._orders = reactor, engine, deploys, orders
        self._publisher, self._instance_id, self.fleet = publisher, instance_id, remote.instances
        self.by_name: dict[bytes, Command] = {
            b"Status": lambda _: self._status(),
            b"Fleet": lambda _: self.fleet(),
            b"Pause": lambda asked: self.pause(asked.pool),
            b"Continue": lambda asked: self.resume(asked.pool),
            b"Terminate": lambda _: self.terminate(),
            b"Reload": lambda asked: self._reload(asked.force, asked.seen),
            b"Restart": lambda asked: self.restart(asked.pool, asked.force, asked.seen),
            b"Rollback": lambda asked: self.rollback(asked.pool, asked.force),
            b"Scale": self._scale,
            # It has no answer but a refusal, as this master is then gone. Ask the next with Upgraded.
            b"Upgrade": lambda _: self._deploy("upgrade", upgrade.run),
            b"Upgraded": lambda _: self.deploying.run(self._upgrade_outcome),
            # Earlier masters have Failed and Retry, which would ignore `job` and `since`.
            b"ListLetters": dead_letters.failed,
            b"RetryLetters": dead_letters.retry,
        }
        self._upgraded: str | Refused = Refused("the master ended during the upgrade, and this is a new one")

    def hand_over(self, handover: Handover) -> None:
        self._refuse_when_terminating()
        if self.deploying.waiting:
            raise Refused("a deploy has been asked for meanwhile; try again when it has ended")

    def take_over(self, handover: Handover) -> None:
        async def finish() -> str:
            versions = f"from version {handover.version} to {__version__}"
            try:
                # Once the other parts have started.
                await deferLater(self._reactor, 0)
                done = await self._deploys.finish_upgrade(checked_config(handover))
            except (ConfigError, Refused) as error:
                self._upgraded = Refused(f"the master has gone {versions}, but {error}")
                raise self._upgraded from None
            self._upgraded = f"upgraded {versions}: {done}"
            return self._upgraded

        _unattended(self._deploy("upgrade", finish))

    def fence(self, instance: str | None) -> None:
        if instance not in (None, self._instance_id):
            raise Refused(f"the running master is instance {self._instance_id}, not {instance}")

    def pause(self, pool: str | None = None) -> Deferred[str]:
        self._refuse_when_terminating()
        self._engine.policy.pause(pool, self._reactor.seconds())
        return self._ordered("pause", f"paused {pool or 'all pools'}: nothing starts until continue")

    def resume(self, pool: str | None = None) -> Deferred[str]:
        self._refuse_when_terminating()
        self._engine.policy.resume(pool, self._reactor.seconds())
        still = self._engine.paused_pools
        note = f"; still paused by name: {', '.join(still)}" if still and pool is None else ""
        if self._engine.state == "paused":
            note = "; the whole master is still paused"
        return self._ordered("continue", f"continued{f' {pool}' if pool else ''}{note}")

    def terminate(self) -> str:
        """Unlike a signal, it ends a pause of the whole master, as scripts for upstream's engines expect."""
        self._refuse_when_terminating()
        self._orders.record(paused=False)
        return self._terminate("on request")

    def _terminate(self, cause: str) -> str:
        self._refuse_when_terminating()
        self._engine.policy.terminate(self._reactor.seconds())
        self._engine.changed()
        workers, grace = count(len(self._engine.policy.workers), "worker"), self._engine.config.shutdown_grace
        with suppress(ReactorNotRunning):
            self._reactor.stop()
        return self._done(
            "terminate", f"terminating {cause}: {workers} to drain within {grace} s (shutdown_grace)"
        )

    def shut_down(self, cause: str, exit_status: int = 0) -> None:
        """`terminate`, for a cause that may come more than once."""
        self.exit_status = max(self.exit_status, exit_status)
        with suppress(Refused):
            self._terminate(cause)

    async def restart(self, pool: str | None, force: bool = False, seen: str | None = None) -> str:
        restart = partial(self._deploys.restart, pool, force, seen, self._deploys.followed)
        return await self._deploy("restart", restart)

    async def rollback(self, pool: str | None, force: bool = False) -> str:
        return await self._deploy("rollback", lambda: self._deploys.roll_back(pool, force))

    def reload_unattended(self) -> None:
        _unattended(self._reload(force=False, seen=None))

    def follow(self, force: bool) -> None:
        """Deploy what the release links point to."""
        _unattended(self._deploy("deploy", lambda: self._deploys.follow(force)))

    def _status(self) -> Document:
        self._engine.read_all_reports()
        return self._publisher.publish()

    async def _reload(self, force: bool, seen: str | None) -> str:
        return await self._deploy("reload", lambda: self._deploys.reload(force, seen))

    async def _scale(self, asked: Request) -> str:
        scale = partial(self._deploys.scale, asked.pool or "", asked.minimum, asked.maximum)
        return await self._deploy("scale", scale)

    def _upgrade_outcome(self) -> str:
        if isinstance(self._upgraded, Refused):
            raise self._upgraded
        return self._upgraded

    async def _deploy(self, name: Deploy, work: Callable[[], Awaitable[str]]) -> str:
        self._refuse_when_terminating()
        async with self.deploying:
            self.parent.tell(lambda part: part.on_deploy(under_way=True))
            try:
                return await self._orders.once_saved(self._done(name, await work()))
            except (ConfigError, Refused) as error:
                say(Note("error", refusal_of(name), f"{name} failed: {error}"))
                self._publisher.publish()
                raise Refused(str(error)) from None
            finally:
                self.parent.tell(lambda part: part.on_deploy(under_way=False))

    def _ordered(self, event: Order, message: str) -> Deferred[str]:
        self._engine.changed()
        self._orders.record(paused=self._engine.state == "paused", paused_pools=self._engine.paused_pools)
        return Deferred.fromCoroutine(self._orders.once_saved(self._done(event, message)))

    def _done(self, event: Deploy | Order, message: str) -> str:
        say(Note("info", event, message))
        # Upstream's readers expect `terminating` on file before the next turn signals any worker.
        self._publisher.publish()
        return message

    def _refuse_when_terminating(self) -> None:
        if self._engine.state == "terminating":
            raise Refused("the master is already terminating")
