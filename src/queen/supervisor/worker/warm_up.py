"""Pays once, in the fork server, for what each worker would load on the way to its first job."""

import asyncio
import importlib
from contextlib import suppress

from queen.supervisor.worker import sdk, settings
from queen.supervisor.worker.broker import Broker, BrokerError

_LOADED_ON_FIRST_USE = (
    "queen.supervisor.worker.consumer",
    "concurrent.futures.thread",
    "encodings.idna",
    "psutil",
)
_EMPTY_POP = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"


def warm_up() -> None:
    for name in _LOADED_ON_FIRST_USE:
        importlib.import_module(name)
    with suppress(OSError):  # Only a worker that needs them should fail for want of certificates.
        sdk.trusted_authorities()
    # Not asyncio.run, after which an application's get_event_loop() at import would raise.
    loop = asyncio.new_event_loop()
    with suppress(OSError, BrokerError):
        loop.run_until_complete(_rehearse_a_pop())
    loop.close()


async def _rehearse_a_pop() -> None:
    """The HTTP stack imports most of itself during its first request, so answer one ourselves."""
    async with await asyncio.start_server(_answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        broker = Broker(settings.parse(["none:none", "--queue=none", "--group=none", f"--urls={url}"], {}))
        try:
            await broker.pop("none", 0, stopping=lambda: False)
        finally:
            await broker.close()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.readuntil(b"\r\n\r\n")
    writer.write(_EMPTY_POP)
    writer.close()
