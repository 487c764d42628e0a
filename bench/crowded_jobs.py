"""Jobs for bench.contention: one computes, and one calls a service whose speed depends on its callers."""

import asyncio
import os
import socket
import sys
import time

from queen.supervisor.simulation.sharing import Sharing
from tests.simulation.contended import CURVES


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    _record()


def call(seconds):
    with socket.socket(socket.AF_UNIX) as service:
        service.connect("service.sock")
        service.sendall(b"%f\n" % seconds)
        service.recv(1)
    _record()


def _record():
    with open("done", "a") as done:
        done.write(f"{time.time()}\n")


async def serve(curve):
    """Its callers share it as the curve says, until a file named `mended` appears."""
    loop, timers = asyncio.get_running_loop(), []
    sharing = Sharing(lambda callers, now: callers if os.path.exists("mended") else curve(callers, now))

    def answer():
        sharing.pop(loop.time()).close()
        await_next()

    def await_next():
        while timers:
            timers.pop().cancel()
        if (end := sharing.next_end()) < float("inf"):
            timers.append(loop.call_at(end, answer))

    async def accept(reader, writer):
        sharing.add(writer, float(await reader.readline()), loop.time())
        await_next()

    await (await asyncio.start_unix_server(accept, "service.sock", backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(CURVES[sys.argv[1]](int(sys.argv[2]))))
