"""Spell values as strict JSON."""

import math
from typing import Any

from confold._emit.refusal import UnwritableError, each, require_unicode
from confold._tree.text import as_json


def spell(value: Any, step: str | None = None, newline: str = "\n") -> str:
    """Return JSON on one line, or indented by `step`, each new line starting with `newline`."""
    if not isinstance(value, dict | list):
        if isinstance(value, float) and not math.isfinite(value):
            raise UnwritableError("infinity or NaN")
        return require_unicode(as_json(value))
    inner = newline + (step or "")
    if isinstance(value, dict):
        ends, items = "{}", each(lambda k, v: f"{spell(k)}: {spell(v, step, inner)}", value)
    else:
        ends, items = "[]", each(lambda _, item: spell(item, step, inner), value)
    if step is None or not items:
        return ends[0] + ", ".join(items) + ends[1]
    return ends[0] + inner + f",{inner}".join(items) + newline + ends[1]
