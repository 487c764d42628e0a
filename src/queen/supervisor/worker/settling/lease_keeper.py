"""Carries out what `Leases` decides, at the broker, in the notes and in the leases file. Any thread may call.

Slots only write down what they hold. `tend` is called often enough to find each lease before anything is
due, so a short job costs no thread switch.
"""

import threading
import time
from collections.abc import Container
from contextlib import suppress
from functools import partial

from queen.supervisor.worker import rules
from queen.supervisor.worker.broker.client import Broker, BrokerError, persist
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.log import log
from queen.supervisor.worker.reporting.report import Report
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.background import Background
from queen.supervisor.worker.settling.host_records import HostRecords
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.leases import MARGIN, Leases
from queen.supervisor.worker.settling.leases_file import LeasesFile
from queen.supervisor.worker.settling.notes import LIST_SECONDS, MOST_OPERATIONS, Notes, note_on
from queen.supervisor.worker.settling.record import BLANK, Record, guess_from_deliveries
from queen.supervisor.worker.settling.verdicts import give_verdict
from queen.supervisor.worker.stop import stop
from queen.supervisor.worker.taking.turns import Turns

# The records of waiting jobs are saved together, at most this often, in case their leases are lost.
SAVE_SECONDS = 5.0
# How long a worker that is leaving waits for calls that are under way.
LONGEST_STAY = 10.0


