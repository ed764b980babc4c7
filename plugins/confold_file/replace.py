"""Replace a file only if it is still as it was read."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import confold
from confold.files import replace_file


def replace(path: str, old: bytes | None, new: bytes, request: confold.Request) -> None:
    """Write `new` if the file holds `old`, or if both it and `old` are absent."""
    path = os.path.realpath(path)
    if os.path.exists(path) and not (
        os.path.isfile(path) and os.access(path, os.W_OK, effective_ids=True)
    ):
        raise PermissionError(errno.EACCES, "the file is read-only")
    with _locked(os.path.dirname(path), request):
        if _contents(path) != old:
            raise confold.ConflictError("it changed since it was read. Reload, and plan again.")
        if new != old:
            replace_file(path, new, 0o600 if old is None and request.source.secret else None)


def _contents(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


@contextmanager
def _locked(folder: str, request: confold.Request) -> Iterator[None]:
    """Lock the folder: a lock on the file would go with it when it is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if request.remaining() < 0.1:
                    raise confold.ConflictError(
                        "another writer holds the lock. Try again."
                    ) from None
                time.sleep(0.005)
        yield
    finally:
        # A forked child may hold a copy of the descriptor, so closing alone would not unlock.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
