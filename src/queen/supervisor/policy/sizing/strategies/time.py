"""`time`: the workers that clear the unfinished jobs in `target_clear_seconds`, by their telemetry."""

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.proportional import Proportional
from queen.supervisor.policy.sizing.size import SizedCrew


class ByTime(Proportional):
    def work_per_job(self, pool: Pool, queue: ObservedQueue) -> float:
        return queue.telemetry_runtime or pool.default_runtime_seconds

    def work_per_worker(self, pool: Pool) -> float:
        return pool.target_clear_seconds * pool.concurrency

    def purpose(self, crew: SizedCrew, share: Share) -> str:
        pool = crew.settings
        each = self.work_per_job(pool, crew.queues[0])
        each = round(each, 4)
        return f"to clear it in target_clear_seconds = {pool.target_clear_seconds:g}, at {each:.3g} s a job"
