"""What follows from a try that raised: the verdict, the log and the application's hooks."""

import logging
import sys
import traceback
from typing import NamedTuple

from queen.supervisor.worker import hooks, rules
from queen.supervisor.worker.integrations.secrets import without_application_secrets
from queen.supervisor.worker.job import CURRENT, GiveUp, Job, JobTimeout, Retry
from queen.supervisor.worker.log import log
from queen.supervisor.worker.parts import Parts
from queen.supervisor.worker.reporting.report import Outcome
from queen.supervisor.worker.rules import Verdict
from queen.supervisor.worker.running.runner import Runner
from queen.supervisor.worker.settling.lease import Lease, chance

LOGGER = "queen.worker"
LONGEST_ERROR = 2000


class Judgement(NamedTuple):
    verdict: Verdict
    outcome: Outcome
    delay: float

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
    def __init__(self, parts: Parts, runner: Runner) -> None:
        self._parts, self._runner = parts, runner
        self._logger = logging.getLogger(LOGGER)
        self._logger.addHandler(_Fallback())

    def judge(self, lease: Lease, error: BaseException) -> Judgement:
        settings = self._parts.settings
        reason = error.reason if isinstance(error, Retry) else error
        text = self._describe(reason or error)
        verdict = rules.verdict_after_failing(text, lease.attempt, settings.tries)
        if isinstance(error, GiveUp) or verdict.status == "dlq":
            judgement = Judgement(Verdict("dlq", text), Outcome(error=text, dead=True), 0)
        elif isinstance(error, Retry):
            judgement = Judgement(verdict, Outcome(error=text if reason else None), error.after)
        else:
            delay = rules.backoff(settings.backoff, lease.job.attempt, chance())
            judgement = Judgement(verdict, Outcome(error=text), delay)
        if isinstance(error, JobTimeout):
            return judgement._replace(verdict=Verdict(judgement.verdict.status, str(error)))
        return judgement

    def tell(self, job: Job, error: BaseException, judgement: Judgement) -> None:
        """To `logging` and Sentry, and then to the hooks."""
        if judgement.outcome.error is None:
            return
        mark = CURRENT.set(job)
        self.log_error("%s failed on try %d and %s", str(job), job.attempt, judgement.fate, error=error)
        for hook in hooks.at_failure:
            try:
                self._runner.call_hook(hook, job, error)
            except BaseException as fault:
                self.log_error("an on_failure hook failed", error=fault)
        CURRENT.reset(mark)

    def log_error(self, message: str, *arguments: object, error: BaseException | None = None) -> None:
        self._logger.disabled = False  # dictConfig disables the loggers that it does not name.
        try:
            self._logger.error(message, *arguments, exc_info=error)
            # From version 3 it makes no event of a record. Earlier ones drop the duplicate.
            if error and (sentry := sys.modules.get("sentry_sdk")):
                sentry.capture_exception(error)
        except Exception as fault:  # A handler or a filter of the application's.
            log(f"{message % arguments}: {error!r}; logging that raised {fault!r}")

    def _describe(self, error: BaseException) -> str:
        text = "".join(traceback.format_exception_only(error)).strip()
        text = self._parts.broker.without_secrets(text.removeprefix(f"{Job.__module__}."))
        text = without_application_secrets(text)[:LONGEST_ERROR]
        # The text travels as UTF-8 and may be stored where NUL is not allowed.
        return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
