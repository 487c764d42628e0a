"""Which release runs, which was refused, and whether a deploy would bring the one that is meant."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from attrs import frozen

from queen.supervisor.config.links import Targets, is_among_releases, is_within, release_link, target_of
from queen.supervisor.config.model import Config
from queen.supervisor.config.pinning import Pinned
from queen.supervisor.policy.launch import Launch, launch_of
from queen.supervisor.policy.words import Refused
from queen.supervisor.state.documents import Document

START_IT_BY_THE_LINK = (
    "start the master with --artisan or --config by way of the link that your deploys move, "
    "such as /srv/shop/current/artisan"
)


@frozen
class Refusal:
    targets: Targets
    reason: str
    # The pools whose refused workers started just as their old ones did.
    in_place: frozenset[str]


class Releases:
    def __init__(self, running: Pinned) -> None:
        # That of the last good deploy.
        self.running = running
        self.on_trial: Targets | None = None
        self._refusal: Refusal | None = None

    def linked(self) -> Targets:
        """Where the links point now."""
        return {link: target_of(link) or old for link, old in self.running.targets.items()}

    def untried(self) -> Targets | None:
        """Where the links point, if that is not running, on trial or refused."""
        linked = self.linked()
        tried = (self.running.targets, self.on_trial, self._refusal.targets if self._refusal else None)
        return None if any(_agree(linked, known) for known in tried) else linked

    def has_news(self, targets: Targets) -> bool:
        return not _agree(targets, self.running.targets)

    @contextmanager
    def trying(self, targets: Targets) -> Iterator[None]:
        self.on_trial = targets
        try:
            yield
        finally:
            self.on_trial = None

    def deleted(self) -> str | None:
        """A directory of the running release that is gone."""
        config = self.running.config
        # Laravel's export names one release's directory, by whatever way it was reached.
        homes = [
            *self.running.targets.values(),
            *(config.cwd for p in config.pools.values() if not p.command),
        ]
        return next((path for path in homes if not os.path.isdir(path)), None)

    def changed_pools(self, config: Config) -> set[str]:
        """Those whose workers would start differently under `config`."""
        return {name for name in config.pools if _launch(config, name) != _launch(self.running.config, name)}

    def record_success(self, pinned: Pinned, restarted: Collection[str]) -> None:
        renewed = {*restarted, *self.changed_pools(pinned.config)}
        if self._refusal and not self._refusal.in_place & pinned.config.pools.keys() - renewed:
            self._refusal = None
        self.running = pinned

    def record_refusal(self, targets: Targets, reason: str, in_place: Collection[str] = ()) -> str:
        """Returns the reason, with what runs from now on."""
        name, kept = self._new_in(targets), names_of(self.running.targets.values())
        in_place = () if name else in_place
        self._refusal = Refusal({**self.linked(), **targets}, reason, frozenset(in_place))
        if gone := self.deleted():
            then = f"The old code is gone: {gone} has been deleted, so no worker can start from it"
        elif in_place:
            then = (
                "If the code was edited in place, the old code is gone: a worker that starts from now on "
                "runs the refused code, so put the old code back or mend the new, and restart"
            )
        elif name:
            then = f"Workers start from release {kept} until the next deploy; a new master follows the link"
        else:
            return reason
        return f"release {name} was refused: {reason}. {then}" if name else f"{reason}. {then}"

    def refusal_status(self) -> Document | None:
        if self._refusal is None:
            return None
        return {
            "release": self._new_in(self._refusal.targets) or None,
            "reason": self._refusal.reason,
            "old_code_gone": bool(self._refusal.in_place or self.deleted()),
        }

    def _new_in(self, targets: Targets) -> str:
        return names_of(set(targets.values()) - set(self.running.targets.values()))


def names_of(releases: Collection[str]) -> str:
    return ", ".join(sorted(set(map(os.path.basename, releases))))


def why_blind(source_file: str) -> str | None:
    """Whether the master was started in one release, with no way to learn of the next."""
    home = os.path.dirname(source_file)
    # A link above the releases does not choose between them.
    if not is_among_releases(home.removeprefix(release_link(home) or "")):
        return None
    return (
        f"this master was started in {home} and found no link to it, so it cannot follow a deploy; "
        f"{START_IT_BY_THE_LINK}"
    )


def check_meant(seen: str, source_files: Collection[str], targets: Targets) -> None:
    """Refuse if `seen`, the source that the caller named, is in another release than the master would run."""
    home = os.path.dirname(seen)
    real, ours = os.path.realpath(home), [os.path.realpath(os.path.dirname(file)) for file in source_files]
    if real in ours or any(is_within(real, target) for target in targets.values()):
        return
    beside_ours = os.path.dirname(real) in map(os.path.dirname, targets.values())
    # Anything else is only a way to find the state directory.
    if release_link(home) or is_among_releases(real) or beside_ours:
        links = " and ".join(f"{link} points to {target}" for link, target in targets.items())
        would = (
            f"{links}; move the link first, or name the release by the link"
            if links
            else f"this master runs {ours[-1]}; {START_IT_BY_THE_LINK}"
        )
        raise Refused(f"you named the release in {real}, but {would}")


def _agree(linked: Targets, known: Targets | None) -> bool:
    """A new configuration may have other links, so only those that both have count."""
    return known is not None and all(known.get(link, target) == target for link, target in linked.items())


def _launch(config: Config, name: str) -> Launch | None:
    pool = config.pools.get(name)
    return launch_of(config, pool, pool.queues) if pool else None
