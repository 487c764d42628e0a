"""Whether a crew's new version may replace the old: it must boot, and break no kind of job that it gets."""

from queen.supervisor.policy.deploys.comparison import Comparison
from queen.supervisor.policy.observed.kinds import Kind
from queen.supervisor.policy.words import count, listed
from queen.supervisor.policy.workers.crew import Crew, Version
from queen.supervisor.policy.workers.troubles import jobs_of, last_error

# How long a booted canary gets for its jobs; how long if it has had none, or some have missed; and how long
# before failures alone refuse it, however few they are.
TRIAL_SECONDS = 3.5
DOUBTFUL_SECONDS = 8
UNPROVEN_SECONDS = 20
# With this many successes, and every usual kind among them, it need not wait.
ENOUGH_JOBS = 10
# Jobs are flowing if there was one this lately.
FLOWING_SECONDS = 3

SILENT = (
    "writes no reports, though the old workers did; see that the disk of state_directory has room, "
    "or use --force if the release is meant to report nothing"
)


def objection(crew: Crew, comparison: Comparison, booted_seconds: float, force: bool) -> str | None:
    """Why it must be refused, if it must."""
    program, old = crew.version.program, comparison.old
    if broken := comparison.broken(unseen_only=False):
        return evidence(broken)
    if _has_only_failed(crew, comparison) and booted_seconds >= UNPROVEN_SECONDS:
        return evidence([kind for kind in program.kinds if kind.counts.missed])
    silent = not (program.reporting or program.counts.tries or crew.suspended or force)
    if silent and old and old.program.detailed and _program_of(old) == _program_of(crew.version):
        return SILENT
    return None


def has_passed(crew: Crew, comparison: Comparison, booted_seconds: float, now: float) -> bool:
    """Given that there is no objection."""
    program, misses = crew.version.program, comparison.misses
    if _has_only_failed(crew, comparison):
        return False
    if comparison.is_proven() and program.counts.succeeded >= ENOUGH_JOBS * (1 + misses):
        return True
    doubtful = misses or not (program.counts.tries or program.job_seconds)
    time_is_up = booted_seconds >= (DOUBTFUL_SECONDS if doubtful else TRIAL_SECONDS)
    return time_is_up or bool(comparison.cured() and not misses) or not _more_to_come(crew, now)


def evidence(kinds: list[Kind]) -> str:
    missed, succeeded = (
        sum(kind.counts.missed for kind in kinds),
        sum(kind.counts.succeeded for kind in kinds),
    )
    how = "failed" if any(kind.counts.failed or kind.counts.dead for kind in kinds) else "put back"
    jobs = jobs_of(kinds[0]) if len(kinds) == 1 else f"jobs of {listed([kind.id.name for kind in kinds])}"
    error = last_error(max(kinds, key=lambda kind: kind.failed_at))
    return f"{how} {missed} of its {missed + succeeded} {jobs}{error}"


def proof(crew: Crew, comparison: Comparison) -> str:
    """What a version that has passed was shown to do."""
    counts, unseen = crew.version.program.counts, comparison.unseen()
    if counts.succeeded:
        words = f"{counts.succeeded} of its first {count(counts.succeeded + counts.missed, 'job')} succeeded"
    elif counts.failed or crew.seen.kinds.troubled:
        words = "only the boot was proven, since jobs were failing already"
    else:
        why = (
            "no job finished on it to judge by" if tells_outcomes(crew) else "its workers report no outcomes"
        )
        words = f"only the boot was proven, since {why}"
    if cured := comparison.cured():
        words += f"; the old workers were failing {listed([jobs_of(kind) for kind in cured])}"
    if dead := comparison.dead_on_old:
        words += f"; {count(dead, 'job')} failed for good on the old workers meanwhile"
    missed = {kind.id.name: kind.counts.missed for kind in crew.version.program.kinds if kind.counts.missed}
    unseen = [f"{name} ({missed[name]} tried without success)" if name in missed else name for name in unseen]
    return words + (f"; not seen yet, and still watched: {listed(unseen)}" if unseen else "")


def _has_only_failed(crew: Crew, comparison: Comparison) -> bool:
    counts = crew.version.program.counts
    return bool(comparison.misses and not counts.succeeded and (counts.failed or counts.dead))


def _program_of(version: Version) -> tuple[str | None, list[str]]:
    """Without the directories, which change with each release."""
    launch = version.launch
    return launch.artisan_command, [word.rpartition("/")[2] for word in launch.argv[:2]]


def tells_outcomes(crew: Crew) -> bool:
    return crew.version.program.detailed or crew.version.launch.artisan_command == "queue:work"


def _more_to_come(crew: Crew, now: float) -> bool:
    depth = crew.depth
    flowing = bool(depth and depth.pending) or now - crew.active_at < FLOWING_SECONDS
    return flowing and tells_outcomes(crew) and not (crew.suspended or crew.is_stopped(now))
