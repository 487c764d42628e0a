"""A day's record as figures: what became of the jobs, and what the master said of it. None is "not said"."""

import collections
import math
from typing import NamedTuple

from bench.shop.mix import KINDS, kinds_named_in
from bench.support import p95

LONG_WAIT = 120
# A lone bad job fails three times too, so it takes different jobs.
FAILURES_TO_NOTICE = 3
COUNTED = ("succeeded", "failed", "put_back", "dead")


class Spell(NamedTuple):
    """From when a kind's third doomed try began, until the kind could succeed again."""

    began: float
    third_failure: float
    ended: float

    def covers(self, moment):
        return self.began <= moment <= self.ended


def of_jobs(record):
    lives = [life for life in record.lives.values() if life.job.queue == "default"]
    event = record.event
    hit = event.kinds if event else ()
    during = [life for life in lives if not event or event.began <= life.pushed <= event.ended]
    return {
        "all": _tally(lives, record.ended),
        "kinds": {kind: _tally(own, record.ended) for kind in KINDS if (own := _of(lives, kind))},
        "others_wait": _waits([life for life in during if life.job.kind not in hit], record.ended),
        "hit_wait": _waits(_of(during, *hit), record.ended),
        **_flow(_of(lives, *hit), event),
        "paused_ran": sum(bool(life.tries) for life in record.lives.values() if life.job.queue != "default"),
    }


def _of(lives, *kinds):
    return [life for life in lives if life.job.kind in kinds]


def _tally(lives, now):
    """Jobs that are bad in themselves ought to die, so they are counted apart."""
    sound = [life for life in lives if not life.job.bad]
    return {
        "sound": len(sound),
        "succeeded": sum(bool(life.done) for life in sound),
        "died": sum(life.dead and not life.done for life in sound),
        "left": sum(not (life.dead or life.done) for life in sound),
        "twice": sum(life.ran_twice for life in lives),
        "bad": len(lives) - len(sound),
        "bad_died": sum(life.dead for life in lives if life.job.bad),
        "wait": _waits(lives, now),
    }


