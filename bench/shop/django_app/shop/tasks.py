"""The shop as Django's own tasks."""

from django.tasks import task

from queen.supervisor.worker import Retry
from shop import work


def run(job):
    work.run(job, lambda seconds: Retry(after=seconds))


def enqueue(job):
    globals()[job["function"]].using(queue_name=job["queue"]).enqueue(job)


@task
def write_order(job):
    run(job)


@task
def send_mail(job):
    run(job)


@task
def call_partner(job):
    run(job)


@task
def resize_image(job):
    run(job)


@task
def sync_stock(job):
    run(job)


@task
def build_report(job):
    run(job)


if "voucher" in work.RELEASE["kinds"]:

    @task
    def issue_voucher(job):
        run(job)
