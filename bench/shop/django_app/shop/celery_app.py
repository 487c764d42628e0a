"""The shop as Celery's tasks, one for each kind."""

import celery
import django
from django.conf import settings

django.setup()
from shop import work  # noqa: E402

app = celery.Celery("shop", broker=settings.RELEASE["broker"])
# As queen-worker's defaults: three tries, 4 s and then 8 s apart.
RETRIES = {"autoretry_for": (Exception,), "max_retries": 2, "retry_backoff": 4, "retry_jitter": False}


class Journaled(celery.Task):
    def on_failure(self, error, task_id, arguments, keywords, info):
        work.note(arguments[0], "dead")


def run(task, job):
    work.run(job, lambda seconds: task.retry(countdown=seconds))


options = RETRIES if settings.RELEASE["retries"] else {}
TASKS = {
    kind: app.task(run, name=f"shop.{kind}", base=Journaled, bind=True, **options)
    for kind in settings.RELEASE["kinds"]
}


def enqueue(job):
    TASKS[job["kind"]].delay(job)
