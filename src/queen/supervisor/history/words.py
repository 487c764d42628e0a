"""An event as people read it, the same in a message, in the terminal and on the page."""

import re
import shlex
from collections.abc import Iterator

from queen.supervisor.history.causes import TITLES
from queen.supervisor.history.values import OTHER, Cost, Event, job_words
from queen.supervisor.policy.words import count
from queen.supervisor.state.documents import Document, iso

# The first job of an incident may have died a little before the master knew of it.
LEAD_SECONDS = 10
# Chat programs act on these, so a message must not hold them as they are.
ACTIVE = re.compile(r"[`<>@]|(?<=:)/(?=/)")
ROLLBACK = "The last deploy is blamed; to go back to the release before", "queen-ctl rollback"


def title(event: Event) -> str:
    return TITLES.get(event.code, event.code)


def as_document(event: Event) -> Document:
    own = {name: value for name, value in event._asdict().items() if name != "unsettled"}
    return own | {"title": title(event), "costs": [cost._asdict() for cost in event.costs]}


def cost_words(cost: Cost) -> str:
    parts = [
        cost.dead and f"{count(cost.dead, 'job')} failed for good",
        cost.failed and f"{cost.failed} {'try' if cost.failed == 1 else 'tries'} failed",
        cost.put_back and f"{cost.put_back} put back",
        not cost.dead and "none failed for good",
    ]
    error = f"; last error: {cost.error}" if cost.error else ""
    return f"{job_words(cost.name)}: {', '.join(part for part in parts if isinstance(part, str))}{error}"


def commands(event: Event) -> list[tuple[str, str]]:
    """What each is for, and the command."""
    return list(dict.fromkeys(_commands(event)))


def _commands(event: Event) -> Iterator[tuple[str, str]]:
    if event.code == "release_blamed":
        yield ROLLBACK
    if event.code == "long_wait":
        yield "To see what limits the workers", f"queen-ctl explain {quoted(event.lanes[0][0])}"
    if event.code == "orders_stand":
        yield "To see them", "queen-ctl status"
    dead = [cost for cost in event.costs if cost.dead]
    for cost in event.costs:
        pool = quoted(cost.pool)
        if cost.blamed and event.ended is None:
            yield ROLLBACK
        elif cost.held and event.ended is None:
            yield "The brake keeps the rest; to let them run anyway", f"queen-ctl continue {pool}"
        if cost.dead:
            alone = sum(each.pool == cost.pool for each in dead) == 1 and cost.name not in ("", OTHER)
            which = f"--job{'=' if cost.name.startswith('-') else ' '}{quoted(cost.name)} " * alone
            since = iso(event.began - LEAD_SECONDS)
            yield "Once the cause is mended", f"queen-ctl retry {pool} {which}--since {since}"


def quoted(word: str) -> str:
    """For bash and zsh. What is not safe to show is written as its bytes, so that it still matches."""
    if word.isprintable() and not ACTIVE.search(word):
        return shlex.quote(word)
    raw = word.encode(errors="surrogatepass")
    return "$'" + re.sub(rb"[^\w .-]", lambda byte: b"\\x%02x" % ord(byte[0]), raw).decode() + "'"
