"""Ties a configuration to the releases that its links point to now, so that they can move on without it."""

import os
import re
from collections.abc import Iterator

from attrs import evolve, frozen

from queen.supervisor.config.links import CURRENT, Targets, is_within, rebased, release_link, target_of
from queen.supervisor.config.model import Config, Pool

# A path may be one of a list, an option's value, or a word of a shell's script.
_BREAK = r"""\s:,;='"&|()"""
_START, _END = rf"(?<![^{_BREAK}])", rf"(?![^/{_BREAK}])"


@frozen
class Pinned:
    # With its links.
    written: Config
    # With real paths in their place, and each pool's `release`.
    config: Config
    targets: Targets


def pin(written: Config, of_source: Targets) -> Pinned:
    """`of_source` is where the links that lead to the source pointed before it was read."""
    targets = dict(of_source)
    links = {link for pool in written.pools.values() for link in _links(written, pool)}
    for link in links - targets.keys():
        if target := target_of(link):
            targets[link] = target
    config = evolve(
        written,
        cwd=_real(written.cwd, targets),
        artisan=_real(written.artisan, targets),
        php_binary=_real(written.php_binary, targets),
        pools={name: _pinned(written, pool, targets) for name, pool in written.pools.items()},
    )
    return Pinned(written, config, targets)


def with_linked_tokens(config: Config, targets: Targets) -> Config:
    """The HTTP server outlasts releases, so its files are named by the link, however they were reached."""
    if (http := config.http) is None:
        return config
    links = {target: link for link, target in targets.items()}
    token_file, read_token_file = (
        file and rebased(file, links) for file in (http.token_file, http.read_token_file)
    )
    return evolve(config, http=evolve(http, token_file=token_file, read_token_file=read_token_file))


def _links(config: Config, pool: Pool) -> Iterator[str]:
    cwd = pool.cwd or config.cwd
    homes = [cwd] if pool.command else [cwd, os.path.dirname(os.path.join(cwd, config.artisan))]
    yield from filter(None, map(release_link, homes))
    for text in (*(pool.command or ()), *pool.env.values()):
        for end in re.finditer(rf"(?<![^/{_BREAK}]){CURRENT}{_END}", text):
            # A directory's name may hold a space, so every start is tried.
            for start in re.finditer(_START, text[: end.start() + 1]):
                yield os.path.normpath(os.path.join(cwd, text[start.start() : end.end()]))


def _pinned(config: Config, pool: Pool, targets: Targets) -> Pool:
    cwd = pool.cwd or config.cwd
    pool = evolve(
        pool,
        cwd=pool.cwd and _real(pool.cwd, targets),
        command=pool.command and tuple(_real(word, targets, cwd) for word in pool.command),
        env={name: _real(value, targets, cwd, name.endswith("PATH")) for name, value in pool.env.items()},
    )
    # Laravel's export has resolved its paths already, so a release is known by its own path.
    texts = [_real(cwd, targets), *(pool.command or [_real(config.artisan, targets)]), *pool.env.values()]
    innermost_first = sorted(targets.values(), key=len, reverse=True)
    used = (t for text in texts for t in innermost_first if re.search(_START + re.escape(t) + _END, text))
    return evolve(pool, release=os.path.basename(next(used, "")) or None)


def _real(text: str, targets: Targets, cwd: str | None = None, is_path: bool = False) -> str:
    """`text` with each link's target in place of the link. Relative paths start at `cwd`."""
    spellings = dict(targets)
    for link, target in targets.items():
        if cwd and link != cwd and is_within(link, cwd):
            relative = os.path.relpath(link, cwd)
            spellings |= {f"./{relative}": target, relative: target}

    def replacement(found: re.Match[str]) -> str:
        # The bare word may mean anything.
        meant = is_path or "/" in text[found.start() : found.end() + 1]
        return spellings[found[0]] if meant else found[0]

    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return re.sub(f"{_START}(?:{choices}){_END}", replacement, text) if spellings else text
