"""Spell values as text."""

import json
import math
import re
from binascii import b2a_base64
from typing import Any

from confold._tree.values import SpelledFloat, SpelledInt, Tagged

MASK = "********"

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_dumps = json.JSONEncoder(ensure_ascii=False).encode


def as_text(value: Any) -> str:
    """Return `value` as a variable holds it: text bare, null empty, bytes in base64, else JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, SpelledInt | SpelledFloat):
        return value.text
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, bytes):
        return b2a_base64(value, newline=False).decode()
    return "" if value is None else as_json(value)


def as_json(value: Any) -> str:
    """Return `value` as one line of JSON, in which numbers keep their spelling if JSON allows."""
    if isinstance(value, str):
        return _dumps(value)
    if type(value) is int:
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dumps(k)}: {as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, SpelledInt | SpelledFloat) and _JSON_NUMBER.fullmatch(value.text):
        return value.text
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{float.__repr__(value)}"'  # JSON has no such number.
    if isinstance(value, Tagged):
        return '"(a tagged value)"'
    return _dumps(as_text(value) if isinstance(value, bytes) else value)


def printable(text: str) -> str:
    r"""Return `text` with whatever could steer a terminal escaped.

    >>> printable("a\x1b[2J\n")
    'a\\x1b[2J\\n'
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
