"""The one place that makes the master's parts and joins them."""

import gc
import os
import time
from collections.abc import Callable

from attrs import evolve
from twisted.internet import reactor as installed
from twisted.internet.defer import Deferred
from twisted.logger import Logger, globalLogPublisher

from queen.supervisor import __version__
from queen.supervisor.config.load import Loaded
from queen.supervisor.config.model import Http
from queen.supervisor.config.source import Source
from queen.supervisor.control.server import ControlSocket
from queen.supervisor.master.commands import Commands
from queen.supervisor.master.control_requests import ControlRequests
from queen.supervisor.master.deploys import Deploys
from queen.supervisor.master.depths import Depths
from queen.supervisor.master.engine import Engine
from queen.supervisor.master.exporter import SourceReader
from queen.supervisor.master.fleet import Membership, RemoteStatus
from queen.supervisor.master.lifecycle import Master, Step
from queen.supervisor.master.logs import LOGS, log_note
from queen.supervisor.master.memory import Memory
from queen.supervisor.master.options import Options
from queen.supervisor.master.publisher import Publisher
from queen.supervisor.master.runtimes import Runtimes
from queen.supervisor.master.systemd import Systemd
from queen.supervisor.master.upkeep import Upkeep
from queen.supervisor.master.workers import Workers
from queen.supervisor.policy.actions import Drain, Kill, Note, ReadDepth, RollEnded, Start
from queen.supervisor.policy.supervision import Supervision
from queen.supervisor.processes.cgroup import ContainerMemory
from queen.supervisor.processes.children import Children
from queen.supervisor.processes.groups import Groups
from queen.supervisor.processes.prefork import Prefork
from queen.supervisor.reactor import Reactor
from queen.supervisor.state.locks import Ownership
from queen.supervisor.state.status import Identity
from queen.supervisor.state.telemetry import TelemetryFiles
from queen.supervisor.state.worker_files import WorkerFiles

# How long a shutdown waits for the broker to take our last words.
FAREWELL_SECONDS = 1

log = Logger()


def assemble(options: Options, source: Source, loaded: Loaded, ownership: Ownership) -> Master:
    reactor: Reactor = installed
    # Before any timer: a step of the wall clock must not move a deadline.
    reactor.seconds = time.monotonic
    directory, environ = ownership.directory, dict(os.environ)
    config = evolve(loaded.config, state_directory=directory.path)
    hostname = os.uname().nodename.encode(errors="replace").decode()
    identity = Identity(
        ownership.instance_id, ownership.pid, hostname, ownership.started_at, reactor.seconds()
    )
    LOGS.json = config.log_format == "json"
    globalLogPublisher.addObserver(LOGS.remember)  # type: ignore[arg-type]

    systemd = Systemd(reactor, environ, ownership.pid)
    files, telemetry = WorkerFiles(directory, ownership.instance_id), TelemetryFiles(directory)
    policy = Supervision(config, lambda worker: files.read_report(worker.id), reactor.seconds())
    engine = Engine(reactor, policy)
    publisher = Publisher(engine, directory, identity)
    children = Children(reactor)
    groups = Groups(reactor, children, environ, LOGS.worker_output, config.shutdown_grace)
    prefork = Prefork(reactor, groups)
    workers = Workers(engine, groups, prefork, files, telemetry, publisher.workers_changed)
    depths = Depths(engine, publisher.depth_changed, publisher.workers_changed)
    runtimes, memory = Runtimes(engine, telemetry), Memory(engine, ContainerMemory())
    membership = Membership(engine, identity)
    remote = RemoteStatus(engine, membership)
    reader = SourceReader(reactor, groups, source, environ)
    deploys = Deploys(engine, reader, prefork)
    commands = Commands(engine, deploys, publisher, remote, ownership.instance_id)
    socket = ControlSocket(reactor, directory, commands)
    upkeep = Upkeep(engine, ownership, files, socket, commands, deploys, reader.has_export())
    requests = ControlRequests(ownership, commands, upkeep.is_trusted)

    engine.on(Start, workers.start)
    engine.on(Drain, workers.drain)
    engine.on(Kill, workers.kill)
    engine.on(ReadDepth, depths.read)
    engine.on(RollEnded, deploys.roll_ended)
    engine.on(Note, log_note)
    engine.on(Note, lambda _: publisher.workers_changed())
    engine.before_tick += [upkeep.check, requests.poll, memory.check]
    engine.on_config += [depths.configure, membership.refresh, publisher.start, runtimes.start]
    engine.on_config.append(lambda: groups.set_grace(policy.config.shutdown_grace))
    commands.on_state += [depths.configure, membership.refresh]
    deploys.on_begin.append(systemd.reloading)
    deploys.on_end.append(systemd.ready)
    publisher.listeners += [remote.published, systemd.published]
    publisher.extras.update(
        endpoints=depths.endpoints,
        scaled=lambda: {name: {"min": least, "max": most} for name, (least, most) in deploys.scaled.items()},
        log_lines_dropped=lambda: LOGS.writer.dropped,
    )

    serving: list[Callable[[], object]] = []
    if http := _http_settings(options, config.http):
        # Only a master that serves HTTP pays for these imports.
        from queen.supervisor.web.service import Web

        web = Web(reactor, http, ownership, commands, LOGS.recent, lambda: bool(policy.config.remote_status))
        publisher.listeners.append(web.published)
        serving.append(web.start)

    def announce() -> None:
        message = "queen-supervisor {version} (pid {own_pid}) runs {source}, with its state in {state}"
        log.info(
            message,
            event="started",
            version=__version__,
            own_pid=identity.pid,
            source=source,
            state=directory.path,
        )
        for warning in loaded.warnings:
            log.warn("{text}", text=warning, event="config_warning")

    starting: list[Callable[[], object]] = [
        _calm_the_collector,
        announce,
        files.clear,
        children.install,
        groups.watchdog.start,
        socket.listen,
        depths.configure,
        publisher.start,
        deploys.boot_fork_servers,
        membership.refresh,
        runtimes.start,
        engine.start,
        *serving,
        systemd.ready,
    ]
    stopping = [
        Step(reader.stop),
        Step(depths.stop),
        Step(membership.stop),
        Step(lambda: _until(engine, lambda: workers.all_gone)),
        Step(prefork.close),
        Step(groups.watchdog.stop, FAREWELL_SECONDS),
        Step(engine.stop),
        Step(runtimes.stop),
        Step(publisher.stop),
        Step(socket.close),
        Step(membership.finished, FAREWELL_SECONDS),
        Step(remote.finished, FAREWELL_SECONDS),
        # The lock goes with the process.
    ]
    return Master(engine, commands, starting, stopping, lambda: upkeep.state_failed)


def _calm_the_collector() -> None:
    # What has been imported lives for ever, so the collector need not spend 30 ms on it each time.
    gc.freeze()
    # By default, starting a few thousand workers would set off a full collection.
    gc.set_threshold(2000, 10, 100)


def _http_settings(options: Options, configured: Http | None) -> Http | None:
    """`--http` overrides the address alone."""
    if options.http is None:
        return configured
    host, port = options.http
    return Http(host=host, port=port, token_file=configured.token_file if configured else None)


def _until(engine: Engine, condition: Callable[[], bool]) -> Deferred[None]:
    met: Deferred[None] = Deferred()

    def check() -> None:
        if not met.called and condition():
            met.callback(None)

    engine.after_pass.append(check)
    check()
    return met
