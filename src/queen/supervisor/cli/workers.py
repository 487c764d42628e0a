"""queen-ctl workers."""

import json
from collections import Counter

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.explain import current_lanes
from queen.supervisor.cli.output import plain, say, table
from queen.supervisor.cli.releases import mixed_releases
from queen.supervisor.policy.words import duration
from queen.supervisor.state.documents import Document

RELEASE_COLUMN = 3


def run(arguments: Arguments) -> int:
    workers = [
        {"supervisor": lane["supervisor"], "queue": lane["queue"], **worker}
        for lane in current_lanes(arguments, "list its workers")
        for worker in lane["workers"]
    ]
    if arguments.json:
        say(json.dumps(workers))
        return 0
    heading: list[object] = ["POOL", "QUEUE", "PID", "STATE", "UP", "DONE", "JOB", "ID", "FOR"]
    rows = [heading, *map(_row, workers)]
    releases = [worker.get("release") for worker in workers]
    for row, release in zip(rows, ["RELEASE", *releases], strict=True) if any(releases) else ():
        row.insert(RELEASE_COLUMN, release)
    say(table(rows))
    for remark in mixed_releases({"releases": Counter(filter(None, releases))}):
        say(f"\n{plain(remark)}")
    return 0


def _row(worker: Document) -> list[object]:
    job, others = worker.get("job", {}), worker.get("in_hand", 1) - 1
    attempt = job.get("try", 1)
    remarks = [f"try {attempt}"] * (attempt > 1) + [f"and {others} more"] * (others > 0)
    return [
        worker["supervisor"],
        job.get("queue") or worker["queue"],
        worker["pid"],
        worker["state"],
        duration(worker["age_seconds"]),
        worker["jobs"],
        job["name"] + (f" ({', '.join(remarks)})" if remarks else "") if job else None,
        job.get("id") or None,
        duration(worker["busy_seconds"]) if "busy_seconds" in worker else None,
    ]
