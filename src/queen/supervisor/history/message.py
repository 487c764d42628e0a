"""News as one JSON body that Slack, Mattermost and Discord each find their own part in."""

from itertools import takewhile

from queen.supervisor.history.values import NAMED_COSTS, Change, Event
from queen.supervisor.history.words import commands, cost_words, title
from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document, iso

# Discord takes 2,000 in all.
MESSAGE_CHARACTERS = 1750
HOST_CHARACTERS = 100
LINE_CHARACTERS = 500
DISCORD_NO_PREVIEWS = 4
# Mattermost and Discord read nothing inside a block of code, so only its end must be kept out. Slack reads
# its own markup even there. The space of no width is for whatever else may look for mentions and links.
INERT = str.maketrans({"`": "'", "<": "\u2039", ">": "\u203a", "@": "@\u200b"})


def take_message(waiting: list[Change], host: str) -> Document:
    """Takes the first of `waiting` out, with as many others of its sort as fit in one message."""
    event, _, over = waiting.pop(0)
    # A kind's end must not be overtaken by its next beginning, nor the other way round.
    for change in list(takewhile(lambda each: each.over == over, waiting)):
        if both := _as_one(event, change.event):
            event = both
            waiting.remove(change)
    headline = f"{'Ended' if over else 'Incident' if event.kind == 'incident' else 'Notice'}: {title(event)}"
    details = _details(event, over, host)
    marked_up = f"{headline}\n```\n{details}\n```"
    return {
        "text": marked_up,
        # Slack shows these in place of `text`, in which it would make a link of anything like a domain.
        "blocks": [
            {
                "type": "section",
                "text": {"type": "plain_text", "text": f"{headline}\n{details}", "emoji": False},
            }
        ],
        "content": marked_up,
        "allowed_mentions": {"parse": []},
        "flags": DISCORD_NO_PREVIEWS,
        "incident": {
            **{"code": event.code, "host": host, "began": event.began, "ended": event.ended},
            "jobs": [cost._asdict() for cost in event.costs],
        },
    }


def _as_one(first: Event, other: Event) -> Event | None:
    """None if they do not belong in one message, or do not fit."""
    alike = first.code == other.code
    one_release = other.costs and any(cost.blamed for cost in first.costs)
    text = first.text if other.text in first.text else f"{first.text}; {other.text}".removeprefix("; ")
    costs = (*first.costs, *other.costs)
    if not (alike or one_release) or len(text) > LINE_CHARACTERS or len(costs) > NAMED_COSTS:
        return None
    return first._replace(
        code=first.code if alike else "jobs_failing",
        began=min(first.began, other.began),
        ended=None if first.ended is None or other.ended is None else max(first.ended, other.ended),
        text=text,
        lanes=tuple(dict.fromkeys([*first.lanes, *other.lanes])),
        times=max(first.times, other.times),
        costs=costs,
    )


def _details(event: Event, over: bool, host: str) -> str:
    seconds = (event.ended or event.began) - event.began
    span = f"at {iso(event.began)}"
    if over or seconds >= 1:
        times = f", {event.times} times" * (event.times > 1)
        span = f"from {iso(event.began)} to {iso(event.began + seconds)} ({duration(seconds)}{times})"
    when = f"{host[:HOST_CHARACTERS]}, {span}"
    text = event.text and "Before it ended: " * over + event.text
    head = [_inert(line) for line in (when, event.where, text) if line]
    # A command that was cut short would do something else.
    advice = [line for why, command in commands(event) if _inert(line := f"{why}: {command}") == line][:3]
    room = MESSAGE_CHARACTERS - len("\n".join([*head, *advice]))
    share = min(LINE_CHARACTERS, room // max(1, len(event.costs)) - 1)
    costs = [_inert(cost_words(cost))[: max(0, share)] for cost in event.costs]
    return "\n".join([*head, *costs, *(advice if room >= 0 else [])])


def _inert(line: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in line[:LINE_CHARACTERS])
    return printable.translate(INERT).replace("://", ":\u200b//")[:LINE_CHARACTERS]
