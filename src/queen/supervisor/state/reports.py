"""Reads workers' reports, at a cost that does not depend on how many jobs they do."""

import math
import re
from collections import deque
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from queen.supervisor.config.model import Config
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.policy.observations import Activity, Details, KindReport, Report
from queen.supervisor.state.worker_files import WorkerFiles

REPORT_BYTES = 16384
FIRST_LINE_BYTES = 128
MOST_JOBS = 4
MOST_FAILURES = 5
MOST_QUEUES = 64
MOST_KINDS = 64
MOST_PROBLEMS = 3
# A secret that a cut has gone through no longer matches, so the cut text loses this much of its last word.
_CUT_WORD = re.compile(r"[!-~]{1,64}\Z")
NAME_CHARACTERS = 128
ERROR_CHARACTERS = 300
# A worker that outlives a reload still holds the secrets from before it.
REMEMBERED_CONFIGS = 4

ACTIVITIES: dict[bytes, Activity] = {
    b"starting": "starting",
    b"idle": "idle",
    b"busy": "busy",
    b"stopping": "stopping",
}
_details = msgspec.json.Decoder(Details)


def parse_report(content: bytes) -> Report | None:
    first, _, rest = content.partition(b"\n")
    fields = first[:FIRST_LINE_BYTES].split()
    if not 4 <= len(fields) <= 5 or fields[0] not in ACTIVITIES:
        return None
    try:
        since, jobs, worked, *timeout = float(fields[1]), int(fields[2]), *map(float, fields[3:])
    except ValueError:
        return None
    if not all(0 <= number < 1e15 and math.isfinite(number) for number in (since, jobs, worked, *timeout)):
        return None
    try:
        details = _details.decode(rest.partition(b"\n")[0]) if rest.startswith(b"{") else None
    except (ValueError, RecursionError):
        details = None
    return Report(ACTIVITIES[fields[0]], since, jobs, worked, timeout[0] if timeout else None, details)


class Reports:
    def __init__(self, files: WorkerFiles) -> None:
        self._files = files
        self._last: dict[int, tuple[bytes, Report | None]] = {}
        self._configs = deque[Config](maxlen=REMEMBERED_CONFIGS)
        self._safe = lru_cache(maxsize=2048)(self._make_safe)

    def hide_secrets_of(self, config: Config) -> None:
        if config not in self._configs:
            self._configs.append(config)
            self._safe.cache_clear()

    def read(self, worker: int) -> Report | None:
        """None, too, if the read fails or catches a write half done."""
        return self.parse(worker, self._files.read_report(worker, REPORT_BYTES))

    def as_last_read(self) -> dict[int, bytes]:
        return {worker: content for worker, (content, _) in self._last.items()}

    def parse(self, worker: int, content: bytes) -> Report | None:
        last = self._last.get(worker)
        if last is None or last[0] != content:
            report = parse_report(content)
            if report and (details := report.details):
                report = report._replace(details=self._bounded(details))
            last = self._last[worker] = content, report
        return last[1]

    def read_last(self, worker: int) -> Report | None:
        report = self.read(worker)
        del self._last[worker]
        return report

    def _bounded(self, details: Details) -> Details:
        safe, most = self._safe, NAME_CHARACTERS
        return replace(
            details,
            jobs=tuple(replace(j, name=safe(j.name, most), id=j.id[:most]) for j in details.jobs[:MOST_JOBS]),
            failures=tuple(
                replace(f, name=safe(f.name, most), id=f.id[:most], error=safe(f.error, ERROR_CHARACTERS))
                for f in details.failures[:MOST_FAILURES]
            ),
            kinds=details.kinds and tuple(map(self._safe_kind, details.kinds[:MOST_KINDS])),
            problems=tuple(safe(each, ERROR_CHARACTERS) for each in details.problems[:MOST_PROBLEMS]),
            fatal=safe(details.fatal, ERROR_CHARACTERS),
            queues=details.queues if len(details.queues) <= MOST_QUEUES else {},
        )

    def _safe_kind(self, kind: KindReport) -> KindReport:
        name = self._safe(kind.name, NAME_CHARACTERS)
        if name == kind.name and not kind.error:
            return kind
        error = self._safe(kind.error, ERROR_CHARACTERS)
        return replace(kind, name=name, id=kind.id[:NAME_CHARACTERS], error=error, run=kind.run[-64:])

    def _make_safe(self, text: str, most: int) -> str:
        # The worker may have cut its text in the middle of a secret.
        was_cut = len(text) >= ERROR_CHARACTERS
        for config in self._configs:
            text = without_secrets(text, config)
        # Database drivers' errors run over several lines, and each place that shows one has a single line.
        text = " ".join(text.split())
        return _CUT_WORD.sub("", text[:most]).rstrip() + " ..." if was_cut else text[:most]
