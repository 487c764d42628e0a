"""What follows from a try that raised: the job's fate, the log and the application's hooks."""

import logging
import time
import traceback
from typing import NamedTuple

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.broker.client import Broker
from queen.supervisor.worker.integrations import sentry
from queen.supervisor.worker.integrations.secrets import without_application_secrets
from queen.supervisor.worker.job import GiveUp, Job, JobTimeout, Postpone, Retry
from queen.supervisor.worker.log import log
from queen.supervisor.worker.reporting.kinds import Outcome
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.running.run import Run
from queen.supervisor.worker.running.runner import Runner
from queen.supervisor.worker.settings import Settings
from queen.supervisor.worker.settling.record import Record

LOGGER = "queen.worker"
LONGEST_ERROR = 2000


class Judgement(NamedTuple):
    outcome: Outcome
    record: Record
    delay: float
    # What the broker is told, if the job leaves this worker now.
    verdict: Verdict

    @property
    def fate(self) -> str:
        if self.outcome.dead:
            return "is dead-lettered"
        return f"will be retried in {self.delay:.1f} s" if self.delay else "will be retried"


class _Fallback(logging.Handler):
    """Writes to stderr for an application that has no handler of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        logger = logging.getLogger(LOGGER)
        if logger.handlers == [self] and not (
            logger.propagate and logger.parent and logger.parent.hasHandlers()
        ):
            log(self.format(record))


class Failures:
    def __init__(self, settings: Settings, broker: Broker, runner: Runner) -> None:
        self._settings, self._broker, self._runner = settings, broker, runner
        self._logger = logging.getLogger(LOGGER)
        self._logger.addHandler(_Fallback())

    def judge(self, run: Run, error: BaseException, backs_off: bool = True) -> Judgement:
        record, settings = run.lease.record, self._settings
        if isinstance(error, Postpone):
            postponed = record.postponed(time.time() + error.after)
            return Judgement(Outcome(put_back=True), postponed, error.after, Verdict("retry"))
        reason = error.reason if isinstance(error, Retry) else error
        dead = isinstance(error, GiveUp) or record.is_on_last_try(settings.tries)
        failed = dead or reason is not None
        if isinstance(error, Retry):
            delay = error.after
        else:
            delay = rules.backoff(settings.backoff, record.tries + 1, rules.chance()) if backs_off else 0
        text = self._describe(reason or error) if failed else ""
        missed = not (record.has_failed if failed else record.tries)
        words = str(error) if isinstance(error, JobTimeout) else text
        return Judgement(
            Outcome(failed=failed, put_back=not failed, dead=dead, missed=missed, error=text),
            record.after_try(failed, time.time() + delay),
            delay,
            rules.dead_letter(run.job.name, words) if dead else Verdict("retry", words),
        )

    def refuse(self, run: Run) -> Judgement:
        """For a job that cannot have a try."""
        record = run.lease.record
        words = run.lease.delivery.unreadable or rules.exhausted_error(
            record.died_alone, self._settings.tries
        )
        run.context.run(sentry.enter, run.job)
        run.context.run(self.log_error, "%s is dead-lettered without running: %s", str(run.job), words)
        outcome = Outcome(dead=True, missed=not record.has_failed, error=words)
        return Judgement(outcome, record, 0, rules.dead_letter(run.job.name, words))

    def tell(self, run: Run, error: BaseException, judgement: Judgement) -> None:
        """To `logging` and Sentry, and then to the hooks, all in the try's context."""
        if not judgement.outcome.failed:
            return
        job, context = run.job, run.context.copy()  # A job that is stuck is still inside its own.
        words = "%s failed on try %d and %s"
        context.run(self.log_error, words, str(job), job.attempt, judgement.fate, error=error)
        for hook in hooks.at_failure:
            try:
                self._runner.call_hook(context, hook, job, error)
            except BaseException as fault:
                context.run(self.log_error, "an on_failure hook failed", error=fault)

    def log_error(self, message: str, *arguments: object, error: BaseException | None = None) -> None:
        self._logger.disabled = False  # dictConfig disables the loggers that it does not name.
        try:
            self._logger.error(message, *arguments, exc_info=error)
            sentry.capture(message, arguments, error)
        except Exception as fault:  # A handler or a filter of the application's.
            log(f"{message % arguments}: {error!r}; logging that raised {fault!r}")

    def _describe(self, error: BaseException) -> str:
        text = "".join(traceback.format_exception_only(error)).strip()
        text = self._broker.without_secrets(text.removeprefix(f"{Job.__module__}."))
        text = without_application_secrets(text)[:LONGEST_ERROR]
        # The text travels as UTF-8 and may be stored where NUL is not allowed.
        return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
