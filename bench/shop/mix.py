"""The kinds of job, and one draw of their shares, runtimes and rate."""

import itertools
import random
from typing import NamedTuple

BAD_SHARE = 0.01
PRODUCTS = 20


class Kind(NamedTuple):
    # The Django task's name. Laravel's class is the same words in camel case.
    function: str
    share: float
    seconds: float


KINDS = {
    "order": Kind("write_order", 0.40, 0.05),
    "mail": Kind("send_mail", 0.25, 0.3),
    "partner": Kind("call_partner", 0.15, 0.2),
    "image": Kind("resize_image", 0.10, 2),
    "stock": Kind("sync_stock", 0.09, 0.5),
    "report": Kind("build_report", 0.01, 30),
    # Only a later release knows it.
    "voucher": Kind("issue_voucher", 0, 0.1),
}
USUAL = tuple(name for name, kind in KINDS.items() if kind.share)
NEED_THE_DATABASE = ("order", "stock", "report")


def kinds_named_in(text):
    """Whichever framework's spelling it uses."""
    words = text.lower().replace("_", "")
    return {name for name, kind in KINDS.items() if kind.function.replace("_", "") in words}


class Job(NamedTuple):
    id: str
    kind: str
    seconds: float
    # It throws on every try.
    bad: bool
    product: int
    queue: str


class Mix:
    """The same seed gives every stack the same jobs at the same moments. `scale` shortens the day."""

    def __init__(self, seed, scale=1):
        self.scale = scale
        self._arriving, self._extra = random.Random(f"{seed} arrivals"), random.Random(f"{seed} extra")
        self._numbers = itertools.count(1)
        self.chance = chance = random.Random(seed)
        self.rate = chance.uniform(2, 5)
        self.shares = {name: KINDS[name].share * chance.uniform(0.7, 1.3) for name in USUAL}
        self.runtimes = {name: kind.seconds * chance.uniform(0.8, 1.2) for name, kind in KINDS.items()}
        self.runtimes["report"] *= scale

    def about(self, figure):
        """A length in seconds, or a number of jobs."""
        return figure * self.scale * self.chance.uniform(0.9, 1.1)

    def arrivals(self):
        """Each job of the light load, after the seconds to wait for it."""
        chance = self._arriving
        while True:
            [kind] = chance.choices(USUAL, self.shares.values())
            yield chance.expovariate(self.rate), self._job(chance, kind, BAD_SHARE, "default")

    def jobs(self, kind, count=1, bad_share=BAD_SHARE, queue="default"):
        return [self._job(self._extra, kind, bad_share, queue) for _ in range(max(1, round(count)))]

    def _job(self, chance, kind, bad_share, queue):
        seconds = round(self.runtimes[kind] * chance.uniform(0.8, 1.2), 3)
        bad = chance.random() < bad_share
        id = f"job-{'bad-' * bad}{kind}-{next(self._numbers)}"
        return Job(id, kind, seconds, bad, chance.randrange(PRODUCTS), queue)
