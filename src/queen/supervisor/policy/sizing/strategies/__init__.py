"""The ways to size a pool."""

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.sizing.strategies.fixed import Fixed
from queen.supervisor.policy.sizing.strategies.proportional import BySize, ByTime
from queen.supervisor.policy.sizing.strategies.wait import Wait
from queen.supervisor.policy.sizing.strategy import Strategy

STRATEGIES: dict[str, Strategy] = {"size": BySize(), "time": ByTime(), "wait": Wait()}


def strategy_of(pool: Pool) -> Strategy:
    return Fixed() if pool.balance == "simple" else STRATEGIES[pool.strategy]
