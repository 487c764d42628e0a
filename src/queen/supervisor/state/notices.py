"""What is worth knowing though it fails no check, in the same words for `queen-ctl status` and the page."""

from collections import Counter
from collections.abc import Iterator

from queen.supervisor.policy.words import count, listed
from queen.supervisor.state.documents import Document, is_int

PROVIDERS = {"missing": "no Laravel provider", "old": "an old Laravel provider"}


def notices(status: Document, lanes: list[Document]) -> Iterator[str]:
    """The status may be another engine's, so no key is taken for granted."""
    if isinstance(probation := status.get("probation"), dict):
        yield _probation(probation)
    letters, problems = Counter[str](), dict[str, dict[str, None]]()
    for lane in lanes:
        pool, own = str(lane.get("supervisor")), lane.get("problems")
        letters[pool] += lane["dead_letters"] if is_int(lane.get("dead_letters")) else 0
        for words in own if isinstance(own, list) else ():
            problems.setdefault(str(words), {})[pool] = None
        if lacks := PROVIDERS.get(str(lane.get("provider"))):
            words = f"the workers have {lacks}, so failures are seen late and jobs have no names"
            problems.setdefault(f"{words}; queen-ctl laravel-provider prints the current one", {})[pool] = (
                None
            )
    for pool, waiting in (+letters).items():
        yield (
            f"{pool} has {count(waiting, 'dead letter')}: queen-ctl failed {pool} lists them, "
            f"and queen-ctl retry {pool} --all runs them again"
        )
    yield from (f"{', '.join(pools)}: {words}" for words, pools in problems.items())


def _probation(probation: Document) -> str:
    release = f"release {probation['release']}" if probation["release"] else "the last deploy"
    blamed, unseen = (listed([name or "its jobs" for name in probation[key]]) for key in ("blamed", "unseen"))
    if blamed:
        way = f" to release {probation['previous']}" if probation["previous"] else ""
        return f"{release} is blamed for the failures of {blamed}; queen-ctl rollback goes back{way}"
    return f"{release} is on probation until it has run {unseen or 'its usual jobs'}"
