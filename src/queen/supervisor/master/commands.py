"""What an operator can ask of a master, whether by the socket, the file, a signal or the dashboard."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.error import ReactorNotRunning
from twisted.internet.task import deferLater

from queen.supervisor import __version__
from queen.supervisor.broker.dead_letters.pool import Choice
from queen.supervisor.config.faults import ConfigError
from queen.supervisor.config.rescale import Bounds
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


def _unattended(deploy: Deferred[str]) -> None:
    """Nobody waits for the outcome, and it is logged either way."""
    deploy.addErrback(lambda failure: failure.trap(Refused))


class Commands(Part):
    """Each returns what to tell the operator, with the status already showing it, or raises `Refused`."""

    def __init__(
        self,
        reactor: IReactor,
        policy: Engine,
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
        self._reactor, self._policy, self._deploys, self._orders = reactor, policy, deploys, orders
        self._publisher, self._remote, self._instance_id = publisher, remote, instance_id
        self._dead_letters, self._upgrade = dead_letters, upgrade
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

        _unattended(Deferred.fromCoroutine(self._deploy("upgrade", finish)))

    def fence(self, instance: str | None) -> None:
        if instance not in (None, self._instance_id):
            raise Refused(f"the running master is instance {self._instance_id}, not {instance}")

    def status(self) -> Document:
        return self._publisher.publish_fresh()

    def fleet(self) -> Deferred[list[Document]]:
        return Deferred.fromCoroutine(self._remote.instances())

    def failed(self, pool: str | None, job: str | None, since: int | None, most: int) -> Deferred[Document]:
        return Deferred.fromCoroutine(self._dead_letters.failed(pool, Choice(None, job, since), most))

    def retry(
        self, pool: str, ids: list[str] | None, job: str | None, since: int | None, force: bool
    ) -> Deferred[str]:
        return Deferred.fromCoroutine(self._dead_letters.retry(pool, Choice(ids, job, since), force))

    def pause(self, pool: str | None = None) -> Deferred[str]:
        self._refuse_when_terminating()
        self._policy.pause(pool)
        return self._ordered("pause", f"paused {pool or 'all pools'}: nothing starts until continue")

    def resume(self, pool: str | None = None) -> Deferred[str]:
        self._refuse_when_terminating()
        self._policy.resume(pool)
        still = self._policy.paused_pools
        note = f"; still paused by name: {', '.join(still)}" if still and pool is None else ""
        if self._policy.state == "paused":
            note = "; the whole master is still paused"
        return self._ordered("continue", f"continued{f' {pool}' if pool else ''}{note}")

    def terminate(self) -> str:
        """Unlike a signal, it ends a pause of the whole master, as scripts for upstream's engines expect."""
        self._refuse_when_terminating()
        self._orders.record_pauses(False, self._orders.standing.paused_pools)
        return self._terminate("on request")

    def _terminate(self, cause: str) -> str:
        self._refuse_when_terminating()
        workers, grace = count(self._policy.terminate(), "worker"), self._policy.config.shutdown_grace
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

    def reload(self, force: bool = False, seen: str | None = None) -> Deferred[str]:
        return Deferred.fromCoroutine(self._deploy("reload", lambda: self._deploys.reload(force, seen)))

    def restart(self, pool: str | None = None, force: bool = False, seen: str | None = None) -> Deferred[str]:
        restart = partial(self._deploys.restart, pool, force, seen, self._deploys.followed)
        return Deferred.fromCoroutine(self._deploy("restart", restart))

    def rollback(self, pool: str | None = None, force: bool = False) -> Deferred[str]:
        return Deferred.fromCoroutine(self._deploy("rollback", lambda: self._deploys.roll_back(pool, force)))

    def scale(self, pool: str, bounds: Bounds | None) -> Deferred[str]:
        return Deferred.fromCoroutine(self._deploy("scale", lambda: self._deploys.scale(pool, bounds)))

    def upgrade(self) -> Deferred[str]:
        """It has no answer but a refusal, as this master is then gone. Ask the next with `upgraded`."""
        return Deferred.fromCoroutine(self._deploy("upgrade", self._upgrade.run))

    async def upgraded(self) -> str:
        async with self.deploying:
            if isinstance(self._upgraded, Refused):
                raise self._upgraded
            return self._upgraded

    def reload_unattended(self) -> None:
        _unattended(self.reload())

    def follow(self, force: bool) -> None:
        """Deploy what the release links point to."""
        _unattended(Deferred.fromCoroutine(self._deploy("deploy", lambda: self._deploys.follow(force))))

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
        self._orders.record_pauses(self._policy.state == "paused", self._policy.paused_pools)
        return Deferred.fromCoroutine(self._orders.once_saved(self._done(event, message)))

    def _done(self, event: Deploy | Order, message: str) -> str:
        say(Note("info", event, message))
        # Upstream's readers expect `terminating` on file before the next turn signals any worker.
        self._publisher.publish()
        return message

    def _refuse_when_terminating(self) -> None:
        if self._policy.state == "terminating":
            raise Refused("the master is already terminating")
