"""Word a syntax error by its likely cause, without quoting the text."""

import re
from collections.abc import Iterable

from confold._errors import ParseError

Slip = tuple[str, str]
"""A regular expression for a line, and what to say if the line matches."""

NO_BREAK_SPACE = "It has a non-breaking space, as text copied from a page can. Type a plain space."
_COMMON: list[Slip] = [
    (r"^\s*(```|~~~)", "That is a Markdown code fence. Delete it."),
    (r"^(<<<<<<<|=======|>>>>>>>)", "That is a merge conflict marker. Finish the merge."),
    (r"[\xa0\u2007\u202f]", NO_BREAK_SPACE),
    (r"[\u200b\ufeff]", "It has an invisible zero-width character. Type the line again."),
    (r"[\u2018\u2019\u201c\u201d]", "It has curly quotes. Type straight ones."),
    (r"[\x01-\x08\x0b-\x1f\x7f]", "It has a control character. Delete or escape it."),
]


def syntax_error(
    format_name: str,
    text: str,
    line: int,
    column: int | None,
    advice: str,
    slips: Iterable[Slip] = (),
) -> ParseError:
    """Return the error for a fault at `line`, with `advice` unless a known slip explains it."""
    faulty = line_text(text, line)
    cause = next((say for slip, say in (*_COMMON, *slips) if re.search(slip, faulty)), advice)
    position = f"line {line}, column {column}" if column else f"line {line}"
    return ParseError(f"invalid {format_name} at {position}. {cause}")


def duplicate_key(line: int) -> ParseError:
    return ParseError(f"duplicate key at line {line}. Remove it, or the earlier one.")


def line_text(text: str, line: int) -> str:
    lines = re.split(r"\r\n?|\n", text, maxsplit=line)
    return lines[line - 1] if 0 < line <= len(lines) else ""


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1
