"""Look at this process's open connections."""

import os
import socket
import stat
from contextlib import suppress


def connections(server_ports):
    """Return the local port of each connection to one of these ports."""
    ports = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError, IndexError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.socket(fileno=os.dup(descriptor)) as connection:
                    if connection.getpeername()[1] in server_ports:
                        ports.add(connection.getsockname()[1])
    return ports
