"""News as one JSON body that Slack, Mattermost and Discord each find their own part in."""

from collections.abc import Sequence

from queen.supervisor.history.values import Change, Event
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
    first, events, details = waiting[0], list[Event](), _inert(host)[:HOST_CHARACTERS]
    for change in list(waiting):
        if (change.event.code, change.over) != (first.event.code, first.over):
            # A kind's end must not be overtaken by its next beginning, nor the other way round.
            if change.over != first.over:
                break
            continue
        longer = f"{details}{'' if events else ', '}{_details(change)}\n\n"
        if events and len(longer) > MESSAGE_CHARACTERS:
            break
        events, details = [*events, change.event], longer
        waiting.remove(change)
    return _body(events, first.over, details.rstrip(), host)


def _body(events: Sequence[Event], over: bool, details: str, host: str) -> Document:
    event = events[0]
    headline = f"{'Ended' if over else 'Incident' if event.kind == 'incident' else 'Notice'}: {title(event)}"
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
            "jobs": [cost._asdict() for each in events for cost in each.costs],
        },
    }


def _details(change: Change) -> str:
    event = change.event
    seconds = (event.ended or event.began) - event.began
    span = f"at {iso(event.began)}"
    if change.over or seconds >= 1:
        times = f", {event.times} times" * (event.times > 1)
        span = f"from {iso(event.began)} to {iso(event.began + seconds)} ({duration(seconds)}{times})"
    head = [
        _inert(line)
        for line in (span, event.where, event.text and "Before it ended: " * change.over + event.text)
        if line
    ]
    # A command that was cut short would do something else.
    advice = [line for why, command in commands(event) if _inert(line := f"{why}: {command}") == line][:3]
    room = MESSAGE_CHARACTERS - len("\n".join([*head, *advice]))
    share = min(LINE_CHARACTERS, room // max(1, len(event.costs)) - 1)
    costs = [_inert(cost_words(cost))[: max(0, share)] for cost in event.costs]
    return "\n".join([*head, *costs, *(advice if room >= 0 else [])])


def _inert(line: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in line[:LINE_CHARACTERS])
    return printable.translate(INERT).replace("://", ":\u200b//")[:LINE_CHARACTERS]
