"""Each kind's figures over a span of time, for `queen-ctl jobs` and the page. It blocks."""

from queen.supervisor.history.reader import kinds
from queen.supervisor.history.values import OTHER, KindRecord, Work, kinds_of, lanes_of
from queen.supervisor.state.directory import StateDirectory
from queen.supervisor.state.documents import Document


def kind_figures(
    directory: StateDirectory, since: float, until: float, status: Document | None
) -> list[Document]:
    """The gravest first. A running master's `status` adds how things stand, and what it has yet to record."""
    records = kinds(directory, since, until)
    live = kinds_of(lanes_of(status)) if status else {}
    is_all_of_it = status and status["started_at_epoch"] >= since
    for key, kind in live.items():
        record, totals = records.get(key, KindRecord(Work())), Work._make(map(kind.get, Work._fields))
        if is_all_of_it and key[2] != OTHER and sum(totals[:4]) > sum(record.work[:4]):
            record = record._replace(work=totals)
        if kind["error"] and (kind["trouble"] or kind["error_at"] >= since):
            record = record._replace(error=kind["error"], error_at=kind["error_at"])
        if any(record.work) or kind["trouble"] or kind["running"]:
            records[key] = record
    rows = [
        record.figures(key) | {name: live.get(key, {}).get(name) for name in ("running", "trouble", "held")}
        for key, record in sorted(records.items())
    ]
    return sorted(rows, key=_gravity, reverse=True)


def _gravity(row: Document) -> tuple[bool, int, int, int]:
    return bool(row["trouble"]), row["dead"], row["failed"], row["succeeded"]
