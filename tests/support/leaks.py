"""Look for a planted secret wherever an error could carry it."""

import pickle
import traceback
from contextlib import contextmanager

import pytest

import confold

CANARY = "canary-7f3a9"


@contextmanager
def fails(reason, *words):
    """Expect an error with this reason and these words, that holds no trace of the canary."""
    with pytest.raises(confold.ConfigError) as caught:
        yield caught
    error = caught.value
    assert error.reason == reason, str(error)
    for word in words:
        assert word in str(error)
    assert (error.__cause__, error.__context__) == (None, None)
    assert CANARY not in "".join(traceback.format_exception_only(error)) + repr(error)
    assert CANARY.encode() not in pickle.dumps(error)
