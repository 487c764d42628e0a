"""The life of a lease. `Leases` owns every lease of a worker, and has no I/O and no clock.

A job is *waiting* while its try may not begin: for a backoff, a held kind, a limit, or to run alone. It
keeps its lease meanwhile, and so its place. Its next try runs here too, unless it is handed on.

No job runs beside its copy, since:
- the broker is told nothing about a job that is running, and only its slot can end that state;
- a try begins only on a lease that will outlast it;
- a job that is delivered again while it is here takes over the new lease, and is not begun twice.

None dies unrun, since a job is dead only once its record is exhausted, and only runs add to that.
"""

import math
from collections import Counter
from typing import Literal

from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.lease import Lease, State
from queen.supervisor.worker.settling.record import Record, Suspicion
from queen.supervisor.worker.taking.quarantine import Quarantine
from queen.supervisor.worker.taking.turns import Turns
from queen.supervisor.worker.taking.waiting_jobs import Line, WaitingJobs

Event = Literal["begin", "wait", "conclude", "hand on", "end"]
# Anything else is a fault in the worker.
TRANSITIONS: dict[State, dict[Event, State]] = {
    "delivered": {"begin": "running", "wait": "waiting", "conclude": "settling"},
    "waiting": {"begin": "running", "hand on": "leaving", "end": "gone"},
    "running": {"wait": "waiting", "conclude": "settling"},
    "settling": {"end": "gone"},
    "leaving": {"end": "gone"},
    "gone": {"end": "gone"},
}
# A lease outlasts a try's timeout, or a delay, by this much.
MARGIN = 2.0
# A job that could begin, and has found no free slot for this long, is better off with another worker.
LONGEST_NEGLECT = 2.0
# However many jobs wait, their leases are made long enough to need no more renewals than this.
RENEWALS_A_SECOND = 10
GLANCE = 0.01


