"""The shop as one plain function for queen-worker, pushed to over HTTP."""

import functools
import os

from queen.supervisor import worker
from shop import work

# As the django.tasks backend has.
PARTITIONS_A_KIND = 64


def handle(job):
    work.run(job, lambda seconds: worker.Retry(after=seconds))


# The first release has no names.
if hasattr(worker, "job_name"):
    worker.job_name(lambda job: job["function"])


@functools.cache
def broker():
    import httpx  # which workers need not load

    return httpx.Client(base_url=os.environ["QUEEN_URL"], trust_env=False, timeout=60)


def enqueue(job):
    partition = f"{job['kind']}-{int(job['id'].rpartition('-')[2]) % PARTITIONS_A_KIND}"
    item = {"queue": job["queue"], "partition": partition, "payload": job, "transactionId": job["id"]}
    broker().post("/api/v1/push", json={"items": [item]}).raise_for_status()