class LeaseKeeper:
    def __init__(self, settings: Settings, broker: Broker, turns: Turns, report: Report) -> None:
        self._tries, self._broker, self._turns, self._report = settings.tries, broker, turns, report
        self.leases, self.file = Leases(settings, turns), LeasesFile(settings)
        self._notes, self._background = Notes(broker, settings, report.complain), Background()
        self._on_host, self._lock = HostRecords(report.complain), threading.Lock()
        self._save_at = self._tend_at = 0.0
        # Nothing is due sooner than this after a job begins.
        self.period = min(1.0, settings.retry_after / 5)
        # A job on its last try that happens to be the only one running.
        self._only: Lease | None = None
        if self.file.inherited:
            self._notes.write(self.file.inherited)

    def receive(self, delivery: Delivery, kind: str) -> Lease | None:
        """The lease, if it is running or settling now."""
        noted, is_explained = self._notes.read(delivery)
        record, now = max(noted or BLANK, self._on_host.read(delivery)), time.monotonic()
        lease = Lease(delivery, kind, record, now + record.due_at - time.time() if record.due_at else now)
        lease.saved, lease.is_explained = noted, is_explained
        with self._lock:
            if begun := self.leases.receive(lease, now):
                self._list_as_running(lease)
            elif lease.state == "waiting":
                self._list_as_waiting(lease)
        return self._warn_of_start(lease) if begun and not is_explained else begun

    def begin_waiting(self, queue_is_empty: bool = False) -> Lease | None:
        if not (self.leases.waiting.count or self.leases.is_blocked):
            return None
        with self._lock:
            if lease := self.leases.begin_waiting(time.monotonic(), queue_is_empty):
                self._list_as_running(lease)
                self._tell_of_waiting()
        return self._warn_of_start(lease) if lease and not lease.is_explained else lease

    def wait_to_pop(self, queue: str) -> float:
        if not self._turns.is_limited(queue):
            return 0
        with self._lock:
            return self._turns.wait_to_pop(queue, self.leases.waiting.new_to(queue))

    def put_back(self, lease: Lease, record: Record, due_at: float) -> None:
        with self._lock:
            self.leases.wait(lease, record, due_at)
            self._on_host.write(lease.delivery, record)
            self._list_as_waiting(lease)

    def conclude(self, lease: Lease, verdict: Verdict, record: Record | None = None) -> bool:
        """False if the broker does not take the verdict. `record` is then noted, so its tries stay spent."""
        if lease.state == "running":
            with self._lock:
                self.leases.conclude(lease)
        self._on_host.write(lease.delivery, kept := record or lease.record)
        while True:
            delivery = lease.delivery
            taken = give_verdict(self._broker, delivery, verdict, lease.ends_at, self._report.complain)
            with self._lock:
                if self.leases.end(lease, delivery):
                    self.file.remove(lease, at_once=not taken)
                    if lease.saved and taken:
                        self._notes.forget(delivery)
                    break
        if taken and kept != BLANK:
            self._on_host.forget(delivery)
        if record and not taken:
            self._notes.write([note_on(delivery, record)])
        return taken

    def tend(self, now: float, everything: bool = False) -> float:
        """Start what is due, on other threads since the broker may be slow. Returns when more will be."""
        if now < self._tend_at and not everything:
            return self._tend_at
        with self._lock:
            if leaving := self.leases.hand_on(now, everything or stop.requested):
                self._background.add(object(), partial(self._hand_on, leaving))
            renewals, soonest = self.leases.renewals(now)
            self._tend_at = min(soonest, now + self.period)
            for lease, seconds in renewals:
                self._background.add(lease, partial(self._renew, lease, seconds))
            if now >= self._save_at and (self._notes.unwritten or self._unsaved()):
                self._save_at = now + SAVE_SECONDS
                self._background.add(self._notes, self._save_waiting)
            self.file.tidy()
            self._tell_of_waiting()
        self._background.start()
        return self._tend_at

    def hand_on_all(self) -> None:
        """Before the process ends."""
        give_up_at, self._save_at = time.monotonic() + LONGEST_STAY, 0
        self.tend(time.monotonic(), everything=True)
        while self._background.unfinished and time.monotonic() < give_up_at:
            time.sleep(0.005)
        with self._lock:
            self.file.close()

    def leave_notes(self, records: dict[Lease, Record]) -> float:
        """For jobs that will run until the process ends. Returns when they can be given back."""
        with self._lock:
            for lease, record in records.items():
                self.file.put(lease, note_on(lease.delivery, record), is_running=True)
                self._on_host.write(lease.delivery, record)
        self._notes.write(note_on(lease.delivery, record) for lease, record in records.items())
        return time.monotonic() + LIST_SECONDS * any(not lease.delivery.number for lease in records)

    def _list_as_running(self, lease: Lease) -> None:
        if lease.state != "running":
            return
        alone = lease.is_alone
        if not alone:
            # Whether that one ran alone decides if a death is its end.
            if (only := self._only) and only.state == "running":
                self._provide_for_death(only, alone=False)
            alone = len(self.leases.running) == 1 and lease.record.is_on_last_try(self._tries)
            self._only = lease if alone else None
        self._provide_for_death(lease, alone)

    def _list_as_waiting(self, lease: Lease) -> None:
        self.file.put(lease, note_on(lease.delivery, lease.record), is_running=False)
        self._tell_of_waiting()
        self._call_for_care()

    def _call_for_care(self) -> None:
        self._tend_at = 0
        self._report.needs_care.set()

    def _tell_of_waiting(self) -> None:
        waiting = self.leases.waiting
        self._report.count_waiting(waiting.count, waiting.held(), self.leases.set_aside)

    def _provide_for_death(self, lease: Lease, alone: bool) -> None:
        if_dead = lease.record.after_death(alone)
        self.file.put(lease, note_on(lease.delivery, if_dead), is_running=True)
        self._on_host.write(lease.delivery, lease.record, if_dead)

    def _warn_of_start(self, lease: Lease) -> Lease | None:
        """Nobody may be left to note a death, so it is noted beforehand. A first one proves nothing."""
        lease.is_explained = True
        if lease.state != "running":
            return lease
        record = lease.record
        alone = lease.is_alone and bool(record.shared_deaths or record.died_alone)
        if not self._save({lease: record.after_death(alone)}) and self._notes.is_refused:
            record = max(record, guess_from_deliveries(lease.delivery.number or 1, self._tries))
        with self._lock:
            if self.leases.confirm(lease, record, time.monotonic()):
                return lease
            self._list_as_waiting(lease)
        return None

    def _unsaved(self) -> dict[Lease, Record]:
        return {lease: lease.record for lease in self.leases.waiting.all() if lease.is_unsaved}

    def _save_waiting(self) -> None:
        with self._lock:
            records = self._unsaved()
        self._save(records)

    def _save(self, records: dict[Lease, Record], final: Container[Lease] = ()) -> bool:
        notes = [note_on(lease.delivery, record, lease in final) for lease, record in records.items()]
        if written := self._notes.write(notes):
            for lease, record in records.items():
                lease.saved, lease.saved_at = record, time.monotonic()
        return written

    def _hand_on(self, leases: list[Lease]) -> None:
        with suppress(BrokerError):
            persist(lambda _: self._give_back(leases), until=max(lease.ends_at for lease in leases))
        with self._lock:
            for lease in leases:
                self.leases.end(lease, lease.delivery)
            self.file.tidy()

    def _give_back(self, leases: list[Lease]) -> None:
        # Where deliveries are counted, even a blank note says that this one was no try.
        final = {each for each in leases if each.delivery.number and each.is_explained}
        records = {each: each.record for each in leases if each in final or each.is_unsaved}
        has_notes = self._save(records, final)
        if not (has_notes or self._notes.is_refused):
            raise BrokerError("the notes were not written")
        now = time.monotonic()
        # A lease that ends with its job's delay brings the job back on time, with no worker to hold it.
        late = [each for each in leases if each.ends_at > each.due_at + 2 * MARGIN and has_notes]
        going = [*{*late, *(each for each in leases if not now < each.due_at <= each.ends_at)}]
        listed = [each.saved_at for each in going if not each.delivery.number]
        time.sleep(max(0, max(listed, default=0) + LIST_SECONDS - now))
        for start in range(0, len(going), MOST_OPERATIONS):
            self._broker.give_back([each.delivery for each in going[start : start + MOST_OPERATIONS]])

    def _renew(self, lease: Lease, seconds: int) -> None:
        delivery, began = lease.delivery, time.monotonic()
        try:
            lasts = self._broker.extend(delivery, seconds, lease.renewal_failures)
        except BrokerError as error:
            pause = rules.retry_pause(lease.renewal_failures + 1, error.retry_after, rules.chance())
            with self._lock:
                self.leases.not_renewed(lease, time.monotonic(), pause)
            if lease.renewal_failures == 1 and lease.state == "running":
                log(f"cannot renew the lease of {delivery.job}, still trying: {error}")
        else:
            if not lasts and lease.state == "running":
                log(f"the lease of {delivery.job} has expired, so the job will be delivered again")
            with self._lock:
                self.leases.renewed(lease, delivery, began + seconds if lasts else None, time.monotonic())
        self._call_for_care()
