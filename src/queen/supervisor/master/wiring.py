"""The one place that makes the master's parts and joins them."""

import os
import time

from twisted.logger import globalLogPublisher

from queen.supervisor.control.server import ControlSocket
from queen.supervisor.master.beginning import Beginning
from queen.supervisor.master.bell import Bell
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.cpu import Cpu
from queen.supervisor.master.dead_letters import DeadLetterDesk
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.depths import Depths
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.findings import Findings
from queen.supervisor.master.fleet import Membership, RemoteStatus
from queen.supervisor.master.follower import Follower
from queen.supervisor.master.hand_backs import HandBacks
from queen.supervisor.master.kind_memory import KindMemory
from queen.supervisor.master.lifecycle import Master
from queen.supervisor.master.logs import LOGS, Notes
from queen.supervisor.master.maintenance import Maintenance
from queen.supervisor.master.memory import Memory
from queen.supervisor.master.notifier import Notifier
from queen.supervisor.master.options import Options
from queen.supervisor.master.orders import Orders
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.recorder import Recorder
from queen.supervisor.master.releases import Releases
from queen.supervisor.master.serving import Serving
from queen.supervisor.master.systemd import Systemd
from queen.supervisor.master.telemetry import TelemetryScans
from queen.supervisor.master.upgrade import Upgrade
from queen.supervisor.master.upkeep import StateUpkeep
from queen.supervisor.master.workers import Workers
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.reactor import IReactor
from queen.supervisor.state.reader import last_death
from queen.supervisor.state.reports import Reports
from queen.supervisor.state.status import Identity
from queen.supervisor.state.tallies import Tallies
from queen.supervisor.state.telemetry import TelemetryFiles
from queen.supervisor.state.worker_files import WorkerFiles


def assemble(reactor: IReactor, options: Options, begun: Beginning) -> Master:
    source, ownership, notebook, deployed, warnings, handover = begun
    # Before any timer: a step of the wall clock must not move a deadline.
    reactor.seconds = time.monotonic  # type: ignore[method-assign]
    directory, environ = ownership.directory, dict(os.environ)
    releases = Releases(deployed, notebook)
    orders = Orders(notebook, releases.deployed.config)
    config = orders.first_config
    hostname = os.uname().nodename.encode(errors="replace").decode()
    began = reactor.seconds() - (max(0, time.time() - ownership.started_at) if handover else 0)
    identity = Identity(ownership.instance_id, ownership.pid, hostname, ownership.started_at, began)
    LOGS.json = config.log_format == "json"
    globalLogPublisher.addObserver(LOGS.remember)  # type: ignore[arg-type]

    files, telemetry = WorkerFiles(directory, ownership.instance_id), TelemetryFiles(directory)
    reports = Reports(files)
    engine = Engine(reactor, config, reports, orders.standing.pauses)
    # First, because it takes systemd's variables out of `environ`.
    systemd = Systemd(reactor, engine, environ, ownership.pid)
    publisher = Publisher(reactor, engine, identity, directory)
    depths = Depths(reactor, engine, publisher)
    hand_backs = HandBacks(reactor, engine.policy, depths.broker_of, Tallies(directory))
    groups = Groups(reactor, environ, LOGS.worker_output, config.shutdown_grace)
    prefork = Prefork(reactor, groups)
    membership = Membership(reactor, engine, identity)
    remote = RemoteStatus(reactor, engine, membership)
    reader = SourceReader(reactor, groups, source, environ)
    deploys = Deploys(reactor, engine, reader, prefork, releases, orders)
    dead_letters = DeadLetterDesk(reactor, engine, publisher, groups, environ)
    upgrade = Upgrade(reactor, reader, releases, environ)
    commands = Commands(
        reactor, engine, deploys, orders, publisher, remote, dead_letters, upgrade, ownership.instance_id
    )
    follower = Follower(reactor, engine, releases, commands)
    socket = ControlSocket(reactor, directory, commands.by_name, commands.fence)
    notifier = Notifier(reactor, engine, hostname)

    master = Master(reactor, commands)
    # They start from the top and stop from the bottom, so all above `Workers` outlast the drain.
    for service in (
        notebook,
        notifier,
        Recorder(reactor, engine, directory, notifier.announce),
        Notes(source, warnings, directory.path, None if handover else last_death(directory)),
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
        Memory(engine.policy),
        Cpu(reactor, engine.policy),
        Maintenance(engine.policy),
        KindMemory(reactor, engine, notebook),
        Bell(reactor, engine, files),
        engine,
        groups.children,
        groups.watchdog,
        prefork,
        Workers(
            reactor, engine, groups, prefork, files, reports, telemetry, publisher, hand_backs, follower.admit
        ),
        deploys,
        membership,
        Findings(reactor, engine, membership, ownership.instance_id),
        reader,
        upgrade,
        Serving(reactor, options, begun, commands, lambda: engine.config),
        systemd,
    ):
        service.setServiceParent(master)  # type: ignore[no-untyped-call]
    if handover:
        for part in master.parts:
            part.take_over(handover)
    return master