class Leases:
    def __init__(self, settings: Settings, gates: Turns) -> None:
        self._tries, self._seconds, self._gates = settings.tries, settings.retry_after, gates
        self._has_one_slot = settings.concurrency == 1
        self._by_job: dict[str, Lease] = {}
        self.waiting, self._quarantine = WaitingJobs(gates), Quarantine(settings.concurrency)
        # Each with the time at which it began, oldest first.
        self.running: dict[Lease, float] = {}
        self.set_aside = Counter[tuple[str, str]]()
        # When a waiting job may next begin, and whether new jobs would only have to wait for it.
        self.ready_at, self.is_blocked = math.inf, False
        # A timeout that the lease cannot cover rests on renewals, which need less to be left.
        covers = 0 < settings.timeout < self._seconds
        self._needed = min(settings.timeout + MARGIN, self._seconds * 0.75) if covers else self._seconds / 4
        self._renew_below = max(self._seconds * 2 / 3, self._needed + self._seconds / 10)

    def receive(self, lease: Lease, now: float) -> Lease | None:
        """The lease, if a slot now has work with it: a try, or the verdict on a job that cannot have one."""
        delivery = lease.delivery
        if (present := self._by_job.get(delivery.key)) and not self._replace(present, lease):
            return None
        self._by_job[delivery.key] = lease
        if delivery.unreadable or lease.record.is_exhausted(self._tries):
            self._apply(lease, "conclude")
            return lease
        queue = delivery.job.queue
        if (
            not (self.is_blocked or (self.waiting.count and self._gates.governs(queue, lease.kind)))
            and lease.due_at <= now
            and self._suspicion(lease) == "none"
            and self._will_outlast_a_try(lease, now)
            and not self._gates.take_turn(queue, lease.kind, lease.record.is_on_last_try(self._tries))
        ):
            return self._begin(lease, now)
        self.wait(lease, lease.record, max(now, lease.due_at))
        return None

    def begin_waiting(self, now: float, queue_is_empty: bool) -> Lease | None:
        """The waiting job whose try begins now, if any."""
        heads = self.waiting.heads(now)
        self.ready_at, self.is_blocked = self.waiting.next_due_at, False
        waits = {line: self._gates.wait_for_turn(line.queue, line.kind, line.is_last) for line in heads}
        suspects = [lease for line, lease in heads.items() if line.suspicion == "strong" and not waits[line]]
        clearing = self._quarantine.is_clearing(
            now,
            waiting_since=suspects[0].due_at if suspects else None,
            running_since=next(iter(self.running.values()), None),
            queue_is_empty=queue_is_empty,
        )
        self.is_blocked = clearing
        for line, lease in heads.items():
            if waits[line]:
                self.ready_at = min(self.ready_at, now + waits[line])
            elif not self._quarantine.admits(line.suspicion, clearing, len(self.running)):
                continue
            elif not self._will_outlast_a_try(lease, now):
                self.is_blocked = True
            elif wait := self._gates.take_turn(line.queue, line.kind, line.is_last):
                self.ready_at = min(self.ready_at, now + wait)
            else:
                self.waiting.remove(lease)
                self.ready_at, self.is_blocked = now, clearing
                return self._begin(lease, now)
        if self.is_blocked:
            self.ready_at = min(self.ready_at, now + GLANCE)
        return None

    def wait(self, lease: Lease, record: Record, due_at: float) -> None:
        """For a job that is not running, or no longer is."""
        self._apply(lease, "wait")
        lease.record, lease.due_at = record, due_at
        queue, is_last = lease.delivery.job.queue, record.is_on_last_try(self._tries)
        self.waiting.add(lease, Line(queue, lease.kind, record.tries, is_last, self._suspicion(lease)))
        self.ready_at = min(self.ready_at, due_at)
        if self._gates.holds(queue, lease.kind):
            self.set_aside[queue, lease.kind] += 1

    def confirm(self, lease: Lease, record: Record, now: float) -> bool:
        """A job that was about to run has been kept waiting on the broker. False if it must wait again."""
        lease.record = record
        if record.is_exhausted(self._tries):
            self.conclude(lease)
        elif not self._will_outlast_a_try(lease, now):
            self.wait(lease, record, now)
        return lease.state != "waiting"

    def conclude(self, lease: Lease) -> None:
        """The job has succeeded, or is dead."""
        self._apply(lease, "conclude")

    def hand_on(self, now: float, everything: bool) -> list[Lease]:
        """The waiting jobs that go back to the broker, to run on any worker."""
        leases = self.waiting.all() if everything else self.waiting.free(now, LONGEST_NEGLECT)
        for lease in leases:
            self.waiting.remove(lease)
            self._apply(lease, "hand on")
        return leases

    def end(self, lease: Lease, delivery: Delivery) -> bool:
        """That delivery is over. False if the job has been delivered again, and needs its verdict again."""
        if lease.delivery is not delivery:
            return False
        if lease.state == "waiting":
            self.waiting.remove(lease)
        self._apply(lease, "end")
        if self._by_job.get(delivery.key) is lease:
            del self._by_job[delivery.key]
        return True

    def renewed(self, lease: Lease, delivery: Delivery, ends_at: float | None, now: float) -> None:
        """`ends_at` is None if the broker said that the lease has ended."""
        if lease.delivery is delivery:
            lease.is_lost, lease.renewed_at, lease.renewal_failures = ends_at is None, now, 0
            lease.ends_at = -math.inf if ends_at is None else max(lease.ends_at, ends_at)
            if lease.is_lost and lease.state == "waiting":
                self.end(lease, delivery)

    def not_renewed(self, lease: Lease, now: float, pause: float) -> None:
        lease.renewal_failures += 1
        lease.next_renewal_at = now + min(pause, self._seconds / 6)

    def renewals(self, now: float) -> tuple[list[tuple[Lease, int]], float]:
        """The leases to extend now, each by how many seconds, and when the next will be due."""
        due, soonest = [], math.inf
        for lease in self._by_job.values():
            at, seconds = lease.ends_at - self._renew_below, self._seconds
            if lease.state == "waiting" and lease.due_at > now + MARGIN / 2:
                # It outlasts the delay, and so this worker, and needs no care until then.
                at = max(at, lease.due_at - MARGIN / 2) if lease.ends_at > lease.due_at + MARGIN / 2 else now
                seconds = math.ceil(lease.due_at - now + MARGIN)
            elif lease.state == "waiting":
                seconds += self.waiting.count // RENEWALS_A_SECOND
            elif lease.state != "running" or lease.is_lost:
                continue
            if (at := max(at, lease.next_renewal_at)) <= now:
                due.append((lease, seconds))
            else:
                soonest = min(soonest, at)
        return due, soonest

    def _replace(self, present: Lease, new: Lease) -> bool:
        """The job is here already. True if the new lease starts afresh in its place."""
        old, delivery = present.delivery, new.delivery
        is_older = (delivery.number or 0, delivery.ends_at) < (old.number or 0, old.ends_at)
        if is_older and not (present.is_lost or present.state == "leaving"):
            return False
        if present.state in ("running", "settling"):
            present.delivery, present.ends_at, present.is_lost = delivery, delivery.ends_at, False
            return False
        if present.record > new.record:
            new.record, new.due_at = present.record, present.due_at
        self.end(present, old)
        return True

    def _will_outlast_a_try(self, lease: Lease, now: float) -> bool:
        """A broker that is slow to answer may never leave as much as is needed, so a new renewal will do."""
        left = lease.ends_at - now
        return left >= self._needed or (left > 0 and now - lease.renewed_at < MARGIN / 2)

    def _suspicion(self, lease: Lease) -> Suspicion:
        return "none" if self._has_one_slot else lease.record.suspicion(self._tries)

    def _begin(self, lease: Lease, now: float) -> Lease:
        suspicion = self._suspicion(lease)
        self._apply(lease, "begin")
        self.running[lease] = now
        lease.is_alone = self._has_one_slot or suspicion == "strong"
        if suspicion != "none":
            self._quarantine.running[lease] = suspicion
        return lease

    def _apply(self, lease: Lease, event: Event) -> None:
        was, lease.state = lease.state, TRANSITIONS[lease.state][event]
        if was == "running":
            del self.running[lease]
            self._quarantine.running.pop(lease, None)
