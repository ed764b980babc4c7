"""Turn YAML text into events, or say what is wrong with its syntax."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import yaml
from yaml.cyaml import CParser

from confold._errors import ConfigError, ParseError
from confold._formats import errors
from confold._formats.errors import Mistake, line_at, syntax_error
from confold._tree.values import MAX_DEPTH, too_deep

T = TypeVar("T")

_EVENT_FIELDS = ("start_mark", "end_mark", "anchor", "tag", "value", "style", "flow_style")

_NO_BREAK_IN_SYNTAX = r"\A-?\xa0|:\xa0|\xa0#|\xa0\Z"
_QUERY_AS_ITEM = r"[\[,\s]\?\S"
"""The parsers take the `?` of `[?page=1]` to start a key."""

_FLOW_NEEDS_QUOTES = "Inside brackets or braces, text that starts with : or ? needs quotes."
STAR_NEEDS_QUOTES = 'Text that starts with * needs quotes in YAML, as in "*.password".'
_MISTAKES: list[Mistake] = [
    (r"^ *\t", "It is indented with a tab. Indent with spaces."),
    (r"[\[{,:] *\$\{.*[\]}] *[\]},]", "Inside brackets or braces, a ${...} needs quotes."),
    (r"^[^\[{]*+[\[{].*[,:] ++[:?]\S", _FLOW_NEEDS_QUOTES),
    (r"^%YAML", "confold reads YAML 1.2. Remove the line."),
    (r"\{\{", "Text that starts with {{ needs quotes, or the template was not rendered."),
]
_RESERVED = {"*": STAR_NEEDS_QUOTES} | {
    char: f"Text that starts with {char} needs quotes in YAML." for char in "@%`!&"
}
# The parsers' own messages can quote the input, so they only choose among ours.
_ADVICE = {
    "mapping values are not allowed": "Check the indentation, or quote text that holds a colon.",
    "escape": "A backslash is an escape in double quotes. Use single quotes.",
    "double-quoted scalar": "A backslash is an escape in double quotes. Use single quotes.",
    "quoted scalar": "A quote is not closed.",
    "flow sequence": "Check the brackets and commas, and quote text that holds either.",
    "flow mapping": "Check the braces and commas, and quote text that holds either.",
    "simple key": "A key needs a colon and a space after it.",
}


def refuse_misreadings(text: str) -> None:
    """Refuse what the parsers would silently read as something that was surely not meant."""
    if "\xa0" in text or "\ufeff" in text or ("?" in text and re.search(_QUERY_AS_ITEM, text)):
        consume(text, lambda events: _check(text, events))


def _check(text: str, events: Iterator[Any]) -> None:
    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise too_deep()
        if problem := _misreading(text, event):
            raise ParseError(f"invalid YAML at line {event.start_mark.line + 1}. {problem}")


def _misreading(text: str, event: Any) -> str | None:
    if type(event) is yaml.ScalarEvent and not event.style:
        if re.search(_NO_BREAK_IN_SYNTAX, event.value):
            return errors.NO_BREAK_SPACE
        if event.value.startswith("\ufeff"):
            return "It has a byte-order mark, as files that were joined can. Delete it."
    if type(event) is yaml.MappingStartEvent and event.flow_style:
        start = event.start_mark.index
        return _FLOW_NEEDS_QUOTES if re.match(r"\?\S", text[start : start + 2]) else None
    return None


def consume(text: str, reader: Callable[[Iterator[Any]], T]) -> T:
    """Return what `reader` makes of the events of `text`.

    libyaml is over ten times as fast as ruamel.yaml, but refuses some valid YAML 1.2, such as an
    anchor with a dot in its name.
    """
    try:
        return reader(_from_libyaml(text))
    except (yaml.YAMLError, UnicodeError) as error:
        first = _refusal(text, error)
    try:
        return reader(_from_ruamel(text))
    except ConfigError:
        raise
    except Exception as error:  # On odd input it fails in many ways.
        second = _refusal(text, error)
    # Each stops at something that the other accepts, so the later stop is the real fault.
    failure = (first if first[0] > second[0] else second)[1]
    raise failure.restated(f"{failure}{_open_quote(text)}")


def _open_quote(text: str) -> str:
    """Point to a quote that was left open, since a parser stops only after the next one."""
    last: deque[Any] = deque([None], maxlen=1)
    with suppress(yaml.YAMLError, UnicodeError):
        last.extend(_from_libyaml(text))
    event = last[0]
    if getattr(event, "style", None) in ("'", '"') and event.start_mark.line < event.end_mark.line:
        return f" The quote that opens at line {event.start_mark.line + 1} may not be closed."
    return ""


def _from_libyaml(text: str) -> Iterator[Any]:
    return iter(CParser(text).get_event, None)


def _from_ruamel(text: str) -> Iterator[Any]:
    """Yield its events as PyYAML's classes of the same names, so that readers know one kind."""
    from ruamel.yaml import YAML

    for event in YAML(typ="safe", pure=True).parse(text):
        twin = object.__new__(getattr(yaml, type(event).__name__))
        vars(twin).update({name: getattr(event, name, None) for name in _EVENT_FIELDS})
        if twin.style == '"':  # JSON escapes an emoji as two halves, which it leaves apart.
            halves = twin.value.encode("utf-16-le", "surrogatepass")
            twin.value = halves.decode("utf-16-le", "surrogatepass")
        yield twin


def _refusal(text: str, error: Exception) -> tuple[int, ParseError]:
    """Return how far the parser got, and the error for the user."""
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        # libyaml counts bytes, so only ruamel.yaml's position is an index.
        index = getattr(error, "position", 0) if getattr(error, "encoding", "") == "unicode" else 0
        return index, syntax_error("YAML", text, line_at(text, index), None, "Check that line.")
    reached = mark.index
    context = getattr(error, "context", None) or ""
    said = f"{getattr(error, 'problem', '')} {context}"
    if context.startswith("while scanning") and "tab" not in said:
        mark = getattr(error, "context_mark", None) or mark
    advice = next((say for cue, say in _ADVICE.items() if cue in said), None)
    start = errors.line_text(text, mark.line + 1)[mark.column : mark.column + 1]
    advice = _RESERVED.get(start) or advice or "Check the indentation and the quotes."
    opener = getattr(error, "context_mark", None) if "flow" in context else None
    if opener and opener.line < mark.line:
        advice += f" The bracket opens at line {opener.line + 1}."
    return reached, syntax_error("YAML", text, mark.line + 1, mark.column + 1, advice, _MISTAKES)
