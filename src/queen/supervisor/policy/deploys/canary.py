"""Whether a crew's new version may replace the old: it must boot, and its jobs must go about as well.

The judgement is Wald's sequential test on first tries, between two stories: the new version fails about as
often as the old one, or it fails far more often. Each outcome adds to the odds of one story, so a release
that breaks every job is refused within a few of them, and chance almost never refuses a good one.
"""

import math
from typing import NamedTuple

from queen.supervisor.policy.words import count
from queen.supervisor.policy.workers.crew import Crew, Version
from queen.supervisor.policy.workers.troubles import last_error

# The share of failures assumed of old workers that have told of no outcome.
UNKNOWN_SHARE = 0.1
# "About as often" is this much more, and "far more often" loses this part of the remaining successes too.
MARGIN = 0.07
WORSE = 0.4
# The odds at which a version is refused, and at which it is accepted without waiting for more jobs.
REFUSING = math.log(1000)
ACCEPTING = -math.log(100)
# How long a booted canary gets for its jobs; and how long if those so far speak against it.
TRIAL_SECONDS = 3.5
DOUBTFUL_SECONDS = 8
# When that time is up, these lesser odds refuse it.
REFUSING_LATE = math.log(50)
# Jobs are flowing if there was one this lately.
FLOWING_SECONDS = 1
# Old workers that fail this often are no measure, and the new version may be the cure.
FAILING_SHARE = 0.5


class Verdict(NamedTuple):
    passed: bool
    words: str


def judge(crew: Crew, old: Version | None, booted_seconds: float, now: float) -> Verdict | None:
    """None while it is too early to say."""
    share = old.program.recent.failing_share if old else None
    share = UNKNOWN_SHARE if share is None else share
    if share >= FAILING_SHARE or (old and old.brake.engaged):
        return Verdict(True, "only the boot was proven, since jobs were failing already")
    tally = crew.version.program.tally
    failed, succeeded = tally.first_failed, tally.first_succeeded
    odds = _odds_of_worse(share + MARGIN, failed, succeeded)
    if odds >= (REFUSING if booted_seconds < DOUBTFUL_SECONDS else REFUSING_LATE):
        theirs = (
            f", against {share:.0%} of the old workers'"
            if old and old.program.recent.failing_share is not None
            else ""
        )
        return Verdict(
            False, f"failed {failed} of its {count(failed + succeeded, 'job')}{theirs}{last_error(crew)}"
        )
    if (
        odds > ACCEPTING
        and booted_seconds < (DOUBTFUL_SECONDS if odds > 0 else TRIAL_SECONDS)
        and _more_to_come(crew, now)
    ):
        return None
    if not failed + succeeded:
        why = (
            "no job finished on it to judge by" if _tells_outcomes(crew) else "its workers report no outcomes"
        )
        return Verdict(True, f"only the boot was proven, since {why}")
    return Verdict(True, f"{succeeded} of its first {count(failed + succeeded, 'job')} succeeded")


def _odds_of_worse(usual: float, failed: int, succeeded: int) -> float:
    worse = usual + WORSE * (1 - usual)
    return failed * math.log(worse / usual) + succeeded * math.log(1 - WORSE)


def _tells_outcomes(crew: Crew) -> bool:
    return crew.version.program.detailed or crew.version.launch.artisan_command == "queue:work"


def _more_to_come(crew: Crew, now: float) -> bool:
    depth = crew.depth
    flowing = bool(depth and depth.pending) or now - crew.active_at < FLOWING_SECONDS
    return flowing and _tells_outcomes(crew) and not crew.held
