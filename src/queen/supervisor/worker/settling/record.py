"""What a job has been through, which passes from worker to worker with it. There is no I/O."""

from typing import Literal, NamedTuple

# Whether a job may be what killed a worker: not at all, as one of many, or enough to run alone.
Suspicion = Literal["none", "slight", "strong"]
# Where deliveries are all that can be counted, this many are put down to stalls and restarts.
SPARE_DELIVERIES = 3


class Record(NamedTuple):
    """Only a run spends a try. `limit` is the pool's `tries`, with 0 for none."""

    tries: int = 0
    # Runs in a row that died beside other jobs. They are spent only if it then dies alone.
    shared_deaths: int = 0
    died_alone: bool = False
    has_failed: bool = False
    # In seconds since the epoch; 0 until it has first been put back.
    due_at: float = 0

    def attempt(self, limit: int) -> int:
        number = self.tries + self.shared_deaths + 1
        return limit if 0 < limit < number else number

    def is_exhausted(self, limit: int) -> bool:
        return 0 < limit <= self.tries

    def is_on_last_try(self, limit: int) -> bool:
        return 0 < limit <= self.tries + 1

    def suspicion(self, limit: int) -> Suspicion:
        if not (self.shared_deaths or self.died_alone):
            return "none"
        is_decisive = self.died_alone or self.shared_deaths > 1 or self.attempt(limit) == limit
        return "strong" if is_decisive else "slight"

    def after_try(self, failed: bool, due_at: float) -> "Record":
        return Record(self.tries + 1, 0, False, self.has_failed or failed, due_at)

    def postponed(self, due_at: float) -> "Record":
        return Record(self.tries, 0, False, self.has_failed, due_at)

    def after_death(self, alone: bool) -> "Record":
        if alone:
            return Record(self.tries + self.shared_deaths + 1, 0, True, self.has_failed, self.due_at)
        return Record(self.tries, self.shared_deaths + 1, self.died_alone, self.has_failed, self.due_at)


BLANK = Record()


def guess_from_deliveries(number: int, limit: int) -> Record:
    """For a broker that keeps no notes. A job that kills its workers must still come to an end."""
    if not limit or number <= limit:
        return Record(number - 1)
    return Record(limit - (number <= limit + SPARE_DELIVERIES), died_alone=True)
