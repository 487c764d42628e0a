"""What became of each job, from the file that the jobs append to. No outage of theirs touches it.

A line is the time, a job's id, a pid and one word: `pushed`; `began`, and then `succeeded`, `failed` or
`put_back`; or `dead`.
"""

import math
from dataclasses import dataclass, field

from bench.shop.mix import Job

# The workers' default, after which a try that wrote no end has been killed.
TIMEOUT = 60


@dataclass
class Try:
    began: float
    pid: str
    ended: float = math.inf
    outcome: str | None = None


@dataclass
class Life:
    job: Job
    pushed: float
    tries: list[Try] = field(default_factory=list)
    dead: bool = False

    @property
    def done(self):
        """When it first succeeded, or None."""
        return next((each.ended for each in self.tries if each.outcome == "succeeded"), None)

    @property
    def first_miss(self):
        return next((each for each in self.tries if each.outcome in ("failed", "put_back")), None)

    @property
    def ran_twice(self):
        """Whether a try began beside another, or after one that succeeded."""
        pairs = zip(self.tries, self.tries[1:], strict=False)
        return any(first.outcome == "succeeded" or then.began < first.ended for first, then in pairs)

    def wait(self, now):
        """Until its first try. For a job that has had none, the wait so far."""
        return (self.tries[0].began if self.tries else now) - self.pushed


def read(text, jobs, now, dead_letters=(), kills_at=TIMEOUT):
    """The lives of those `jobs` that have been pushed, by id.

    A job that dies outside its own code cannot write that down, so the broker's dead letters count too.
    """
    lives, lines = {}, [line.split() for line in text.split("\n")[:-1]]
    for at, id, pid, word in lines:
        if word == "pushed":
            lives[id] = Life(jobs[id], float(at))
        elif word == "began":
            lives[id].tries.append(Try(float(at), pid))
        elif word == "dead":
            lives[id].dead = True
        else:
            own = next(each for each in reversed(lives[id].tries) if each.pid == pid)
            own.ended, own.outcome = float(at), word
    for id, life in lives.items():
        life.dead |= id in dead_letters
        _end_killed_tries(life, now, kills_at)
    return lives


def _end_killed_tries(life, now, kills_at):
    for this, following in zip(life.tries, [*life.tries[1:], None], strict=False):
        if this.outcome is None:
            end = min(this.began + kills_at, following.began if following else now)
            if following or life.dead or end < now:
                this.ended, this.outcome = end, "failed"
