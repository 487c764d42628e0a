"""Statuses with just the keys that the history reads."""

from queen.supervisor.history.incidents import Incidents
from queen.supervisor.history.message import take_message
from queen.supervisor.history.tallies import Tallies
from queen.supervisor.state.verdicts import assess

SOUND = {
    **{
        "supervisor": "app",
        "running": 1,
        "desired": 1,
        "busy": 0,
        "draining": 0,
        "pids": [7],
        "concurrency": 1,
    },
    **{"depth": 0, "depth_available": True, "depth_error": None, "removed": False, "pool_paused": False},
    **{"restart_state": "closed", "restart_failures": 0, "healthy": True, "last_incident": None},
    **{"jobs": 0, "failed": 0, "dead": 0, "runtime_seconds": None, "measured_wait_seconds": None},
    **{"kinds": [], "oldest_wait_seconds": 0},
}
NO_DEPTH = {"depth": None, "depth_available": False, "depth_error": "connection refused"}
CRASHING = {"restart_state": "backoff", "restart_failures": 3, "healthy": False, "running": 0, "pids": []}
STUCK = {"troubles": [{"code": "job_outlives_lease", "text": "Export has no timeout"}]}
QUIET_KIND = {
    **dict.fromkeys(("succeeded", "failed", "put_back", "dead", "seconds", "waits", "waited", "running"), 0),
    **dict.fromkeys(("runtime_seconds", "wait_seconds", "error", "error_id", "error_at", "trouble", "held")),
}


def kind(name, **changes):
    return {**QUIET_KIND, "name": name, **changes}


def trouble(since, code="failing", **cost):
    return {"code": code, "since": since, "failed": 0, "put_back": 0, "dead": 0, **cost}


def status(state="running", **queues):
    lanes = [{**SOUND, "queue": name, **changes} for name, changes in queues.items()]
    pools = [{"name": "app", "connection": "queen", "consumer_group": "app"}]
    return {"state": state, "pool_status": lanes, "configuration": {"supervisors": pools}}


def assessed(state="running", **queues):
    return assess(status(state, **queues), None, 0) | {"state": state}


class Watch:
    """Follows statuses as the recorder does, on a clock that is both monotonic and Unix time."""

    def __init__(self):
        self.incidents, self._tallies = Incidents(), Tallies()
        # Each with when it was told.
        self.news, self._stored = [], {}

    def see(self, status, now, epoch=None):
        work = self._tallies.advance(status)
        for change in self.incidents.observe(status, work, now, now if epoch is None else epoch):
            self.news += [(now, change)] * change.news
            self._stored |= {} if change.over else {change.event.key: change.event}
        self._stored |= {event.key: event for event in self.incidents.ongoing()}

    def follow(self, status_at, seconds, start=0, step=1):
        for now in range(start, seconds, step):
            self.see(status_at(now), now)
        return self

    def stored(self, *codes):
        return [event for event in self._stored.values() if not codes or event.code in codes]

    def story(self, *codes):
        events = [change.event for _, change in self.news]
        return [
            (event.code, event.began, event.ended) for event in events if not codes or event.code in codes
        ]

    def texts(self):
        return [take_message([change], "host")["text"] for _, change in self.news]
