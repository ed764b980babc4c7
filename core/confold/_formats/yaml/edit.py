"""Edit YAML text in place. A round-trip dump would not keep its bytes, so this splices."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import yaml
from yaml import ScalarEvent

from confold._errors import ReadOnlyError
from confold._formats import splicing
from confold._formats.base import Edit
from confold._formats.splicing import Member, Span, Splice, line_end, line_start, newline_near
from confold._formats.yaml import dump
from confold._formats.yaml.events import consume
from confold._formats.yaml.read import resolve

_BODY_MARGIN = re.compile(r"[\r\n]( +)[^ \r\n]")
_BLANKS = r"(?:\s++|#[^\r\n]*+)*+"
_SKIP = re.compile(_BLANKS)
_COLON = re.compile(_BLANKS + ":")
_PROPERTIES = re.compile(rf"(?:{_BLANKS}(?:!<[^>]*+>|[&!][^\s,\[\]{{}}]*+))*+")
BLOCK_HEADER = re.compile(r"[|>][-+0-9]*")


def edited(job: Edit) -> str:
    text, old, new, number, _ = job
    newline = newline_near(text, len(text))
    roots = index(text)
    if not roots:
        lines = dump.block(new, 0, dump.Layout())
        start = "" if not text or text.endswith(("\n", "\r")) else newline
        return text + start + "".join(line + newline for line in lines)
    root = roots[number]
    if not new and len(roots) > 1:
        # An empty document is not counted, which would renumber those after it.
        return splicing.spliced(text, [Splice(root.start, root.end, "{}")])
    result = splicing.spliced(text, _Editor(text, root).collection(root, old, new))
    return splicing.never_blank(
        result if result.endswith(text[-1]) else splicing.ending_like(text, result), text
    )


class _Editor:
    def __init__(self, text: str, root: Span) -> None:
        self._text = text
        self._root = root

    def collection(self, span: Span, old: Any, new: Any) -> Iterator[Splice]:
        change = splicing.align(old, new)
        entries = dict(splicing.labelled(span))
        if any(label not in entries for label in change.removed):
            raise _shared("comes through <<", span)
        for label, value in change.changed.items():
            if label in entries:
                yield from self._value(entries[label], span, old[label], value)
            elif isinstance(old[label], dict) and isinstance(value, dict):
                raise _shared("is in a mapping that comes through <<", span)
            else:
                change.added[label] = value  # It came through <<, and a key of its own wins.
        if span.bracketed:
            yield from splicing.edit_brackets(self._text, span, change, _flow_entry)
        else:
            yield from self._edit_block(span, change)

    def _value(self, entry: Member, parent: Span, old: Any, new: Any) -> Iterator[Splice]:
        span = entry.value
        if is_alias(span) and isinstance(old, dict) and isinstance(new, dict):
            raise _shared("is inside the alias", span)
        refilled = not span.entries and span.kind == "mapping" and not parent.bracketed
        merges = span.kind == "mapping" and any(one.key is None for one in span.entries)
        alike = span.holds(old) and span.holds(new)  # A tagged list is not read as a list.
        if alike and (new or span.bracketed or merges) and not refilled:
            yield from self.collection(span, old, new)
        elif parent.bracketed:
            yield self._head(entry, self._scalar(span, new, flow=True))
        elif dump.has_entries(new):
            yield from self._replace(entry, "", self._lines_beneath(entry, new))
        elif literal := self._literal(entry, new):
            yield from self._replace(entry, *literal)
        else:
            yield from self._replace(entry, self._scalar(span, new, flow=False), [])

    def _replace(self, entry: Member, head: str, body: list[str]) -> Iterator[Splice]:
        """Replace a value with `head`, on its key's line, and the lines of `body` beneath it.

        The two are spliced apart, so that a comment at the end of the key's line stays.
        """
        text, span = self._text, entry.value
        splice = self._head(entry, head)
        yield splice
        below = line_end(text, splice.end).start()
        end = max(below, line_end(text, span.end).start())
        newline = newline_near(text, below)
        yield Splice(below, end, "".join(newline + line for line in body))

    def _head(self, entry: Member, head: str) -> Splice:
        text, span, event = self._text, entry.value, entry.value.event
        start, end = event.start_mark.index, span.end
        if is_block_scalar(span) and (header := BLOCK_HEADER.match(text, span.start)):
            end = header.end()
        elif not span.bracketed:
            end = len(text[entry.colon : span.start].partition("#")[0].rstrip()) + entry.colon
            if line_start(text, span.start) <= entry.colon:  # as in `- a: 1`
                end = span.end
        if event.anchor and not is_alias(span):
            head = f"&{event.anchor} {head}".rstrip()
        if head and entry.colon <= start < end:
            return Splice(start, end, head)
        colon = ":" if entry.key is not None and text[entry.colon - 1] != ":" else ""
        return Splice(entry.colon, end, colon + (head and f" {head}"))

    def _scalar(self, span: Span, new: Any, flow: bool) -> str:
        """Spell a value on one line, in the quotes that the old one had."""
        style = getattr(span.event, "style", None)
        if isinstance(new, str) and style == "'" and new.isprintable():
            return "'" + new.replace("'", "''") + "'"
        if isinstance(new, str) and style == '"':
            return dump.double_quoted(new)
        return self._null if new is None and not flow else dump.inline(new, flow)

    def _literal(self, entry: Member, new: Any) -> tuple[str, list[str]] | None:
        """Spell text as a `|` block, if the old value was a block and the text fits in one."""
        span = entry.value
        margin = _BODY_MARGIN.search(self._text, span.start, span.end)
        if not (is_block_scalar(span) and margin and isinstance(new, str)):
            return None
        lines = new.removesuffix("\n").split("\n")
        fits = lines[0][:1].strip() and lines[-1].strip() and "".join(lines).isprintable()
        if not fits or (new.endswith("\n") and span.end == len(self._text)):
            return None
        return "|" if new.endswith("\n") else "|-", [line and margin[1] + line for line in lines]

    def _lines_beneath(self, entry: Member, new: Any) -> list[str]:
        column = self._column(entry.start)
        if entry.key is None:
            return dump.block(new, column + 2, self._layout)
        return dump.beneath_key(new, column, self._layout)

    def _edit_block(self, span: Span, change: splicing.Alignment) -> Iterator[Splice]:
        text, entries = self._text, splicing.labelled(span)
        first, last = span.entries[0], span.entries[-1]
        column = self._column(first.start)
        added = dump.block(change.added, column, self._layout) if change.added else []
        kept = [entry for label, entry in entries if label not in change.removed]
        removed = [entry for label, entry in entries if label in change.removed]
        newline = newline_near(text, last.value.end)
        shares_line = splicing.margin_at(text, first.start) is None
        if not kept and (added or shares_line):
            yield Splice(first.start, last.value.end, newline.join(added)[column:])
            return
        if removed and removed[0] is first and shares_line:
            # The first entry shares its line with a dash, so the next one moves up to it.
            yield Splice(first.start, kept[0].start)
            removed = [entry for entry in removed if entry.start > kept[0].start]
        for entry in removed:
            before = bisect(kept, entry.start, key=lambda one: one.start)
            # After a | block, an indented comment that is left behind would become part of it.
            exposed = before > 0 and is_block_scalar(_last_scalar(kept[before - 1].value))
            yield from self._remove(entry, keep_comments=not exposed)
        if added:
            end = line_end(text, kept[-1].value.end).start()
            yield Splice(end, end, "".join(newline + line for line in added))

    def _remove(self, entry: Member, keep_comments: bool) -> Iterator[Splice]:
        span = entry.value
        if span.bracketed or not keep_comments:
            yield splicing.whole_lines(self._text, entry.start, span.end)
            return
        yield splicing.whole_lines(self._text, entry.start, entry.colon)
        for child in span.entries:
            yield from self._remove(child, keep_comments)

    def _column(self, position: int) -> int:
        return position - line_start(self._text, position)

    @cached_property
    def _layout(self) -> dump.Layout:
        """The indentation that the document first uses for a mapping and for a list."""
        steps: dict[str, int] = {}
        for parent, entry in _walk(self._root):
            if parent.kind == "mapping" and not entry.value.bracketed:
                step = self._column(entry.value.entries[0].start) - self._column(entry.start)
                steps.setdefault(entry.value.kind, step)
            if len(steps) == 2:
                break
        return dump.Layout(steps.get("mapping", 2), steps.get("list", steps.get("mapping", 2)))

    @cached_property
    def _null(self) -> str:
        """The way that the document first spells null."""
        nulls = (entry.value for _, entry in _walk(self._root) if is_null(entry.value))
        return next((str(span.event.value) for span in nulls), "null")


def _shared(how: str, span: Span) -> ReadOnlyError:
    return ReadOnlyError(
        f"the key {how} at line {span.event.start_mark.line + 1}, so other keys share it. "
        "Edit the file by hand."
    )


def _last_scalar(span: Span) -> Span:
    return span if span.bracketed else _last_scalar(span.entries[-1].value)


def _walk(span: Span) -> Iterator[tuple[Span, Member]]:
    for entry in span.entries:
        yield span, entry
        if entry.value.entries:
            yield from _walk(entry.value)


def _flow_entry(label: str | int, value: Any, margin: str | None) -> str:
    name = f"{dump.key(label, flow=True)}: " if isinstance(label, str) else ""
    return name + dump.inline(value, flow=True)


def index(text: str) -> list[Span]:
    """Return the root of each non-empty document. A span starts after its anchor and tag."""
    roots = consume(text, lambda events: _index(text, events))
    return [root for root in roots if not is_null(root)]


def is_null(span: Span) -> bool:
    event = span.event
    return type(event) is ScalarEvent and not event.style and resolve(event.value) is None


def is_alias(span: Span) -> bool:
    return type(span.event) is yaml.AliasEvent


def is_block_scalar(span: Span) -> bool:
    return type(span.event) is ScalarEvent and span.event.style in ("|", ">")


def _index(text: str, events: Iterator[Any]) -> list[Span]:
    roots: list[Span] = []
    stack: list[Span] = []
    key: Any = None
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            span = stack.pop()
            span.end = event.end_mark.index if span.bracketed else span.entries[-1].value.end
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif stack and stack[-1].kind == "mapping" and key is None:
            key = event
        else:
            if stack:
                entry = _entry(text, stack[-1], key, event)
                stack[-1].entries.append(entry)
                span, key = entry.value, None
            else:
                roots.append(span := _span(text, event, event.start_mark.index))
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(span)
    return roots


def _entry(text: str, parent: Span, key: Any, event: Any) -> Member:
    name = None
    if key is not None:
        start = key.start_mark.index
        found = _COLON.match(text, key.end_mark.index)
        colon = found.end() if found else key.end_mark.index
        if type(key) is ScalarEvent and (key.style or key.value != "<<"):
            name = key.value
    elif parent.bracketed:
        start = colon = event.start_mark.index
    else:
        # No event marks a dash, but only blanks and comments come between it and the last item.
        start = _end(_SKIP, text, parent.entries[-1].value.end if parent.entries else parent.start)
        colon = start + 1
    return Member(name, start, colon, _span(text, event, colon))


def _span(text: str, event: Any, colon: int) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    if type(event) is yaml.AliasEvent:
        return Span("scalar", start, end, event)
    empty = type(event) is ScalarEvent and not event.value and not event.style
    if event.anchor or event.tag is not None:
        start = _end(_PROPERTIES, text, start)
        start = start if empty else _end(_SKIP, text, start)
    elif empty:
        start = colon  # The two parsers mark a missing value in different places.
    if type(event) is not ScalarEvent:
        span = Span(
            "mapping" if type(event) is yaml.MappingStartEvent else "list", start, end, event
        )
        span.bracketed = bool(event.flow_style)
        return span
    span = Span("scalar", start, start if empty else end, event)
    if is_block_scalar(span):
        # Its mark runs on over the blank lines after it, which are its own only under `+`.
        keeps = "+" in text[start : _end(BLOCK_HEADER, text, start)]
        body = text[start:end].rstrip(" ") if keeps else text[start:end].rstrip(" \r\n")
        span.end = line_end(text, start + len(body.removesuffix("\n").removesuffix("\r"))).start()
    return span


def _end(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
