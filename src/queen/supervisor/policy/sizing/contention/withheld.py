"""Jobs that the broker counts as ready and yet gives to nobody, as it does under `delayedProcessing`.

Depth cannot tell them from a backlog. Workers that stand idle beside them can.
"""

import math

from attrs import define

from queen.supervisor.policy.observed.crew import SPARE_SECONDS
from queen.supervisor.policy.workers.crew import Crew

# Jobs are taken to be withheld once idle workers have asked in vain for this long...
SURE_SECONDS = 2
# ...until all the workers have been busy for this long.
SATURATED_SECONDS = 1
# A Laravel worker may need this long, beyond `sleep` and `rest`, to come for a job.
LARAVEL_SECONDS = 0.5


@define(eq=False)
class Withheld:
    sure: bool = False
    _lying_since: float = math.inf

    def update(self, crew: Crew, now: float) -> None:
        lying = crew.has_backlog and _leaves_jobs_lying(crew)
        self._lying_since = min(self._lying_since, now) if lying else math.inf
        if now - self._lying_since >= SURE_SECONDS and crew.seen.polled_at > self._lying_since:
            self.sure = True
        elif not crew.has_backlog or now - crew.seen.saturated_since >= SATURATED_SECONDS:
            self.sure = False

    def most_workers(self, crew: Crew, allowed: int) -> int | None:
        """Those that it has while that is in doubt, and then the busy ones with a margin."""
        if not (crew.has_backlog and (self.sure or self._lying_since < math.inf)):
            return None
        busy = crew.workers_for(crew.in_hand)
        enough = math.ceil(1 + busy + 2 * math.sqrt(busy))
        return max(
            1, min(allowed, enough) if self.sure and crew.seen.idle_seconds > SURE_SECONDS else allowed
        )


def _leaves_jobs_lying(crew: Crew) -> bool:
    version, settings = crew.version, crew.settings
    limited = any(each.per_second for name, each in settings.limits.items() if name in crew.queue_names)
    if limited or not version.program.detailed or crew.brake.engaged or crew.suspended:
        return False
    pause = settings.rest + (settings.sleep + LARAVEL_SECONDS if version.launch.laravel else 0)
    return (
        crew.seen.idle_seconds > max(pause, SPARE_SECONDS)
        and crew.seen.counted_at - crew.claimable_since >= pause
    )
