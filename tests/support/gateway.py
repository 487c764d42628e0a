"""A loopback TCP proxy that a test can break and mend."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit


class Gateway:
    """Forwards to `target` once constructed. Each change of behaviour has taken effect when it returns."""

    def __init__(self, target):
        self._target = urlsplit(target)
        self._port = 0
        self._listener = None
        self._forwarding = True
        self._transports = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self.restore()
        self.url = self._target._replace(netloc=f"127.0.0.1:{self._port}").geturl()

    @classmethod
    def start(cls, case, target):
        gateway = cls(target)
        case.addCleanup(gateway.stop)
        return gateway

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def refuse(self):
        """Close the listener and every open connection."""
        self._run(self._close())

    def hang(self):
        """Accept connections and say nothing, on those already open too."""
        self._run(self._open(forwarding=False))

    def restore(self):
        """Forward again, on the same port. Connections that hung are closed, as they have lost bytes."""
        self._run(self._open(forwarding=True))

    def stop(self):
        if not self._loop.is_closed():
            self.refuse()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _open(self, forwarding):
        if forwarding and not self._forwarding:
            self._drop_connections()
        self._forwarding = forwarding
        if self._listener is None:
            self._listener = await asyncio.start_server(self._serve, "127.0.0.1", self._port, backlog=1024)
            self._port = self._listener.sockets[0].getsockname()[1]

    async def _close(self):
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        # A connection that was only just accepted needs a turn of the loop to show itself.
        while True:
            self._drop_connections()
            await asyncio.sleep(0.001)
            if len(asyncio.all_tasks()) == 1:
                return

    def _drop_connections(self):
        for transport in self._transports:
            transport.abort()

    async def _serve(self, from_client, to_client):
        with contextlib.ExitStack() as opened, contextlib.suppress(OSError):
            self._track(to_client, opened)
            if not self._forwarding:
                await self._copy(from_client, to_client)  # only discards: it is dropped before that changes
                return
            from_target, to_target = await asyncio.open_connection(self._target.hostname, self._target.port)
            self._track(to_target, opened)
            await asyncio.gather(self._copy(from_client, to_target), self._copy(from_target, to_client))

    def _track(self, writer, opened):
        self._transports.add(writer.transport)
        opened.callback(self._transports.discard, writer.transport)
        opened.callback(writer.close)

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if self._forwarding and not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
        writer.close()
