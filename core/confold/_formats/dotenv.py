"""Parse dotenv files."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from dotenv.parser import parse_stream

from confold._errors import ParseError
from confold._formats import Parsed, Parser
from confold._formats.slips import syntax_error
from confold._tree.secrets import hint
from confold._tree.values import MAX_BYTES, MAX_VALUES, Lined, SecretText, too_large, too_many

_DOLLAR = re.compile(r"\$(?:\$|\{(?:([^${}:]*+)(:-[^${}]*+)?\})?)")
_VALUE_START = re.compile(r"(?:export\s+)?(?:'[^']*'|[^=]*)\s*=[^\S\r\n]*")


class Assignment(NamedTuple):
    name: str
    value: str
    line: int
    start: int
    """The index of its first character."""
    value_start: int
    end: int
    """The index after its comment and its line end."""


def assignments(text: str) -> Iterator[Assignment]:
    """Yield each `NAME=value` of the text, with no `${...}` replaced."""
    end = 0
    for entry in parse_stream(io.StringIO(text)):
        # An entry's text, and so its line, includes the blank lines before it.
        whole = entry.original.string
        blank = len(whole) - len(whole.lstrip())
        line = entry.original.line + whole.count("\n", 0, blank)
        start, end = end + blank, end + len(whole)
        if entry.key is None and not entry.error:
            continue
        head = _VALUE_START.match(text, start, end)
        if entry.key is None or entry.value is None or not head:
            advice = "Write NAME=value, and close every quote."
            raise syntax_error("dotenv", text, line, None, advice)

        yield Assignment(entry.key, entry.value, line, start, head.end(), end)


def parse(text: str, expand: bool = False) -> list[Parsed]:
    text = text.replace("\r\n", "\n")
    data = Lined()
    data.lines = {}
    uses: dict[str, set[str]] = {}
    room = MAX_BYTES
    for entry in assignments(text):
        value = entry.value
        if text.startswith("'", entry.value_start):
            value = value.replace("$", "$$") if expand else value  # Expansion will undo this.
        elif "${" in value:
            value = _with_earlier_lines(
                entry, data, uses.setdefault(entry.name, set()), expand, room
            )
        room -= len(value)
        data[entry.name], data.lines[entry.name] = value, entry.line
        if len(data) > MAX_VALUES:
            raise too_many()
    return [Parsed(data, uses=uses)]


PARSER = Parser(parse, untyped=True, names="env")


def _with_earlier_lines(
    entry: Assignment, earlier: Lined, used: set[str], expand: bool, room: int
) -> str:
    """Return a line's value with earlier lines put in, and add their names to `used`."""

    def replace(token: re.Match[str]) -> str:
        nonlocal room
        name, default = token.groups()
        known = name in earlier and (not default or (expand and earlier[name]))
        if token[0] == "$$" or (expand and not known):
            return token[0]
        if not known:
            raise ParseError(
                f"the ${{ at line {entry.line} is not just the name of an earlier line. "
                "Put the value in single quotes to keep it as it is, or set `expand: true`."
            )
        value: str = earlier[name]
        used.add(name)
        room -= len(value)
        if room < 0:
            raise too_large()
        # A lone final $ must not join what follows it into something that expands.
        lone = expand and (len(value) - len(value.rstrip("$"))) % 2
        return value + "$" if lone else value

    value = _DOLLAR.sub(replace, entry.value)
    secret = any(hint(name) or isinstance(earlier[name], SecretText) for name in used)
    return SecretText(value) if secret else value
