"""What a master starts from: its source and the last master's notebook, or the handover of an upgrade."""

import os
import time
from typing import NamedTuple

import msgspec
from attrs import evolve

from queen.supervisor.config.links import Targets
from queen.supervisor.config.load import Loaded, load
from queen.supervisor.config.model import Config
from queen.supervisor.config.pinning import Pinned, pin
from queen.supervisor.config.source import Source
from queen.supervisor.master.lineage import Lineage
from queen.supervisor.master.notebook import Notebook
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.handover import Handover, decode
from queen.supervisor.state.locks import Ownership


class Beginning(NamedTuple):
    source: Source
    ownership: Ownership
    notebook: Notebook
    deployed: Pinned
    warnings: tuple[str, ...]
    handover: Handover | None = None


def afresh(
    reactor: IReactor, source: Source, loaded: Loaded, targets: Targets, ownership: Ownership
) -> Beginning:
    notebook = Notebook(reactor, ownership.directory)
    notebook.load()
    if instead := notebook.read("releases", Lineage).instead():
        loaded = load(source, os.environ, instead)
    deployed = pin(evolve(loaded.config, state_directory=ownership.directory.path), {**targets, **instead})
    return Beginning(source, ownership, notebook, deployed, loaded.warnings)


def handed_over(reactor: IReactor, fd: int) -> Beginning:
    with open(fd, "rb") as file:
        handover = decode(file.read(), Handover)
    assert handover.checked is not None
    for each in handover.descriptors:
        os.set_inheritable(each, False)
    directory = StateDirectory(handover.written.state_directory)
    ownership = Ownership(directory, time.time(), handover.ownership)
    # What only a start can apply takes effect now, and the rest with the roll.
    new = checked_config(handover)
    deployed = pin(evolve(handover.written, http=new.http, log_format=new.log_format), handover.targets)
    notebook = Notebook(reactor, directory)
    notebook.sections = handover.notebook
    return Beginning(handover.source, ownership, notebook, deployed, handover.checked.warnings, handover)


def checked_config(handover: Handover) -> Config:
    assert handover.checked is not None
    config = msgspec.convert(handover.checked.config, Config)
    return evolve(config, state_directory=handover.written.state_directory)
