"""queen-worker: runs one Python function on the jobs of a queue. An application imports only these names."""

import sys
from contextlib import suppress

from queen.supervisor.worker.hooks import around_job, job_name, on_exit, on_failure, on_start
from queen.supervisor.worker.job import GiveUp, Job, JobTimeout, Postpone, Retry, current_job

__all__ = [
    "GiveUp",
    "Job",
    "JobTimeout",
    "Postpone",
    "Retry",
    "around_job",
    "current_job",
    "job_name",
    "on_exit",
    "on_failure",
    "on_start",
]

if "django" in sys.modules:
    with suppress(ImportError):  # Before Django 6.
        from queen.supervisor.worker.integrations import django_immediate  # noqa: F401
