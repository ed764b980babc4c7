"""Parse the times in AWS replies quickly. Botocore's way takes a sixth of the time of a GET."""

from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import botocore.utils


def parse_timestamp(value: Any) -> Any:
    """Return what botocore would, since the clients that fetch credentials use this too.

    >>> parse_timestamp("Sat, 05 Apr 2031 06:07:08 GMT") == parse_timestamp("2031-04-05T06:07:08Z")
    True
    """
    if isinstance(value, str):
        with suppress(ValueError):
            if value.endswith("Z"):
                return datetime.fromisoformat(value)
            if value.endswith(" GMT"):
                return parsedate_to_datetime(value)
    return botocore.utils.parse_timestamp(value)
