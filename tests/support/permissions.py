"""Make file permissions count in a test that runs as root."""

import ctypes
import os
import sys
from contextlib import contextmanager

import pytest

_VERSION_3 = 0x20080522
_DAC_OVERRIDE_AND_READ_SEARCH = 0b110


@contextmanager
def forbidden(path, keep=0):
    """Take all permissions but `keep` off `path`, for this thread and those it starts."""
    mode = os.stat(path).st_mode
    os.chmod(path, keep)
    try:
        with _as_a_mere_owner():
            yield
    finally:
        os.chmod(path, mode)


@contextmanager
def _as_a_mere_owner():
    # Becoming another user would also lock the test out of root's own Python and folders.
    if os.geteuid():
        yield
        return
    if sys.platform != "linux":
        pytest.skip("root can read anything here")
    libc = ctypes.CDLL(None)
    header, sets = (ctypes.c_uint32 * 2)(_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective = sets[0]
    sets[0] &= ~_DAC_OVERRIDE_AND_READ_SEARCH
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] = effective
        libc.capset(header, sets)
