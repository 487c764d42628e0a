"""An incident as one JSON body that Slack, Mattermost and Discord each find their own part in."""

from queen.supervisor.history.causes import TITLES
from queen.supervisor.history.incidents import Change
from queen.supervisor.policy.words import count
from queen.supervisor.state.documents import Document, iso

# Discord takes 2,000 in all.
LINE_CHARACTERS = 500
DISCORD_NO_PREVIEWS = 4
# Mattermost and Discord read nothing inside a block of code, so only its end must be kept out. Slack reads
# its own markup even there. The space of no width is for whatever else may look for mentions and links.
INERT = str.maketrans({"`": "'", "<": "\u2039", ">": "\u203a", "@": "@\u200b"})


def body(change: Change, host: str) -> Document:
    event = change.event
    headline = f"{'Ended' if change.over else 'Incident'}: {TITLES[event.code]}"
    span = f"from {iso(event.began)} to {iso(event.ended or 0)}" if change.over else f"at {iso(event.began)}"
    cost = f"{count(change.dead, 'job')} failed for good around that time, and will run only if retried"
    lines = [
        f"{host}, {span}",
        event.where,
        cost if change.dead else "",
        "It began with: " * change.over + event.text,
    ]
    details = "\n".join(_inert(line) for line in lines if line)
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
        "incident": {"code": event.code, "host": host, "began": event.began, "ended": event.ended},
    }


def _inert(line: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in line[:LINE_CHARACTERS])
    return printable.translate(INERT).replace("://", ":\u200b//")[:LINE_CHARACTERS]
