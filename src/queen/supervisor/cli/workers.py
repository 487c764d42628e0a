"""queen-ctl workers."""

import json

from queen.supervisor.cli.arguments import Arguments
from queen.supervisor.cli.explain import current_lanes
from queen.supervisor.cli.output import duration, say, table
from queen.supervisor.state.documents import Document


def run(arguments: Arguments) -> int:
    workers = [
        {"supervisor": lane["supervisor"], "queue": lane["queue"], **worker}
        for lane in current_lanes(arguments, "list its workers")
        for worker in lane["workers"]
    ]
    heading: list[object] = ["POOL", "QUEUE", "PID", "STATE", "UP", "DONE", "JOB", "ID", "FOR"]
    say(json.dumps(workers) if arguments.json else table([heading, *map(_row, workers)]))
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
