"""Hands back the jobs of a worker that has died, once its process group is empty."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.task import deferLater
from twisted.logger import Logger

from queen.supervisor.broker import kv
from queen.supervisor.broker.client import Broker, BrokerError, Request
from queen.supervisor.broker.hand_back import Lease, hand_back_request, note_operations, parse_leases
from queen.supervisor.master.loops import FAULT, Trouble
from queen.supervisor.master.tree import Part
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.policy.words import count
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.tallies import Tallies

T = TypeVar("T")

# Laravel's lease helper is outside its worker's group. It waits a second for the death and allows its own
# hand-back five, all of which the broker would refuse if we had ended the lease.
HELPER_SECONDS = 7
# How long a shutdown waits for those under way.
LAST_SECONDS = 2

log = Logger()


class HandBacks(Part):
    def __init__(
        self,
        reactor: IReactor,
        policy: Supervision,
        broker_of: Callable[[str], Broker | None],
        tallies: Tallies,
    ) -> None:
        self._reactor, self._policy, self._broker_of, self._tallies = reactor, policy, broker_of, tallies
        self._trouble = Trouble("hand_back", "dead workers' jobs are being handed back again")
        self._under_way: set[Deferred[None]] = set()

    def hand_back(self, worker: int, queue: QueueId, leases_file: bytes) -> None:
        if (leases := parse_leases(leases_file)) and (broker := self._broker_of(queue.connection)):
            work = Deferred.fromCoroutine(self._return_all(broker, worker, queue, leases))
            self._under_way.add(work)
            work.addBoth(lambda _: self._under_way.discard(work))

    def is_busy(self) -> bool:
        return bool(self._under_way)

    def stopService(self) -> Deferred[object]:
        return DeferredList(list(self._under_way)).addTimeout(LAST_SECONDS, self._reactor)

    async def _return_all(self, broker: Broker, worker: int, queue: QueueId, leases: list[Lease]) -> None:
        pool = self._policy.config.pools.get(queue.pool)
        if pool is None:
            return
        until = self._reactor.seconds() + pool.retry_after
        has_helper = pool.lease_renewal and pool.command is None
        wait = max(HELPER_SECONDS if has_helper else 0, *(lease.after for lease in leases))
        batches = [leases[at : at + kv.MOST_OPERATIONS] for at in range(0, len(leases), kv.MOST_OPERATIONS)]
        try:
            if self._policy.state != "terminating":
                await self._spend_tries(broker, batches, until)
            elif any(lease.note for lease in leases):
                wait = 0  # We cut these jobs short, so there is no note for other workers to catch up with.
            if wait >= pool.retry_after:
                return
            await deferLater(self._reactor, wait)
            taken = 0
            for batch in batches:
                taken += await self._ask(broker, hand_back_request(batch, queue.consumer_group), until)
        except BrokerError as error:
            self._trouble.report(
                f"cannot hand back a dead worker's jobs ({error.about_a_write}); they wait for their leases"
            )
        except CancelledError:
            pass
        except Exception:
            log.failure(FAULT)
        else:
            self._trouble.clear()
            self._policy.handed_back(worker, queue)
            if taken:
                message = f"handed back {count(taken, 'job')} of a dead worker"
                log.info("{text}", text=message, event="hand_back", pool=queue.pool, queue=queue.name)

    async def _spend_tries(self, broker: Broker, batches: list[list[Lease]], until: float) -> None:
        """Before the jobs return, so that whoever gets one knows what it has cost."""
        for batch in batches:
            self._tallies.count([lease.tally for lease in batch if lease.tally])
            if notes := note_operations(batch):
                with suppress(BrokerError):
                    await self._ask(broker, kv.request(notes), until)

    async def _ask(self, broker: Broker, request: Request[T], until: float) -> T:
        def failed(error: BrokerError) -> None:
            self._trouble.report(
                f"cannot hand back a dead worker's jobs ({error}); trying while they are leased"
            )

        return await broker.persist(request, until, failed)
