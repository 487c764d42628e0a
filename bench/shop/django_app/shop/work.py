"""What each kind of job does, whichever worker runs it."""

import contextlib
import http.client
import os
import time

from django.conf import settings
from django.db.models import F

from shop.models import Order, Stock

RELEASE = settings.RELEASE
PARTNER_ASKS_TO_WAIT = 1


class TooManyRequests(Exception):
    pass


def note(job, word):
    with open(RELEASE["journal"], "a") as journal:
        journal.write(f"{time.time():.4f} {job['id']} {os.getpid()} {word}\n")


def call(service):
    with contextlib.closing(http.client.HTTPConnection(RELEASE["services"])) as connection:
        connection.request("POST", f"/{service}")
        status = connection.getresponse().status
    if status == http.HTTPStatus.TOO_MANY_REQUESTS:
        raise TooManyRequests
    if status != http.HTTPStatus.OK:
        raise ConnectionError(f"The service answered {status}.")


STEPS = {
    "order": lambda job: Order.objects.create(job=job["id"], product=job["product"]),
    "mail": lambda job: call("mail"),
    "partner": lambda job: call("partner"),
    "stock": lambda job: Stock.objects.filter(id=job["product"]).update(syncs=F("syncs") + 1),
    "report": lambda job: Order.objects.count(),
}


def run(job, retry):
    """`retry` makes the exception by which this worker runs a job again after some seconds."""
    note(job, "began")
    try:
        if job["kind"] not in RELEASE["kinds"]:
            raise LookupError("This release has no such job.")
        if job["kind"] in RELEASE["broken"]:
            raise AttributeError("This release has a bug.")
        if job["bad"]:
            raise ValueError("This job's data makes no sense.")
        if step := STEPS.get(job["kind"]):
            step(job)
        time.sleep(job["seconds"])
    except TooManyRequests:
        note(job, "put_back")
    except Exception:
        note(job, "failed")
        raise
    else:
        note(job, "succeeded")
        return
    raise retry(PARTNER_ASKS_TO_WAIT)
