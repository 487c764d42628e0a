"""Models of the two workers that users have: Laravel's and `queen-worker`."""

from abc import ABC, abstractmethod
from typing import Protocol

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.actions import Start
from queen.supervisor.policy.observations import Activity, Exit, Report
from queen.supervisor.simulation.clock import Clock
from queen.supervisor.simulation.conduct import Conduct, SetAside
from queen.supervisor.simulation.master import LATENCY
from queen.supervisor.simulation.queues import Message, Queue
from queen.supervisor.simulation.tries import Try

# What `queen-worker` waits before each further try, unless the pool says otherwise.
USUAL_BACKOFFS = (2.5, 8)
# It gives a job that is due back to the broker, if it has had no slot for it in this long.
PASS_ON_SECONDS = 2


class Host(Protocol):
    clock: Clock
    # Whether Laravel has the provider, through which the master wakes an idle worker.
    provider: bool

    def run_try(self, attempt: Try) -> None:
        """Call the worker's `finish` when it ends."""

    def job_moved(self, message: Message, how: str) -> None: ...

    def worker_exited(self, id: int, exit: Exit) -> None: ...


class Process(ABC):
    def __init__(self, start: Start, pool: Pool, queues: list[Queue], conduct: Conduct, host: Host) -> None:
        self.start, self.pool, self.born = start, pool, host.clock.now
        self.running: list[Try] = []
        # The jobs whose leases it holds while they do not run.
        self.kept: list[Message] = []
        # Its seconds in finished tries, and the work that they needed, had nothing slowed them.
        self.worked = self.ran = 0.0
        self.jobs, self.gone = 0, False
        self._queues, self._conduct, self._host, self._clock = queues, conduct, host, host.clock
        self._activity: Activity = "starting"
        self._since, self._paused_until, self._leaving = 0.0, 0.0, False
        self._report: Report | None = None

    def report(self, timeout: float) -> Report:
        if self._report is None:
            activity = "busy" if self.running else self._activity
            since = self.running[0].began if self.running else self._since
            details = self._conduct.details(self.running, self.kept)
            self._report = Report(activity, since, self.jobs, self.worked, timeout, details)
        return self._report

    def booted(self) -> None:
        self._activity, self._since, self._report = "idle", self._clock.now, None
        self.take()

    def take(self) -> None:
        """Begin as many jobs as it can."""
        self._stop_waiting()
        while not self._leaving and self._has_room():
            if not (message := self._next_job()):
                if self._paused_until <= self._clock.now:
                    self._wait_for_a_job()
                return
            self._report = None
            if 0 < self._tries(message) <= message.attempts:
                self._conduct.died_unrun(message)
                self._close(message, "dead")
            else:
                self._consider(message)

    def finish(self, attempt: Try) -> None:
        message, how, now = attempt.message, attempt.ending.how, self._clock.now
        if how == "killed":
            self._host.job_moved(message, how)
            self.exit(Exit(-11))
            return
        self.running.remove(attempt)
        self.jobs, self.ran = self.jobs + 1, self.ran + attempt.work
        self.worked, self._since, self._report = self.worked + now - attempt.began, now, None
        message.attempts -= how == "postponed"
        dead = how != "succeeded" and self._is_fatal(how) and 0 < self._tries(message) <= message.attempts
        self._conduct.ended(attempt, dead=dead)
        if how == "succeeded":
            self._close(message, how)
        else:
            message.failures += how in ("failed", "timed_out")
            self._host.job_moved(message, how)
            if dead:
                self._close(message, "dead")
            else:
                self._try_later(attempt)
        self._go_on(attempt)
        message.queue.offer()

    def drain(self) -> None:
        self._leaving = True
        self._stop_waiting()
        if not self.running:
            self._clock.after(0, self.exit, Exit(0))

    def exit(self, exit: Exit) -> None:
        """What it held goes back to the broker, as the master would hand it back."""
        if self.gone:
            return
        self.gone = self._leaving = True
        self._stop_waiting()
        for message in [*(each.message for each in self.running), *self.kept]:
            self._clock.after(max(LATENCY, message.due - self._clock.now), message.queue.hand_back, message)
        self._host.worker_exited(self.start.worker, exit)

    def _tries(self, message: Message) -> int:
        return self.pool.tries if message.job.tries is None else message.job.tries

    def _has_room(self) -> bool:
        return len(self.running) < self.pool.concurrency

    def _next_job(self) -> Message | None:
        for queue in self._queues if self._paused_until <= self._clock.now else ():
            if queue.waiting and (pause := self._conduct.pause(queue.name)):
                self._paused_until = self._clock.now + pause
                self._clock.after(pause, self.take)
            elif message := queue.lease():
                return message
        return None

    def _consider(self, message: Message) -> None:
        last_try = self._tries(message) == message.attempts + 1
        if (aside := self._conduct.choose(message, last_try=last_try)) is not None:
            self._set_aside(message, aside)
            return
        message.attempts += 1
        self.running.append(attempt := Try(message, self.start, self._clock.now))
        self._conduct.began(attempt)
        self._host.run_try(attempt)

    def _close(self, message: Message, how: str) -> None:
        message.queue.acknowledge(message)
        self._host.job_moved(message, how)

    def _go_on(self, after: Try) -> None:
        self._leaving = self._leaving or self.jobs == self.pool.max_jobs
        if self._leaving and not self.running:
            self._activity, self._report = "stopping", None
            self.exit(Exit(0))
        elif self.pool.rest:
            self._stop_waiting()
            self._clock.after(self.pool.rest, self.take)
        else:
            self.take()

    def _wait_for_a_job(self) -> None:
        for queue in self._queues:
            queue.takers[self._offered] = None

    def _stop_waiting(self) -> None:
        for queue in self._queues:
            queue.takers.pop(self._offered, None)

    @abstractmethod
    def _offered(self) -> None:
        """A job has become free while it was waiting for one."""

    @abstractmethod
    def _is_fatal(self, how: str) -> bool:
        """Whether a last try that ends so is the job's end."""

    @abstractmethod
    def _try_later(self, attempt: Try) -> None: ...

    @abstractmethod
    def _set_aside(self, message: Message, aside: SetAside) -> None: ...


