"""Stand in for a store that is down or out of order, on loopback."""

import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def refusing() -> Iterator[str]:
    """Yield an address at which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@contextmanager
def answering(status: str, body: str, missing: int = 0) -> Iterator[str]:
    """Yield an address that gives every request one HTTP reply, `missing` bytes short."""
    reply = (
        f"HTTP/1.1 {status}\r\nConnection: close\r\n"
        f"Content-Length: {len(body) + missing}\r\n\r\n{body}"
    )

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                self.request.settimeout(1)
                self.request.recv(65536)
                self.request.sendall(reply.encode())
                self.request.shutdown(socket.SHUT_WR)
                # Closing with a request's body unread would reset the connection.
                while self.request.recv(65536):
                    pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
