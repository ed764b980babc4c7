"""Find where each header, key and value of a valid TOML text is."""

import re
import tomllib
from typing import NamedTuple

from confold._formats.crowding import STRING
from confold._formats.toml import KEY
from confold._writing.spans import Entry, Span

Path = tuple[str | int, ...]

_KEY = re.compile(KEY)
_KEYS = re.compile(rf"{KEY}(?:[ \t]*+\.[ \t]*+{KEY})*+")
_BLANKS = re.compile(r"(?:[\s,]++|#[^\n]*+)*+")
_HEADER = re.compile(rf"(\[\[?)[ \t]*+({_KEYS.pattern})[ \t]*+\]\]?")
_ASSIGNMENT = re.compile(rf"({_KEYS.pattern})[ \t]*+=[ \t]*+")
# A date and its time may have a space between them.
_SCALAR = re.compile(STRING + r"|[^\s,\]}#]++(?: [0-9][^\s,\]}#]*+)?", re.DOTALL)


class Statement(NamedTuple):
    """A header, or a key with its value."""

    path: Path
    """From the root, with the index of each item of an array of tables."""
    section: Path
    """The path of the header that it is under, or is."""
    start: int
    end: int
    value: Span | None = None


def index(text: str) -> list[Statement]:
    statements: list[Statement] = []
    section: Path = ()
    lengths: dict[Path, int] = {}  # of each array of tables, so far
    position = _skip(text, 0)
    while position < len(text):
        if header := _HEADER.match(text, position):
            section, keys = (), _keys(header[2])
            for count, key in enumerate(keys, 1):
                section += (key,)
                if header[1] == "[[" and count == len(keys):
                    lengths[section] = lengths.get(section, 0) + 1
                if section in lengths:
                    section += (lengths[section] - 1,)
            statements.append(Statement(section, section, position, header.end()))
        else:
            keys, value = _pair(text, position)
            statements.append(Statement(section + keys, section, position, value.end, value))
        position = _skip(text, statements[-1].end)
    return statements


def _pair(text: str, start: int) -> tuple[tuple[str, ...], Span]:
    assignment = _match(_ASSIGNMENT, text, start)
    return _keys(assignment[1]), _value(text, assignment.end())


def _value(text: str, start: int) -> Span:
    if text[start] not in "[{":
        return Span("scalar", start, _match(_SCALAR, text, start).end())
    span = Span("list" if text[start] == "[" else "mapping", start, start)
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        keys, value = ((), _value(text, position)) if span.kind == "list" else _pair(text, position)
        span.entries.append(Entry(keys[0] if len(keys) == 1 else None, position, position, value))
        position = _skip(text, value.end)
    span.end = position + 1
    return span


def _keys(dotted: str) -> tuple[str, ...]:
    parts = _KEY.findall(dotted)
    return tuple(tomllib.loads(f"k={part}")["k"] if part[0] in "\"'" else part for part in parts)


def _skip(text: str, position: int) -> int:
    return _match(_BLANKS, text, position).end()


def _match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    found = pattern.match(text, position)
    assert found is not None, "tomllib has accepted this text"
    return found
