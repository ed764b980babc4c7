"""Read YAML: build its documents from its events, by the core schema of YAML 1.2."""

import binascii
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent

from confold._errors import LimitError, ParseError
from confold._formats.base import Content
from confold._formats.errors import duplicate_key
from confold._formats.yaml.events import STAR_NEEDS_QUOTES, consume, refuse_misreadings
from confold._tree import values
from confold._tree.leaves import Marks
from confold._tree.values import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_VALUES,
    SWITCHES,
    Lined,
    Merged,
    Tagged,
    spelled,
)

CORE = "tag:yaml.org,2002:"
_BARE = {"", *(spell(word) for word in SWITCHES for spell in (str, str.title, str.upper))}
"""Unquoted, these mean one thing or another by what they override."""
_MERGE: Any = object()
_COLLECTION_TAGS = ("!", CORE + "map", CORE + "seq")
TYPED_STARTS = frozenset("0123456789+-.~nNtTfFyYoO") | {""}
"""A plain scalar that starts with anything else is text."""

_CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **{
        sign + word: spelled(-math.inf if sign == "-" else math.inf, sign + word)
        for sign in ("", "+", "-")
        for word in (".inf", ".Inf", ".INF")
    },
    **{word: spelled(math.nan, word) for word in (".nan", ".NaN", ".NAN")},
}
# A leading zero marks an identifier, such as a postcode or a file mode, so it stays text.
_NUMBER = re.compile(
    r"(?P<based>0x[0-9a-fA-F]{1,3000}|0o[0-7]{1,3000})"
    r"|[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]+)?"
)
_PADDING = r"\A([-+]?)0+(?=[0-9])"


class _Anchor(NamedTuple):
    value: Any
    size: int = 1
    """The values in it, which count again at each alias."""
    height: int = 0
    text: str | None = None
    bare: bool = False
    characters: int = 0
    """Those of all the text in it, which count again at each alias too."""


def documents(text: str) -> list[Content]:
    refuse_misreadings(text)
    return consume(text, _build)


def _build(events: Iterator[Any]) -> list[Content]:
    # This loop is most of the time of a load, so its state is local and its scalar case is inline.
    documents: list[Content] = []
    anchors: dict[str, _Anchor] = {}
    stack: list[tuple[Any, ...]] = []
    container: Any = []  # the open list or mapping; outermost, a list that takes the root
    lines: Any = None  # the lines of the open mapping; None in a list
    key: Any = None  # the key that awaits its value
    key_event: Any = None
    value: Any
    count = deepest = first_line = 0
    room = MAX_BYTES  # for the text that aliases add
    tagged = aliased = False
    bare: set[tuple[int | None, str]] = set()
    for event in events:
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            if key is None and lines is not None:
                key = _MERGE if value == "<<" and not event.style else value
                if key in lines:
                    raise duplicate_key(_line(event))
                lines[key], key_event = event.start_mark.line + 1, event
                if event.anchor:
                    anchors[event.anchor] = _Anchor(value, text=value)
                continue
            if event.tag is not None:
                value, tagged = construct(event.tag, value, _line(event)), True
            elif not event.style and value[:1] in TYPED_STARTS:
                if value in _BARE and lines:
                    if not value and stack[-1][3].flow_style:
                        _refuse_joined(key_event)
                    bare.add((lines[key], key))
                value = resolve(value)
            if event.anchor:
                is_bare = not (event.style or event.tag) and event.value in _BARE
                anchors[event.anchor] = _Anchor(value, text=event.value, bare=is_bare)
            count += 1
        elif kind is MappingStartEvent or kind is yaml.SequenceStartEvent:
            if key is None and lines is not None:
                raise _complex_key(event)
            stack.append((container, lines, key, event, count, deepest))
            deepest = len(stack)
            if deepest > MAX_DEPTH:
                raise values.too_deep()
            key = None
            if kind is MappingStartEvent:
                container = Lined()
                lines = container.lines
            else:
                container, lines = [], None
            continue
        elif kind is MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = _merged(container) if lines and _MERGE in lines else container
            container, lines, key, event, count_before, deepest_before = stack.pop()
            count += 1
            if event.tag is not None and event.tag not in _COLLECTION_TAGS:
                value, tagged = _all_tagged(value, Tagged(_line(event), event.tag)), True
            if event.anchor:
                anchors[event.anchor] = _Anchor(value, count - count_before, deepest - len(stack))
            if deepest_before > deepest:
                deepest = deepest_before
        elif kind is yaml.AliasEvent:
            anchor = anchors.get(event.anchor) or _no_anchor(event)
            if key is None and lines is not None:
                key, key_event = _alias_key(anchor, lines, event), event
                continue
            if not anchor.characters:
                anchor = anchors[event.anchor] = anchor._replace(characters=_length(anchor.value))
            value, aliased, room = anchor.value, True, room - anchor.characters
            if room < 0:
                raise LimitError(f"its aliases add over {MAX_BYTES >> 20} MiB of text. Use fewer.")
            if anchor.bare and lines:
                bare.add((lines[key], key))
            count += anchor.size
            deepest = max(deepest, len(stack) + anchor.height)
            if deepest > MAX_DEPTH:
                raise values.too_deep()
        else:
            if kind is yaml.DocumentEndEvent:
                root = container.pop()
                if root is not None:
                    tagged = tagged and any(isinstance(s, Tagged) for s in values.scalars(root))
                    documents.append(Content(root, first_line, Marks(tagged, aliased, bare)))
                anchors, tagged, aliased, bare = {}, False, False, set()
            continue

        if count > MAX_VALUES:
            raise values.too_many()
        if lines is None:
            container.append(value)
            if not stack:
                first_line = _line(event)
        else:
            container[key] = value
            key = None
    return documents