class PythonWorker(Process):
    """It long-polls. A job that must wait keeps its lease and its place, but no slot."""

    def _offered(self) -> None:
        self.take()

    def _is_fatal(self, how: str) -> bool:
        return how != "postponed"

    def _next_job(self) -> Message | None:
        if self.kept and (due := [each for each in self.kept if each.due <= self._clock.now]):
            self.kept.remove(message := min(due, key=lambda each: each.failures))
            return message
        return super()._next_job()

    def _try_later(self, attempt: Try) -> None:
        delays, delay = self.pool.backoffs or USUAL_BACKOFFS, attempt.ending.delay
        self._keep(attempt.message, delays[: attempt.message.attempts or 1][-1] if delay is None else delay)

    def _set_aside(self, message: Message, aside: SetAside) -> None:
        self._keep(message, max(aside.seconds, LATENCY))

    def _keep(self, message: Message, seconds: float) -> None:
        message.due = self._clock.now + seconds
        self.kept.append(message)
        self._clock.after(seconds, self._take_or_pass_on, message)

    def _take_or_pass_on(self, message: Message) -> None:
        self.take()
        if self.gone or message.due > self._clock.now or message not in self.kept:
            return
        if self._clock.now - message.due < PASS_ON_SECONDS or self._conduct.is_held(message):
            self._clock.after(PASS_ON_SECONDS, self._take_or_pass_on, message)
        else:
            self.kept.remove(message)
            self._conduct.forget(message)
            self._report = None
            message.queue.hand_back(message)


class LaravelWorker(Process):
    """With no job it sleeps, or until it is woken. A job that must wait goes to the back of its partition."""

    # When it last found no job, and until when it is busy with one that it did not run.
    _polled_at = _occupied_until = 0.0

    def _wait_for_a_job(self) -> None:
        self._polled_at = self._clock.now
        super()._wait_for_a_job()

    def _offered(self) -> None:
        """Its empty polls are not played out. Unless one is woken, the first to poll gets the job."""
        self._stop_waiting()
        asleep = self.pool.sleep and (self._polled_at - self._clock.now) % self.pool.sleep
        if self._host.provider:
            self._clock.after(min(asleep, 2 * LATENCY), self.take)
            return
        self._clock.after(asleep, self.take)
        for queue in self._queues:
            self._clock.after(0, queue.offer)

    def _is_fatal(self, how: str) -> bool:
        """A job that was released on its last try dies when it next comes."""
        return how in ("failed", "timed_out")

    def _has_room(self) -> bool:
        return not self.running and not self.kept and self._clock.now >= self._occupied_until

    def _try_later(self, attempt: Try) -> None:
        if attempt.ending.how == "timed_out":
            self.kept.append(attempt.message)
        else:
            delay = attempt.ending.delay
            self._release(attempt.message, self.pool.backoff if delay is None else delay)

    def _go_on(self, after: Try) -> None:
        if after.ending.how == "timed_out":
            self._activity, self._report = "stopping", None
            self.exit(Exit(-9, "timeout"))
        else:
            super()._go_on(after)

    def _set_aside(self, message: Message, aside: SetAside) -> None:
        if aside.in_hand:
            self.kept.append(message)
            self._clock.after(max(aside.seconds, LATENCY), self._consider_again)
        else:
            self._occupied_until = self._clock.now + LATENCY
            self._clock.after(LATENCY, self.take)
            self._host.job_moved(message, "set_aside")
            self._release(message, aside.seconds)

    def _consider_again(self) -> None:
        if not self._leaving:
            self._report = None
            self._consider(self.kept.pop())

    def _release(self, message: Message, delay: float) -> None:
        message.queue.acknowledge(message)
        message.due = self._clock.now + delay
        self._clock.after(delay, message.queue.push, message)
