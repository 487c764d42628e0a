"""New bounds for one pool of a running master."""

from attrs import evolve

from queen.supervisor.config import keys, rules
from queen.supervisor.config.faults import ConfigError, Faults, choices, shown
from queen.supervisor.config.model import Config
from queen.supervisor.config.reader import Reader

_SUBJECT = "those bounds"

Bounds = tuple[int | None, int | None]
# What `scale` has set, by pool.
Scaled = dict[str, Bounds]


def with_bounds(config: Config, scaled: Scaled) -> Config:
    # Shrinking first, so that no step on the way passes `process_limit`.
    for name in sorted(scaled, key=lambda name: (scaled[name][1] or 0) > config.pools[name].max_processes):
        config = rescale(config, name, *scaled[name])
    return config


def rescale(config: Config, pool: str, minimum: int | None, maximum: int | None) -> Config:
    """`config` with the bounds that are given, if a file could have had them."""
    if pool not in config.pools:
        raise ConfigError(_SUBJECT, [f"there is no pool {shown(pool)}; {choices(pool, config.pools)}"])

    faults = Faults(_SUBJECT)
    asked = {"min_processes": minimum, "max_processes": maximum}
    written = {key: value for key, value in asked.items() if value is not None}
    bounds = Reader(faults, toml=True).table(written, keys.POOL, ("supervisors", pool))
    resized = evolve(config.pools[pool], **bounds)
    least, most, shift = resized.min_processes, resized.max_processes, resized.balance_max_shift
    resized = evolve(
        resized,
        processes=min(max(resized.processes, least), most),
        balance_max_shift=None if shift is None else min(shift, most),
    )
    rescaled = evolve(config, pools={**config.pools, pool: resized})

    # Upstream's budget grows with max_processes, but our loop takes no longer for a larger pool.
    rules.check(rescaled, None, faults)
    faults.raise_any()
    return rescaled
