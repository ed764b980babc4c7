"""A loopback proxy that adds a round trip of 20 ms to every exchange."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress

ONE_WAY = 0.010


@contextmanager
def delayed(server):
    """Yield an address that reaches `server` through a proxy in a process of its own."""
    command = [sys.executable, "-m", __name__, str(server.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


class End(asyncio.Protocol):
    """One side of a connection. What it receives reaches the other side a little later."""

    def __init__(self):
        self.transport = asyncio.get_running_loop().create_future()
        self.other = None

    def connection_made(self, transport):
        self.transport.set_result(transport)

    def data_received(self, data):
        self.later(lambda transport: transport.write(data))

    def connection_lost(self, error):
        self.later(lambda transport: transport.close())

    def later(self, action):
        ready = self.other.transport.add_done_callback
        asyncio.get_running_loop().call_later(ONE_WAY, ready, lambda made: action(made.result()))


async def serve(port):
    loop, dialling = asyncio.get_running_loop(), set()

    def accept():
        near, far = End(), End()
        near.other, far.other = far, near
        task = loop.create_task(loop.create_connection(lambda: far, "127.0.0.1", port))
        dialling.add(task)
        task.add_done_callback(dialling.discard)
        return near

    server = await loop.create_server(accept, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    with suppress(TimeoutError):  # It ends by itself, even if its parent was killed.
        await asyncio.wait_for(server.serve_forever(), 1800)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
