"""Turn YAML text into events, or say what is wrong with its syntax."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import yaml
from yaml.cyaml import CParser

from confold._errors import ConfigError, ParseError
from confold._formats import errors
from confold._formats.errors import Mistake, line_at, syntax_error

T = TypeVar("T")

_EVENT_FIELDS = ("start_mark", "end_mark", "anchor", "tag", "value", "style", "flow_style")

STAR_NEEDS_QUOTES = 'Text that starts with * needs quotes in YAML, as in "*.password".'
_MISTAKES: list[Mistake] = [
    (r"^ *\t", "It is indented with a tab. Indent with spaces."),
    (r"[\[{,:] *\$\{.*[\]}] *[\]},]", "Inside brackets or braces, a ${...} needs quotes."),
    (r"\{\{", "Text that starts with {{ needs quotes, or the template was not rendered."),
]
_RESERVED = {"*": STAR_NEEDS_QUOTES} | {
    char: f"Text that starts with {char} needs quotes in YAML." for char in "@%`!&"
}
# The parsers' own messages can quote the input, so they only choose among ours.
_ADVICE = {
    "mapping values are not allowed": "Check the indentation, or quote text that holds a colon.",
    "unknown escape": "A backslash is an escape in double quotes. Use single quotes.",
    "double-quoted scalar": "A backslash is an escape in double quotes. Use single quotes.",
    "quoted scalar": "A quote is not closed.",
    "flow sequence": "Check the brackets and commas, and quote text that holds either.",
    "flow mapping": "Check the braces and commas, and quote text that holds either.",
    "simple key": "A key needs a colon and a space after it.",
}


def consume(text: str, reader: Callable[[Iterator[Any]], T]) -> T:
    """Return what `reader` makes of the events of `text`.

    libyaml is twenty times as fast as ruamel.yaml, but refuses some valid YAML 1.2, such as an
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
    raise (first if first[0] > second[0] else second)[1]


def _from_libyaml(text: str) -> Iterator[Any]:
    return iter(CParser(text).get_event, None)


def _from_ruamel(text: str) -> Iterator[Any]:
    """Yield its events as PyYAML's classes of the same names, so that readers know one kind."""
    from ruamel.yaml import YAML

    for event in YAML(typ="safe", pure=True).parse(text):
        twin = object.__new__(getattr(yaml, type(event).__name__))
        vars(twin).update({name: getattr(event, name, None) for name in _EVENT_FIELDS})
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
    return reached, syntax_error("YAML", text, mark.line + 1, mark.column + 1, advice, _MISTAKES)
