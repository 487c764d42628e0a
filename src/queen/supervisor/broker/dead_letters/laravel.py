"""Laravel's side of a dead letter: its payload, and its row in the application's table of failed jobs.

A job that has a row is left to `queue:retry`, which removes both. Were we to queue it, the row would stay
and could run it a second time.
"""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from typing import IO

import msgspec
from twisted.internet.task import deferLater

from queen.supervisor.broker.answers import decode_or_none
from queen.supervisor.config.export import Exporter
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.secrets import without_secrets
from queen.supervisor.laravel import retry_script
from queen.supervisor.policy.words import Refused
from queen.supervisor.reactor import IReactor

POLL_SECONDS = 0.05
SILENT_SECONDS = 120
LONGEST_REFUSAL = 300
# The application may print too.
MARK = b"queen-supervisor "

# Takes `Popen`'s arguments, but `env` is laid over the environment.
Spawn = Callable[..., Exporter]


class Job(msgspec.Struct, rename="camel"):
    uuid: str = ""
    display_name: str = ""
    retry_until: float | None = None


class Verdict(msgspec.Struct, rename="camel"):
    """What retry.php says of a letter, or with no id of its whole run."""

    id: str = ""
    retried: bool = False
    retry_until: float | None = None
    refusal: str | None = None


def job_in(payload: msgspec.Raw) -> Job:
    return decode_or_none(payload, Job) or Job()


def afresh(payload: msgspec.Raw, verdict: Verdict) -> dict[str, object]:
    """The payload with none of its tries spent."""
    fields = msgspec.json.decode(payload, type=dict[str, msgspec.Raw])
    connectors = decode_or_none(fields.get("_queen", b"{}"), dict[str, msgspec.Raw]) or {}
    deadline = {} if verdict.retry_until is None else {"retryUntil": int(verdict.retry_until)}
    return {**fields, **deadline, "_queen": {**connectors, "attempts": 0}}


async def retry_rows(
    reactor: IReactor, spawn: Spawn, config: Config, pool: Pool, payloads: Mapping[str, msgspec.Raw]
) -> AsyncIterator[Verdict]:
    """Has Laravel retry those that have a row. Gives a verdict on every letter, or raises `Refused`."""
    argv = (config.php_binary, "-r", retry_script(), "--", config.artisan)
    left, last_words = len(payloads), b""
    try:
        with tempfile.TemporaryFile() as questions, tempfile.TemporaryFile("a+b") as output:
            for id, payload in payloads.items():
                job = job_in(payload)
                question = {
                    "id": id,
                    "uuid": job.uuid,
                    "payload": job.retry_until and bytes(payload).decode(),
                }
                questions.write(msgspec.json.encode(question) + b"\n")
            questions.seek(0)
            files = {"stdin": questions, "stdout": output, "stderr": subprocess.STDOUT}
            child = spawn(argv, cwd=pool.cwd or config.cwd, env=pool.env, **files)
            async for line in _lines(reactor, child, output):
                verdict = line.startswith(MARK) and decode_or_none(line.removeprefix(MARK), Verdict)
                if verdict and verdict.id:
                    left -= 1
                    verdict.refusal = verdict.refusal and _shown(verdict.refusal, config)
                    yield verdict
                else:
                    last_words = verdict.refusal.encode() if verdict else line.strip() or last_words
    except OSError as error:
        last_words = str(error).encode()
    if left:
        words = _shown(last_words.decode(errors="replace"), config) or "it gave no answer"
        raise Refused(f"cannot ask Laravel which of these jobs it has as failed too ({words})")


async def _lines(reactor: IReactor, child: Exporter, output: IO[bytes]) -> AsyncIterator[bytes]:
    heard_at, offset, ended = reactor.seconds(), 0, False
    while not ended:
        await deferLater(reactor, POLL_SECONDS)
        ended = child.poll() is not None
        size = os.fstat(output.fileno()).st_size
        for line in os.pread(output.fileno(), size - offset, offset).split(b"\n")[:-1]:
            heard_at, offset = reactor.seconds(), offset + len(line) + 1
            yield line
        if not ended and reactor.seconds() - heard_at > SILENT_SECONDS:
            child.kill()


def _shown(words: str, config: Config) -> str:
    return without_secrets(words, config)[:LONGEST_REFUSAL]
