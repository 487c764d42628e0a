"""The one place that makes the master's parts and joins them."""

import os
import time
from collections.abc import Callable

from attrs import evolve
from twisted.logger import globalLogPublisher

from queen.supervisor.config.links import Targets
from queen.supervisor.config.load import Loaded, load
from queen.supervisor.config.model import Http
from queen.supervisor.config.pinning import pin
from queen.supervisor.config.source import Source
from queen.supervisor.control.server import ControlSocket
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.cpu import Cpu
from queen.supervisor.master.dead_letters import DeadLetterDesk
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.depths import Depths
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.fleet import Membership, RemoteStatus
from queen.supervisor.master.fleet_sizes import FleetSizes
from queen.supervisor.master.follower import Follower
from queen.supervisor.master.hand_backs import HandBacks
from queen.supervisor.master.held_starts import HeldStarts
from queen.supervisor.master.lifecycle import Master
from queen.supervisor.master.lineage import Lineage
from queen.supervisor.master.logs import LOGS, Notes
from queen.supervisor.master.maintenance import Maintenance
from queen.supervisor.master.memory import Memory
from queen.supervisor.master.notebook import Notebook, stored_sections
from queen.supervisor.master.notifier import Notifier
from queen.supervisor.master.options import Options
from queen.supervisor.master.orders import Orders
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.recorder import Recorder
from queen.supervisor.master.releases import Releases
from queen.supervisor.master.systemd import Systemd
from queen.supervisor.master.telemetry import TelemetryScans
from queen.supervisor.master.tree import Part
from queen.supervisor.master.upkeep import StateUpkeep
from queen.supervisor.master.workers import Workers
from queen.supervisor.processes.cgroup import ContainerMemory
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.documents import Document
from queen.supervisor.state.locks import Ownership
from queen.supervisor.state.reader import last_death
from queen.supervisor.state.reports import Reports
from queen.supervisor.state.status import Identity
from queen.supervisor.state.tallies import Tallies
from queen.supervisor.state.telemetry import TelemetryFiles
from queen.supervisor.state.worker_files import WorkerFiles


def assemble(
    reactor: IReactor,
    options: Options,
    source: Source,
    loaded: Loaded,
    targets: Targets,
    ownership: Ownership,
) -> Master:
    # Before any timer: a step of the wall clock must not move a deadline.
    reactor.seconds = time.monotonic  # type: ignore[method-assign]
    directory, environ = ownership.directory, dict(os.environ)
    notebook = Notebook(reactor, directory, stored_sections(directory))
    if instead := (notebook.read("releases", Lineage) or Lineage()).instead():
        loaded, targets = load(source, environ, instead), {**targets, **instead}
    releases = Releases(pin(evolve(loaded.config, state_directory=directory.path), targets), notebook)
    orders = Orders(notebook, releases.deployed.config)
    config, held = orders.first_config, HeldStarts()
    hostname = os.uname().nodename.encode(errors="replace").decode()
    identity = Identity(
        ownership.instance_id, ownership.pid, hostname, ownership.started_at, reactor.seconds()
    )
    LOGS.json = config.log_format == "json"
    globalLogPublisher.addObserver(LOGS.remember)  # type: ignore[arg-type]

    files, telemetry = WorkerFiles(directory, ownership.instance_id), TelemetryFiles(directory)
    reports = Reports(files)
    engine = Engine(reactor, config, identity, reports, orders.standing.pauses)
    # First, because it takes systemd's variables out of `environ`.
    systemd = Systemd(reactor, engine, environ, ownership.pid)
    publisher = Publisher(reactor, engine, directory)
    depths = Depths(reactor, engine, publisher)
    hand_backs = HandBacks(reactor, engine, depths.broker_of, Tallies(directory))
    groups = Groups(reactor, environ, LOGS.worker_output, config.shutdown_grace)
    prefork = Prefork(reactor, groups)
    membership = Membership(reactor, engine, identity)
    remote = RemoteStatus(reactor, engine, membership)
    reader = SourceReader(reactor, groups, source, environ)
    deploys = Deploys(reactor, engine, reader, prefork, releases, held, orders)
    dead_letters = DeadLetterDesk(reactor, engine, publisher, groups, environ)
    commands = Commands(
        reactor, engine, deploys, orders, publisher, remote, dead_letters, ownership.instance_id
    )
    follower = Follower(reactor, engine, releases, held, commands)
    socket = ControlSocket(reactor, directory, commands)
    notifier = Notifier(reactor, engine, hostname)
    serving = None
    if http := config.http if options.http is None else _at_address(config.http, *options.http):
        # Only a master that serves HTTP pays for these imports.
        from queen.supervisor.web.service import Web

        web = Web(reactor, http, ownership, commands, LOGS.recent, lambda: bool(engine.config.remote_status))
        serving = _Serving(web.start, web.published)

    master = Master(reactor, commands)
    # They start from the top and stop from the bottom, so all above `Workers` outlast the drain.
    for service in (
        notebook,
        notifier,
        Recorder(reactor, engine, directory, notifier.announce),
        Notes(source, loaded.warnings, directory.path, last_death(directory)),
        orders,
        releases,
        commands,
        StateUpkeep(ownership, files, socket, commands),
        follower,
        remote,
        socket,
        depths,
        hand_backs,
        dead_letters,
        publisher,
        TelemetryScans(reactor, engine, telemetry),
        Memory(engine, ContainerMemory()),
        Cpu(reactor, engine),
        Maintenance(engine),
        engine,
        groups.children,
        groups.watchdog,
        prefork,
        Workers(
            reactor, engine, groups, prefork, files, reports, telemetry, publisher, hand_backs, follower.admit
        ),
        deploys,
        membership,
        FleetSizes(reactor, engine, membership),
        reader,
        serving,
        systemd,
    ):
        if service is not None:
            service.setServiceParent(master)  # type: ignore[no-untyped-call]
    return master


class _Serving(Part):
    def __init__(self, start: Callable[[], None], published: Callable[[Document], None]) -> None:
        self._start, self._published = start, published

    def startService(self) -> None:
        self._start()

    def on_status(self, status: Document) -> None:
        self._published(status)


def _at_address(configured: Http | None, host: str, port: int) -> Http:
    """`--http` overrides the address alone."""
    return evolve(configured, host=host, port=port) if configured else Http(host=host, port=port)
