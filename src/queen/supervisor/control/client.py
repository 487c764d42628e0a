"""A blocking AMP client for one command. Importing Twisted's own would take ten times as long as the call."""

# The C module alone: `socket` adds enums, which cost a probe several milliseconds.
import _socket
import time

from queen.supervisor.state.directory import StateDirectory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PROGRESS_SECONDS = 0.2


class NoSocket(Exception):
    """No master is listening: it has stopped, or it is one of upstream's engines."""


class CommandFailed(Exception):
    pass


class Closed(CommandFailed):
    """Without an answer."""


def call(
    directory: StateDirectory,
    command: str,
    arguments: dict[str, object],
    seconds: float | None,
    progress: "Callable[[], None] | None" = None,
) -> str:
    """The master's message. `progress` is called now and then while it works."""
    fields = {"_ask": 1, "_command": command, **arguments}
    request = encode_box({key: str(value) for key, value in fields.items() if value is not None})
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(PROGRESS_SECONDS)
        try:
            connection.connect(directory.socket_address)
        except (BlockingIOError, TimeoutError):
            raise CommandFailed("the master is not accepting commands; it may be frozen") from None
        except OSError:
            raise NoSocket from None
        answer = _exchange(connection, request, seconds, progress)
    finally:
        connection.close()
    if answer.get(b"_error_code") == b"UNHANDLED":
        raise CommandFailed("the running master is an older version, which lacks this command; restart it")
    if b"_error" in answer:
        raise CommandFailed(answer.get(b"_error_description", b"refused").decode(errors="replace"))
    parts = sum(key.startswith(b"message.") for key in answer)
    return b"".join(answer[b"message.%d" % index] for index in range(parts)).decode()


def encode_box(fields: dict[str, str]) -> bytes:
    strings = [text.encode(errors="replace") for pair in fields.items() for text in pair]
    if any(len(string) > 4096 for string in strings):
        raise CommandFailed("an argument is longer than 4096 bytes")
    return b"".join(len(string).to_bytes(2, "big") + string for string in [*strings, b""])


def decode_box(data: bytes | bytearray) -> dict[bytes, bytes] | None:
    """None until the box is whole."""
    strings: list[bytes] = []
    at = 0
    while at + 2 <= len(data):
        length = int.from_bytes(data[at : at + 2], "big")
        if length == 0 and len(strings) % 2 == 0:
            return dict(zip(strings[::2], strings[1::2], strict=True))
        strings.append(bytes(data[at + 2 : at + 2 + length]))
        at += 2 + length
    return None


def _exchange(
    connection: _socket.socket, request: bytes, seconds: float | None, progress: "Callable[[], None] | None"
) -> dict[bytes, bytes]:
    began, data = time.monotonic(), bytearray()
    while (answer := decode_box(data)) is None:
        try:
            if request:
                request = request[connection.send(request) :]
                continue
            chunk = connection.recv(1 << 20)
        except TimeoutError:
            if seconds is not None and time.monotonic() - began > seconds:
                message = (
                    f"the master did not answer within {seconds:g} s; it may be frozen, and may yet obey"
                )
                raise CommandFailed(message) from None
            if progress:
                progress()
            continue
        except OSError:
            chunk = b""
        if not chunk:
            raise Closed("the master closed the connection without an answer; see its log")
        data += chunk
    return answer
