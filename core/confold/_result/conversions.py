"""Convert a value for a typed getter. Each function returns None for a value that does not fit."""

import re
from typing import Any

from confold._tree.values import BOOLEANS, decimal, plain

_INTEGER = r"-?[0-9]+"
_DECIMAL = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"


def to_str(value: Any) -> str | None:
    return value if type(value) is str else None


def to_int(value: Any) -> int | None:
    if type(value) is str and re.fullmatch(_INTEGER, value):
        value = plain(decimal(value))
    return value if type(value) is int else None


def to_number(value: Any) -> int | float | None:
    if type(value) is str and re.fullmatch(_DECIMAL, value):
        value = plain(decimal(value))
    return value if type(value) is int or type(value) is float else None


def to_bool(value: Any) -> bool | None:
    return BOOLEANS.get(str(value).lower()) if isinstance(value, str | int) else None


def to_list(value: Any) -> list[Any] | None:
    return value if type(value) is list else None