def _length(value: Any) -> int:
    if isinstance(value, dict):
        return sum(len(key) + _length(item) for key, item in value.items())
    if isinstance(value, list):
        return sum(map(_length, value))
    return len(value) if isinstance(value, str | bytes) else len(getattr(value, "text", ""))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _merged(mapping: Lined) -> Lined:
    """Apply a mapping's `<<`: its own keys win, then those of the earliest merged mapping."""
    line, bases = mapping.lines.pop(_MERGE), mapping.pop(_MERGE)
    merged = Merged()
    merged.inherited = {}
    for base in reversed(bases) if isinstance(bases, list) else [bases]:
        if not isinstance(base, Lined):
            raise ParseError(f"the << at line {line} needs a mapping, or a list of mappings.")
        merged.inherited.update(base)
        merged.lines.update(base.lines)
    merged.update(merged.inherited | mapping)
    merged.lines.update(mapping.lines)
    return merged


def _all_tagged(value: Any, tag: Tagged) -> Any:
    """Keep a tagged mapping's keys, so that filters and higher layers see its paths."""
    if not (isinstance(value, Lined) and value):
        return tag
    return Lined({key: _all_tagged(item, tag) for key, item in value.items()}, value.lines)


def _alias_key(anchor: _Anchor, lines: dict[str, int], event: Any) -> str:
    if anchor.text is None:
        raise _complex_key(event)
    if anchor.text in lines:
        raise duplicate_key(_line(event))
    lines[anchor.text] = _line(event)
    return anchor.text


def _refuse_joined(key: Any) -> None:
    """Refuse `{password:x}`, which YAML reads as one key, and which would be printed as one."""
    if type(key) is ScalarEvent and not key.style and ":" in key.value:
        raise ParseError(
            f"a colon in the braces at line {_line(key)} has no space after it. "
            "Add one, or put the key in quotes if the colon is part of it."
        )


def _no_anchor(event: Any) -> _Anchor:
    raise ParseError(
        f"the alias at line {_line(event)} names no anchor that ends before it. {STAR_NEEDS_QUOTES}"
    )


def _complex_key(event: Any) -> ParseError:
    return ParseError(
        f"the key at line {_line(event)} is a list or a mapping, and keys are text. "
        "Text that starts with {{ or [ needs quotes."
    )


def resolve(text: str) -> Any:
    """Return the value of a plain scalar with no tag."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text.isdecimal() and text.isascii() and text[0] != "0" and len(text) < 19:
        return int(text)
    number = not text[0].isalpha() and _NUMBER.fullmatch(text)
    if not number:
        return text
    if number.lastgroup == "based":
        return spelled(int(text, 0), text)
    return values.real(text) if "." in text else values.decimal(text)


def construct(tag: str, text: str, line: int) -> Any:
    """Return the value of a scalar with an explicit tag."""
    kind = tag.removeprefix(CORE) if tag.startswith(CORE) else None
    if kind == "str" or tag == "!":
        return text
    if kind == "binary":
        try:
            return binascii.a2b_base64("".join(text.split()), strict_mode=True)
        except ValueError:
            pass
    elif kind in ("null", "bool", "int", "float"):
        value = resolve(re.sub(_PADDING, r"\1", text))
        if kind == "float" and values.type_name(value) == "int":
            value = values.decimal(f"{value}.0")
        if values.type_name(value) == kind:
            return value
    else:
        return Tagged(line, tag)
    raise ParseError(f"the value at line {line} does not fit its !!{kind} tag. Remove the tag.")
