"""Change a text by replacing pieces of it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n?|\n|\Z")


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Apply splices. Deletions may overlap, and insertions at one place keep their order."""
    pieces, position = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def line_start(text: str, index: int) -> int:
    start = text.rfind("\n", 0, index) + 1
    return text.rfind("\r", start, index) + 1 or start


def margin_at(text: str, index: int) -> str | None:
    """Return the blanks before `index`, or None if its line has something else before it."""
    start = index
    while start and text[start - 1] in " \t":
        start -= 1
    return text[start:index] if not start or text[start - 1] in "\r\n" else None


def line_end(text: str, index: int) -> re.Match[str]:
    """Match the line break that follows `index`, which is empty at the end of the text."""
    found = _LINE_END.search(text, index)
    assert found is not None
    return found


def newline_near(text: str, index: int) -> str:
    """Return the kind of line break that the line at `index` has, or the one before it."""
    before = max(0, line_start(text, index) - 2)
    return line_end(text, index)[0] or line_end(text, before)[0] or "\n"


def whole_lines(text: str, start: int, end: int) -> Splice:
    """Return the splice that deletes every line from `start` to `end`."""
    return Splice(line_start(text, start), line_end(text, end).end())


def ending_like(original: str, text: str) -> str:
    """Take the final line break off `text` if `original` has none."""
    if original and not original.endswith(("\n", "\r")):
        return text.removesuffix("\n").removesuffix("\r")
    return text
