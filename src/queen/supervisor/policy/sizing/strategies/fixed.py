"""`balance = "simple"`: `processes` workers, divided evenly whatever the load."""

from collections.abc import Iterator, Sequence

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.observations import Share
from queen.supervisor.policy.sizing.size import UNBOUNDED
from queen.supervisor.policy.sizing.strategy import Claim, Round, Strategy


class Fixed(Strategy):
    follows_load = False

    def total(self, pool: Pool, claims: Sequence[Claim], share: Share) -> int:
        return pool.processes

    def rounds(self, claims: Sequence[Claim], *, full: bool) -> Iterator[Round]:
        for most in (1, UNBOUNDED):
            yield [most] * len(claims), (1.0,) * len(claims)
