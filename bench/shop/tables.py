"""The figures of a pass, for a person to read."""

import math

# A busy machine can spread a burst over more seconds than this, and so make the day an easier one.
SLOW_PUSH = 10
LEGEND = """\
Times are in seconds. Jobs that are bad in themselves are not counted. LEFT had neither succeeded nor died
at the end. A wait is until the first try, for jobs pushed during the day's event: of the kinds that it HIT,
and of the OTHERS. HELD jobs outlived an outage: how many, and how soon the first and the last succeeded.
STATUS and MESSAGE: how long after its third failed job a kind was named. GREEN: the looks, one a second,
at which the capacity probe and the page were green while a kind could not succeed, once three of its
jobs had begun in vain. EARLY: messages that called it ended meanwhile. COUNTS: against the journal."""


def render(results, by_kind=False):
    played = [each for each in results if "error" not in each]
    ours = [each for each in played if "master" in each]
    sections = [
        _table(JOBS, played, _jobs),
        _table(SAID, ours, _said),
        _table(("DAY", "STACK", "REMARKS"), results, _remarks),
        _table(KINDS, played if by_kind else [], _kinds),
        LEGEND,
    ]
    return "\n\n".join(filter(None, sections))


def _table(heads, results, rows_of):
    rows, previous = [], None
    for result in results:
        for row in rows_of(result):
            rows.append([result["day"] * (result["day"] != previous), result["stack"], *map(str, row)])
            previous = result["day"]
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heads, *rows))


def _seconds(value):
    if value is None:
        return "no"
    return (
        "never" if value == math.inf else f"{value:.{2 if abs(value) < 1 else 1 if abs(value) < 10 else 0}f}"
    )


def _waits(waits, *keys):
    return "/".join(_seconds(waits[key]) for key in keys) if waits else "-"


JOBS = (
    "DAY",
    "STACK",
    "OK",
    "LEFT",
    "TWICE",
    "OTHERS p50/p95/max",
    "HIT p50/p95",
    "HELD first..last",
    "DIED",
)


def _jobs(result):
    jobs = result["jobs"]
    died = (f"{kind} {each['died']}/{each['sound']}" for kind, each in jobs["kinds"].items() if each["died"])
    flow = (
        jobs["held"] and f"{jobs['held']}: {_seconds(jobs['first_flowed'])}..{_seconds(jobs['all_flowed'])}"
    )
    yield (
        *(jobs["all"][key] for key in ("succeeded", "left", "twice")),
        _waits(jobs["others_wait"], "p50", "p95", "max"),
        _waits(jobs["hit_wait"], "p50", "p95"),
        flow or "-",
        ", ".join(died) or 0,
    )


SAID = ("DAY", "STACK", "MESSAGES", "EARLY", "GREEN probe/page", "COUNTS status/history")
SAID += ("STATUS/MESSAGE/in the history",)


def _said(result):
    said = result["master"]
    named = said["named"] | ({"long wait": said["long_wait"]} if said["long_wait"] else {})
    namings = (
        f"{what} {_seconds(by['status'])}/{_seconds(by['message'])}/{'yes' if by['history'] else 'no'}"
        for what, by in named.items()
    )
    counts = (_agreement(said["miscounts"], source) for source in ("status", "history"))
    yield (
        len(said["messages"]),
        said["ended_early"],
        f"{said['probe_green']}/{said['page_green']} of {said['looks']}" if said["looks"] else "-",
        "/".join(counts),
        ", ".join(namings) or "-",
    )


def _agreement(miscounts, source):
    if source not in miscounts:
        return "-"
    return "not said" if miscounts[source] is None else "differ" if miscounts[source] else "agree"


def _remarks(result):
    if "error" in result:
        yield [f"NOT RUN: {result['error'].strip().splitlines()[-1][:200]}"]
    elif remarks := [*_lag(result["push_lag"]), *_commands(result), *_faults(result.get("master"))]:
        yield ["; ".join(remarks)]


def _lag(seconds):
    return [f"a burst took {_seconds(seconds)} to push"] if seconds > SLOW_PUSH else []


def _commands(result):
    for each in result["commands"] if "master" in result else ():
        yield f"{each['name']} {'done' if each['succeeded'] else 'refused'} in {_seconds(each['seconds'])}"
        if each["name"] == "pause":
            yield f"{result['jobs']['paused_ran']} paused jobs ran"
        if each["name"] == "deploy":
            job = result["master"]["blamed_at_job"]
            yield "not blamed" if job is None else f"blamed by failed job {job}"
            yield from [] if result["master"]["deploys_recorded"] else ["not in the history"]


def _faults(said):
    if said:
        yield from (f"the status also accused {kind}" for kind in said["named_wrongly"])
        for source, wrong in said["miscounts"].items():
            for each in wrong or ():
                yield "{} has {kind} {count} {said}, not {journal}".format(source, **each)


KINDS = ("DAY", "STACK", "KIND", "SOUND", "OK", "DIED", "LEFT", "TWICE", "WAIT p50/p95", "BAD", "BAD DIED")


def _kinds(result):
    for kind, each in result["jobs"]["kinds"].items():
        counts = (each[key] for key in ("sound", "succeeded", "died", "left", "twice"))
        yield kind, *counts, _waits(each["wait"], "p50", "p95"), each["bad"], each["bad_died"]
