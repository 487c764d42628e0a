"""The web tier: it enqueues a job for each line of its input."""

import importlib
import json
import sys

import django
from django.conf import settings

if __name__ == "__main__":
    django.setup()
    from shop.work import note

    front = importlib.import_module(f"shop.{settings.RELEASE['front']}")
    for job in map(json.loads, sys.stdin):
        note(job, "pushed")
        front.enqueue(job)
