"""Laravel's export: the command, running it, and what came back."""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple, Protocol

from queen.supervisor.access import REDACTED
from queen.supervisor.config.faults import ConfigError, printable, shown, without_credentials
from queen.supervisor.config.source import Source
from queen.supervisor.config.syntax import Values, parse_json

EXPORT_SECONDS = 60
EXPORT_BYTES = 1 << 20
POLL_SECONDS = 0.002

_SHOWN_CHARACTERS = 4000


class ExportCommand(NamedTuple):
    argv: tuple[str, ...]
    # Unresolved, so that each run follows a release symlink afresh.
    cwd: str
    env: Mapping[str, str]

    def __repr__(self) -> str:
        return f"ExportCommand(argv={self.argv!r}, cwd={self.cwd!r})"


class ExportResult(NamedTuple):
    # None if it was killed for its time or its output; negative if a signal ended it.
    returncode: int | None
    # Longer than EXPORT_BYTES if it went over the limit.
    stdout: bytes

    def __repr__(self) -> str:
        return f"ExportResult(returncode={self.returncode!r}, stdout=<{len(self.stdout)} bytes>)"


# An error if the export could not be started, and None if none was asked for.
Exported = ExportResult | ConfigError | None


def command_for(source: Source, environ: Mapping[str, str]) -> ExportCommand:
    # The master may have been started in a release that has since been pruned.
    cwd = source.directory if os.path.isdir(source.directory) else os.path.dirname(source.path)
    return ExportCommand(
        argv=(source.php, source.path, "queen:supervisor-config", "--for-engine"),
        cwd=cwd,
        env={**environ, "PWD": cwd, "QUEEN_SUPERVISOR_ENGINE_METADATA": "1"},
    )


class Exporter(Protocol):
    def poll(self) -> int | None: ...
    def kill(self) -> None: ...


def export_steps(
    command: ExportCommand, spawn: Callable[[ExportCommand, int], Exporter], seconds: float = EXPORT_SECONDS
) -> Iterator[ExportResult | None]:
    """Run the export without blocking. Yields None to ask for a short wait, and at last the result."""
    deadline, output = time.monotonic() + seconds, bytearray()
    pipe: list[int] = []
    try:
        # The writing end stays open here, so a read never meets the pipe's end: the exit ends the export.
        read, write = pipe = [*os.pipe()]
        os.set_blocking(read, False)
        exporter = spawn(command, write)
        while True:
            code, late = exporter.poll(), time.monotonic() >= deadline
            with suppress(BlockingIOError):
                while len(output) <= EXPORT_BYTES:
                    output += os.read(read, 1 << 16)
            if code is not None:
                break
            if late or len(output) > EXPORT_BYTES:
                exporter.kill()
                break
            yield None
    except OSError as error:
        raise _not_started(command, error) from None
    finally:
        for fd in pipe:
            os.close(fd)
    yield ExportResult(code, bytes(output))


def run_export(command: ExportCommand, seconds: float = EXPORT_SECONDS) -> ExportResult:
    """Run the export and wait for it. However this ends, the exporter is gone."""
    from subprocess import Popen

    def spawn(command: ExportCommand, stdout: int) -> Exporter:
        # A signal's handler may raise, and the exporter must be known by then.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        try:
            exporter = Popen(
                command.argv, cwd=command.cwd, env=command.env, stdout=stdout, preexec_fn=unblock
            )
            cleanup.callback(cleanup.enter_context(exporter).kill)
        finally:
            unblock()
        return exporter

    with ExitStack() as cleanup:
        steps = export_steps(command, spawn, seconds)
        while (result := next(steps)) is None:
            time.sleep(POLL_SECONDS)
        return result


def _not_started(command: ExportCommand, error: OSError) -> ConfigError:
    if error.filename == command.cwd:
        fault = f"the directory {shown(command.cwd)} cannot be entered ({error.strerror}); check the path"
    else:
        fault = (
            f"{shown(command.argv[0])} cannot be run ({error.strerror}); "
            "install PHP, or name it with --php or with php under [laravel]"
        )
    return ConfigError("Laravel's export", [fault])


def exported_document(result: Exported, source: Source, environ: Mapping[str, str]) -> Values:
    """The document that an export printed, or a ConfigError that shows what Laravel said instead."""
    if result is None:
        raise ConfigError(source, ["the export has not been run, as the file changed meanwhile; try again"])
    if isinstance(result, ConfigError):
        raise ConfigError(source, result.faults)
    if len(result.stdout) > EXPORT_BYTES:
        fault = f"the export printed more than {EXPORT_BYTES:,} bytes and was killed"
    elif result.returncode is None:
        fault = f"the export did not finish within {EXPORT_SECONDS} s and was killed"
    elif result.returncode < 0:
        fault = f"the export was ended by signal {-result.returncode}"
    elif result.returncode > 0:
        fault = f"the export exited with status {result.returncode}"
    else:
        try:
            return parse_json(result.stdout, source)
        except ConfigError as error:
            fault = f"the export must print one JSON document and nothing else: {error.faults[0]}"
    if said := _safe_to_show(result.stdout, environ):
        raise ConfigError(source, [f"{fault}. It printed:\n{said}"])
    by_hand = printable(f"{source.php} {source.path} queen:supervisor-config")
    raise ConfigError(source, [f"{fault}; to see why, run: {by_hand}"])


def _safe_to_show(stdout: bytes, environ: Mapping[str, str]) -> str:
    """What was printed ahead of any part of the document, which holds tokens."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", stdout.decode("utf-8", "replace"))
    if key := re.search(r'"(version|bearer_token|headers|urls?|connections|supervisors)\\?"\s*:', text):
        opening = re.search(r'\{\s*\\?"', text[: key.end()])
        text = text[: (opening or key).start()]
    for name, value in environ.items():
        if name.startswith("QUEEN_") and name.endswith("TOKEN") and value:
            text = text.replace(value, REDACTED)
    text = re.sub(r"://\S+", lambda url: without_credentials(url[0]), text)
    text = re.sub(r"\b(Bearer|Basic) (?!tokens?\b)[\w.~+/=-]{6,}", rf"\1 {REDACTED}", text)
    text = text.strip()
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return "\n".join(printable(line.expandtabs().rstrip()) for line in text.split("\n") if line.strip())
