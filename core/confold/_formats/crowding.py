"""Refuse JSON or TOML with too many values before its parser, which cannot stop early, starts."""

import re

from confold._tree.values import MAX_VALUES, too_many

STRING = (
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}'
    r"|'''(?:[^']++|'(?!''))*+'{3,5}"
    r'|"(?:[^"\\]++|\\.)*+"'
    r"|'[^']*+'"
)
"""Any of TOML's strings, of which JSON's are one kind."""


def refuse_crowded(text: str) -> None:
    # Outside strings and comments, each comma follows a value and each = precedes one.
    if _most_marks(text) > MAX_VALUES:
        bare = re.sub(rf"{STRING}|#[^\n]*+|[\"'].*+", "", text, flags=re.DOTALL)
        if _most_marks(bare) > MAX_VALUES:
            raise too_many()


def _most_marks(text: str) -> int:
    return max(text.count(","), text.count("="))
