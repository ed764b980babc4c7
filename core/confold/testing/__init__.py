"""A pytest suite that proves a backend keeps confold's contract. It needs the `testing` extra."""

import pytest

pytest.register_assert_rewrite("confold.testing._contract")

from confold.testing._contract import BackendContract  # noqa: E402  # after the line above

__all__ = ["BackendContract"]
