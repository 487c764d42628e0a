"""Release links: the symbolic links that a deploy moves from one release's directory to the next."""

import os
from collections.abc import Mapping
from pathlib import PurePath

from queen.supervisor.config.source import Source

CURRENT = "current"
RELEASES = "releases"

# Where each release link pointed, as a real path.
Targets = Mapping[str, str]


def release_link(directory: str) -> str | None:
    """Of the links on the way to `directory`, the last that is named `current`, or else the last."""
    links = [
        str(step)
        for step in (PurePath(directory), *PurePath(directory).parents)
        # One such as /home -> /data/home only says where a disk is.
        if os.path.islink(step) and step.name not in {os.path.basename(os.path.realpath(step))} - {CURRENT}
    ]
    return max(links, key=lambda link: os.path.basename(link) == CURRENT, default=None)


def target_of(link: str) -> str | None:
    """None while it leads to no directory, as in the middle of `ln -sfn`."""
    return os.path.realpath(link) if os.path.islink(link) and os.path.isdir(link) else None


def targets_on_the_way_to(*files: str) -> dict[str, str]:
    links = filter(None, (release_link(os.path.dirname(file)) for file in files))
    return {link: target for link in links if (target := target_of(link))}


def is_within(path: str, directory: str) -> bool:
    return PurePath(path).is_relative_to(directory)


def rebased(path: str, moves: Targets) -> str:
    """`path` as it is with the innermost of `moves` that it lies in replaced."""
    for old in sorted(moves, key=len, reverse=True):
        if is_within(path, old):
            return str(moves[old] / PurePath(path).relative_to(old))
    return path


def is_among_releases(directory: str) -> bool:
    """Whether it is a release, or just inside one, in the layout of Envoyer, Deployer and Capistrano."""
    return RELEASES in PurePath(directory).parts[-3:-1]


def through_current(source: Source) -> Source:
    """The same source, by way of a `current` link that points to it.

    A monitor that starts the master in such a link leaves it only the real directory.
    """
    return source._replace(
        path=os.path.join(_through_current(os.path.dirname(source.path)), os.path.basename(source.path)),
        directory=_through_current(source.directory),
    )


def _through_current(directory: str) -> str:
    if os.path.basename(release_link(directory) or "") == CURRENT:
        return directory
    real = PurePath(os.path.realpath(directory))
    for release in (real, *real.parents):
        for link in (str(near / CURRENT) for near in release.parents[:2]):
            if target_of(link) == str(release):
                return str(link / real.relative_to(release))
    return directory
