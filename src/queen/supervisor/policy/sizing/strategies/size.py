"""`size`: one worker for each `target_jobs_per_process` unfinished jobs."""

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.observed.queue import ObservedQueue
from queen.supervisor.policy.sizing.proportional import Proportional
from queen.supervisor.policy.sizing.size import SizedCrew


class BySize(Proportional):
    def work_per_job(self, pool: Pool, queue: ObservedQueue) -> float:
        return 1

    def work_per_worker(self, pool: Pool) -> float:
        return pool.target_jobs_per_process

    def purpose(self, crew: SizedCrew, share: Share) -> str:
        return f"at target_jobs_per_process = {crew.settings.target_jobs_per_process}"
