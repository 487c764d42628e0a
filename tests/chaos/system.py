"""The system under a chaos run, and the faults that can be dealt to it."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

import psutil

from tests.support.broker import ChosenBroker
from tests.support.gateway import Gateway
from tests.support.master import Master, is_alive, pool, write_config

QUEUES = ("spawned", "forked", "urgent")
PROCESS_LIMIT = 10
TRIES = 6


class System:
    def __init__(self, folder, stack, chance, lease):
        self.folder, self.lease, self._stack, self._chance = Path(folder), lease, stack, chance
        self.broker = stack.enter_context(ChosenBroker())
        self.gateways = [stack.enter_context(Gateway(self.broker.url)) for _ in range(2)]
        self.masters, self.killed, self.outages, self.exit_statuses = [], set(), [], []
        self.takes_pushes = True
        shutil.copy(Path(__file__).with_name("job.py"), folder)
        self._configure()
        self._start_master()

    @property
    def master(self):
        return self.masters[-1]

    def pending(self):
        return sum(self.broker.depth(queue, "test")["pending"] for queue in QUEUES)

    def dead_letters(self):
        """The id of each one's job."""
        return [row["data"]["id"] for queue in QUEUES for row in self.broker.dead_letters(queue)]

    def live_workers(self):
        """Those of the present master that all existed at one moment, by the kernel's account."""
        master, found = self.master, []
        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(master.pid).children(recursive=True):
                is_server = process.ppid() == master.pid and "QUEEN_FORK_SERVER" in process.environ()
                if not is_server and any("queen-worker" in word for word in process.cmdline()):
                    found.append(process.pid)
        return [pid for pid in found if is_alive(pid)]

    def stop(self):
        self.master.do("terminate", "--wait")
        self.exit_statuses.append(self.master.exit_status())

    # The faults. Each one that has an end is a generator, which yields how long it lasts.

    def kill_a_worker(self):
        self.killed.update(self._signal_a_worker(signal.SIGKILL))

    def stop_a_worker(self):
        self._signal_a_worker(signal.SIGTERM)

    def fail_an_endpoint(self):
        gateway = self._chance.choice(self.gateways)
        self._chance.choice((gateway.refuse, gateway.hang))()
        yield self._chance.uniform(0.3, 2)
        gateway.restore()

    def fail_every_endpoint(self, seconds=None):
        began = time.monotonic()
        for gateway in self.gateways:
            gateway.refuse()
        yield seconds or self._chance.uniform(0.3, 1)
        for gateway in self.gateways:
            gateway.restore()
        self.outages.append((began, time.monotonic()))

    def outlast_the_lease(self):
        return self.fail_every_endpoint(self.lease + 2)

    def fail_the_dependency(self):
        (self.folder / "down").touch()
        yield self._chance.uniform(1, 3)
        (self.folder / "down").unlink()

    def slow_the_commits(self):
        self.broker.set_conditions(commit_seconds=self._chance.uniform(0.1, 0.4))
        yield self._chance.uniform(0.5, 2)
        self.broker.set_conditions(commit_seconds=0)

    def press_the_brokers_memory(self):
        percent = self._chance.choice((85, 95))
        self.broker.set_conditions(memory_percent=percent)
        self.takes_pushes = percent < 90
        yield self._chance.uniform(1, 2)
        self.broker.set_conditions(memory_percent=0)
        self.takes_pushes = True

    def freeze_the_broker(self):
        self.takes_pushes = False
        os.kill(self.broker.pid, signal.SIGSTOP)
        yield self._chance.uniform(0.3, 1)
        os.kill(self.broker.pid, signal.SIGCONT)
        self.takes_pushes = True

    def crash_the_brokers_database(self):
        began, self.takes_pushes = time.monotonic(), False
        with self.broker.postgres.crashed():
            yield self._chance.uniform(0.5, 2)
        self.takes_pushes = True
        self.outages.append((began, time.monotonic()))

    def pause(self):
        self.master.do("pause")
        yield self._chance.uniform(0, 1)
        self.master.do("continue")

    def reload(self):
        self._configure()
        self.master.signal(signal.SIGHUP)

    def terminate_the_master(self):
        self.stop()
        self._start_master()

    def kill_the_master(self):
        self.master.signal(signal.SIGKILL)
        self.master.exit_status()
        self._start_master()

    def _signal_a_worker(self, number):
        workers = self.live_workers()
        chosen = self._chance.sample(workers, 1) if workers else []
        for pid in chosen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return chosen

    def _configure(self):
        shared = {
            "timeout": 2,
            "retry_after": self.lease,
            "tries": TRIES,
            "backoff": 1,
            "max_jobs": 1000,
            "max_processes": 4,
            "restart_backoff_max": 2,
            "env": {"RELEASE": str(self._chance.random())},
        }
        command = ["queen-worker", "job:handle"]
        pools = {
            "spawned": pool(command, queues=QUEUES[:1], **shared),
            "forked": pool(command, queues=QUEUES[1:], prefork=True, min_processes=0, **shared),
        }
        urls = [gateway.url for gateway in self.gateways]
        write_config(self.folder, urls, pools, process_limit=PROCESS_LIMIT, shutdown_grace=30)

    def _start_master(self):
        self.masters.append(self._stack.enter_context(Master(self.folder)).until_started())
