"""Which release runs, which was refused, and whether a deploy would bring the one that is meant."""

import os
import shlex
from collections.abc import Collection

from msgspec.structs import replace

from queen.supervisor.config.links import Targets, is_among_releases, is_within, release_link, target_of
from queen.supervisor.config.model import Config
from queen.supervisor.config.pinning import Pinned
from queen.supervisor.master.lineage import Lineage, agree, names_of
from queen.supervisor.master.notebook import Notebook
from queen.supervisor.master.tree import Part
from queen.supervisor.notes import say
from queen.supervisor.policy.actions import Note
from queen.supervisor.policy.launch import Launch, launch_of
from queen.supervisor.policy.words import Refused
from queen.supervisor.state.documents import Document
from queen.supervisor.state.handover import Handover, Refusal

START_IT_BY_THE_LINK = (
    "start the master with --artisan or --config by way of the link that your deploys move, "
    "such as /srv/shop/current/artisan"
)


class Releases(Part):
    def __init__(self, deployed: Pinned, notebook: Notebook) -> None:
        # That of the last good deploy.
        self.deployed = deployed
        self.on_trial: Targets | None = None
        self._refusal: Refusal | None = None
        self._notebook = notebook
        self._remember(notebook.read("releases", Lineage).advanced_to(deployed.targets))

    def startService(self) -> None:
        if advice := self.link_advice():
            say(Note("warn", "orders_stand", f"a rollback from before this master still stands: {advice}"))

    def hand_over(self, handover: Handover) -> None:
        handover.refusal = self._refusal

    def take_over(self, handover: Handover) -> None:
        self._refusal = handover.refusal

    def on_status(self, status: Document) -> None:
        probation = status.get("probation")
        if probation and probation["release"] in map(os.path.basename, self.deployed.targets.values()):
            self._remember(replace(self.lineage, blamed=bool(probation["blamed"])))

    def amend_status(self, status: Document) -> None:
        previous, refusal = self.lineage.previous(self.deployed.targets), self._refusal
        status["previous_release"] = previous and self._new_in(previous)
        status["rolled_back"] = self.link_advice() or None
        status["refused"] = refusal and {
            "release": self._new_in(refusal.targets) or None,
            "reason": refusal.reason,
            "old_code_gone": bool(refusal.in_place or self.deleted()),
        }

    def linked(self) -> Targets:
        """Where the links point now."""
        return {link: target_of(link) or old for link, old in self.deployed.targets.items()}

    def untried(self) -> Targets | None:
        """Where the links point, if that is not running, on trial, refused or rolled back."""
        linked = {**self.linked(), **self.lineage.instead()}
        tried = (self.deployed.targets, self.on_trial, self._refusal.targets if self._refusal else None)
        return None if any(agree(linked, known) for known in tried) else linked

    def has_news(self, targets: Targets) -> bool:
        return not agree(targets, self.deployed.targets)

    def deleted(self) -> str | None:
        """A directory of the running release that is gone."""
        config = self.deployed.config
        # Laravel's export names one release's directory, by whatever way it was reached.
        homes = [
            *self.deployed.targets.values(),
            *(config.cwd for p in config.pools.values() if not p.command),
        ]
        return next((path for path in homes if not os.path.isdir(path)), None)

    def changed_pools(self, config: Config) -> set[str]:
        """Those whose workers would start differently under `config`."""
        return {name for name in config.pools if _launch(config, name) != _launch(self.deployed.config, name)}

    def record_success(self, pinned: Pinned, restarted: Collection[str]) -> None:
        renewed = {*restarted, *self.changed_pools(pinned.config)}
        self.deployed = pinned
        self._remember(self.lineage.advanced_to(pinned.targets))
        if self._refusal and not (
            self._refusal.in_place & pinned.config.pools.keys() - renewed or self._links_to_the_refused()
        ):
            self._refusal = None

    def way_back(self, pool: str | None) -> Targets:
        """What a rollback would run. Raises `Refused`."""
        targets = self.deployed.targets
        if self._links_to_the_refused() and self.linked() not in self.lineage.earlier:
            raise Refused(
                f"release {self._new_in(self.linked())} was refused, so the workers are still on "
                f"release {names_of(targets.values())}; just move the link back"
            )
        release = pool and self.deployed.config.pools[pool].release
        links = [link for link in targets if pool is None or os.path.basename(targets[link]) == release]
        if not links:
            why = "the workers start from no link such as current"
            raise Refused(f"there is no release to go back to, since {why}")
        if (previous := self.lineage.previous(links)) is None:
            raise Refused(f"no good release is known from before release {names_of(targets.values())}")
        if gone := next((each for each in previous.values() if not os.path.isdir(each)), None):
            raise Refused(f"the previous good release has been deleted from {gone}; deploy one with restart")
        return previous

    def claim_return(self) -> bool:
        """Whether the workers have gone back with the link since the last rollback. It is true only once."""
        returned = self.lineage.returned
        self._remember(replace(self.lineage, returned=False))
        return returned

    def record_rollback(self, before: Lineage) -> None:
        self._remember(before.rolled_back_to(self.deployed.targets, self.linked()))

    def link_advice(self) -> str:
        """What to do about the links that still point to a release that was rolled back."""
        return "; ".join(
            f"{link} still points to release {os.path.basename(target_of(link) or '')}, which restart would "
            f"deploy again; move it back with: ln -sfn {shlex.join([target, link])}"
            for link, target in self.lineage.instead().items()
        )

    def record_refusal(self, targets: Targets, reason: str, in_place: Collection[str] = ()) -> str:
        """Returns the reason, with what runs from now on."""
        name, kept = self._new_in(targets), names_of(self.deployed.targets.values())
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

    def _links_to_the_refused(self) -> bool:
        linked = self.linked()
        return self._refusal is not None and self.has_news(linked) and agree(linked, self._refusal.targets)

    def _remember(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self._notebook.write("releases", lineage)

    def _new_in(self, targets: Targets) -> str:
        return names_of(set(targets.values()) - set(self.deployed.targets.values()))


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


def _launch(config: Config, name: str) -> Launch | None:
    pool = config.pools.get(name)
    return launch_of(config, pool, pool.queues) if pool else None