def _waits(lives, now):
    waits = sorted(life.wait(now) for life in lives if not life.job.bad and (life.tries or not life.dead))
    return {"p50": waits[len(waits) // 2], "p95": p95(waits), "max": waits[-1]} if waits else None


def _flow(lives, event):
    """From the end of an outage until the first, and the last, of the jobs that outlived it had succeeded."""
    if not (event and event.blocks):
        return {"held": 0}
    sound = (life for life in lives if life.pushed < event.ended and not life.job.bad)
    ends = [life.done or math.inf for life in sound if life.done or not life.dead]
    delays = [end - event.ended for end in ends if end > event.ended]
    return {
        "held": len(delays),
        **({"first_flowed": min(delays), "all_flowed": max(delays)} if delays else {}),
    }


def of_master(record, amiss):
    event = record.event
    expected = event.kinds if event and amiss else ()
    spells = {kind: _spell(_of(record.lives.values(), kind), event) for kind in expected}
    spells = {kind: spell for kind, spell in spells.items() if spell}
    blocked = spells if event and event.blocks else {}
    sights = [each for each in record.sights if any(spell.covers(each.at) for spell in blocked.values())]
    accused = {kind for sight in record.sights for kind in sight.kinds}
    return {
        "named": {kind: _naming(record, kind, spell.third_failure) for kind, spell in spells.items()},
        "named_wrongly": sorted(accused - set(event.kinds if event else ())),
        "looks": len(sights),
        "probe_green": sum(each.probe for each in sights),
        "page_green": sum(each.page for each in sights),
        "ended_early": sum(_ends_early(at, body, blocked) for at, body in record.messages),
        "messages": [{"at": at - record.began, "text": body["text"]} for at, body in record.messages],
        "long_wait": _long_wait(record),
        "blamed_at_job": _blamed_at_job(record, expected),
        "deploys_recorded": sum(_is_deploy(each) for each in record.history),
        "miscounts": {source: _miscounts(record, *said) for source, said in record.counts.items()},
        "most_workers": max((each.workers for each in record.sights), default=0),
    }


def _misses(lives, event):
    """The try in which each job first failed, or was first put back, in the course of the event."""
    tries = (life.first_miss for life in lives)
    return [each for each in tries if each and each.ended >= event.began and each.began <= event.ended]


def _spell(lives, event):
    """None for a kind of which too few jobs failed."""
    misses = _misses(lives, event)
    if len(misses) < FAILURES_TO_NOTICE:
        return None
    began = sorted(each.began for each in misses)[FAILURES_TO_NOTICE - 1]
    third_failure = sorted(each.ended for each in misses)[FAILURES_TO_NOTICE - 1]
    # A refused release ends before the event does.
    successes = (life.done for life in lives if life.done and life.tries[-1].began > began)
    return Spell(began, third_failure, min([event.ended, *successes]))


def _naming(record, kind, third):
    """The seconds from the third failure until each source named the kind."""
    began = record.event.began
    seen = (each.at for each in record.sights if kind in each.kinds)
    sent = (
        at for at, body in record.messages if kind in kinds_named_in(body["text"]) and not _is_ending(body)
    )
    kept = (
        each for each in record.history if each["kind"] != "notice" and (each["ended"] or math.inf) >= began
    )
    return {
        "status": next((at - third for at in seen if at >= began), None),
        "message": next((at - third for at in sent if at >= began), None),
        "history": any(kind in kinds_named_in(str(each)) for each in kept),
    }


def _is_ending(body):
    return body["text"].startswith("Ended")


def _ends_early(at, body, spells):
    """One that names no kind speaks for the whole queue."""
    if not (_is_ending(body) and body["incident"]["code"].startswith("jobs_")):
        return False
    kinds = kinds_named_in(body["text"]) or spells
    return any(spells[kind].covers(at) for kind in kinds if kind in spells)


def _long_wait(record):
    """The seconds from when a job had first waited that long until each source said so."""
    lives = (life for life in record.lives.values() if life.tries or not life.dead)
    pushes = [
        life.pushed for life in lives if life.job.queue == "default" and life.wait(record.ended) > LONG_WAIT
    ]
    if not pushes:
        return None
    due = min(pushes) + LONG_WAIT
    return {
        "status": next((each.at - due for each in record.sights if "long_wait" in each.codes), None),
        "message": next((at - due for at, body in record.messages if _code(body) == "long_wait"), None),
        "history": any(each["code"] == "long_wait" for each in record.history),
    }


def _code(body):
    return body["incident"]["code"]


def _blamed_at_job(record, kinds):
    """How many jobs of the worst-hit kind had failed when a release was refused, or a message blamed it."""
    moments = [each.ended for each in record.commands if each.name == "deploy" and not each.succeeded]
    moments += [at for at, body in record.messages if _code(body) == "release_blamed"]
    if not moments:
        return None
    misses = (_misses(_of(record.lives.values(), kind), record.event) for kind in kinds)
    return max((sum(each.ended <= min(moments) for each in own) for own in misses), default=0)


def _is_deploy(event):
    return event["kind"] == "deploy" or "deploy" in event["code"]


def _miscounts(record, kinds, earliest, latest):
    """The figures that differ from the journal's at every moment at which they may have been taken."""
    said = collections.defaultdict(collections.Counter)
    for entry in kinds:
        for kind in kinds_named_in(entry["name"]):
            said[kind].update({key: entry.get(key) or 0 for key in COUNTED})
    if not said:
        return None
    wrong = []
    for kind in KINDS:
        lives = _of(record.lives.values(), kind)
        least, most = _counts(lives, earliest, surely=True), _counts(lives, latest, surely=False)
        # A release that lacks a job's code cannot journal its tries.
        for key in ("succeeded", "dead") if kind == "voucher" else COUNTED:
            if not least[key] <= said[kind][key] <= most[key]:
                wrong.append({"kind": kind, "count": key, "said": said[kind][key], "journal": most[key]})
    return wrong


def _counts(lives, until, surely):
    counts = collections.Counter()
    for life in lives:
        ended = [each for each in life.tries if each.ended <= until]
        counts.update(each.outcome for each in ended)
        last = life.tries[-1].outcome if life.tries else None
        # A job that was put back may die long after its last try, at a time that is not known.
        counts["dead"] += life.dead and not (surely and (ended != life.tries or last != "failed"))
        # A last try that asks for another may be counted either way.
        if life.dead and last == "put_back" and ended == life.tries:
            counts["put_back" if surely else "failed"] += -1 if surely else 1
    return counts
