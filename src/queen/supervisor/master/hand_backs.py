"""Hands back the jobs of a worker that has died, once all that it started is gone too."""

from collections.abc import Callable

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from queen.supervisor.broker.client import Broker, BrokerError
from queen.supervisor.broker.hand_back import Lease, hand_back_request, parse_leases
from queen.supervisor.master.interfaces import IHandBacks
from queen.supervisor.master.loops import Trouble
from queen.supervisor.policy.observations import QueueId
from queen.supervisor.policy.words import count

log = Logger()


class HandBacks:
    def __init__(self, policy: IHandBacks, broker_of: Callable[[str], Broker | None]) -> None:
        self._policy, self._broker_of = policy, broker_of
        self._trouble = Trouble("hand_back", "dead workers' jobs are being handed back again")

    def hand_back(self, worker: int, queue: QueueId, leases_file: bytes) -> None:
        if (leases := parse_leases(leases_file)) and (broker := self._broker_of(queue.connection)):
            Deferred.fromCoroutine(self._ask(broker, worker, queue, leases))

    async def _ask(self, broker: Broker, worker: int, queue: QueueId, leases: list[Lease]) -> None:
        try:
            taken = await broker.ask(hand_back_request(leases, queue.consumer_group))
        except BrokerError as error:
            self._trouble.report(
                f"cannot hand back a dead worker's jobs ({error}); they wait for their leases"
            )
        else:
            self._trouble.clear()
            self._policy.handed_back(worker, queue)
            if taken:
                message = f"handed back {count(taken, 'job')} of a dead worker"
                log.info("{text}", text=message, event="hand_back", pool=queue.pool, queue=queue.name)
