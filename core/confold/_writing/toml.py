"""Edit TOML text in place.

This splices, as the other formats do. tomlkit takes the comment above a header to belong to the
table before it, so it would delete or displace that comment along with the table's keys.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from confold._emit import toml as emit
from confold._errors import ParseError
from confold._formats.toml import parse
from confold._writing.brackets import edit_brackets
from confold._writing.spans import Edit, Span, align, labelled
from confold._writing.splices import (
    Splice,
    ending_like,
    line_end,
    line_start,
    margin_at,
    newline_near,
    spliced,
    whole_lines,
)
from confold._writing.toml_spans import Path, Statement, index

_DATE = re.compile(r"[0-9]{4}-|[0-9]{2}:")
_COMMENT_LINES = re.compile(r"(?:^[ \t]*#.*\n)*\Z", re.MULTILINE)


def edit(job: Edit) -> str:
    text = job.text
    if text and not text.endswith("\n"):
        text += newline_near(text, len(text))
    editor = _Editor(text)
    splices = list(editor.table((), job.old, job.new))
    return ending_like(job.text, spliced(text, splices + editor.sections))


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._statements = index(text)
        self._within: dict[Path, list[Statement]] = {}
        for statement in self._statements:
            for length in range(len(statement.path) + 1):
                self._within.setdefault(statement.path[:length], []).append(statement)
        self.sections: list[Splice] = []
        """New sections go last, so that none comes between a table and its new keys."""

    def table(self, path: Path, old: Any, new: Any) -> Iterator[Splice]:
        """Edit a table, or an array of tables, that is made of whole statements."""
        change = align(old, new)
        removed, added = set(change.removed), change.added
        for label, value in change.changed.items():
            inside = self._within[(*path, label)]
            own = next((one for one in inside if one.path == (*path, label)), None)
            if own and own.value:
                yield from self._value(own.value, old[label], value)
            elif _same_kind(old[label], value) and (value or own):
                yield from self.table((*path, label), old[label], value)
            else:
                removed.add(label)
                added[label] = value
        for label in removed:
            for statement in self._within[(*path, label)]:
                yield whole_lines(self._text, statement.start, statement.end)
        if isinstance(added, list):
            for item in added:
                self._add_section(path, f"[[{_dotted(path)}]]\n{emit.pairs(item)}")
        elif added:
            yield from self._add_keys(path, added)

    def _add_keys(self, path: Path, added: dict[str, Any]) -> Iterator[Splice]:
        # The statements that a new key can follow: the table's header, or its own keys.
        own = [one for one in self._within.get(path, []) if len(one.section) <= len(path)]
        text, last = self._text, own[-1] if own else None
        dotted = last is not None and len(last.section) < len(path)
        tables = {k: v for k, v in added.items() if isinstance(v, dict) and v and not dotted}
        values = {k: v for k, v in added.items() if k not in tables}
        if values and last:
            lines = emit.pairs(values, _dotted(path[len(last.section) :]) + "." if dotted else "")
            margin = margin_at(text, last.start) or ""
            yield self._insertion(
                line_end(text, last.end).end(), re.sub(r"(?m)^(?=.)", margin, lines)
            )
        elif values and path:
            self._add_section(path, f"[{_dotted(path)}]\n{emit.pairs(values)}")
        elif values:
            yield self._first_keys(emit.pairs(values))
        if tables:
            self._add_section(path, emit.document(tables, _dotted(path) + "." if path else ""))

    def _first_keys(self, lines: str) -> Splice:
        """Put keys above the first header, and above the comment that belongs to it."""
        if not self._statements:
            return self._insertion(len(self._text), lines)
        above = _COMMENT_LINES.search(
            self._text, 0, line_start(self._text, self._statements[0].start)
        )
        return self._insertion(above.start() if above else 0, lines + "\n")

    def _add_section(self, path: Path, lines: str) -> None:
        end = line_end(self._text, self._within[path][-1].end).end() if path else len(self._text)
        self.sections.append(self._insertion(end, "\n" + lines if end else lines))

    def _insertion(self, position: int, lines: str) -> Splice:
        newline = newline_near(self._text, max(0, position - 2))
        return Splice(position, position, lines.replace("\n", newline))

    def _value(self, span: Span, old: Any, new: Any) -> Iterator[Splice]:
        entries = labelled(span)
        # An inline table with dotted keys has no entry for each of its own keys.
        if not (span.holds(new) and entries) or any(label is None for label, _ in entries):
            yield Splice(span.start, span.end, _like(self._text[span.start : span.end], new))
            return
        change = align(old, new)
        for label, entry in entries:
            if label in change.changed:
                yield from self._value(entry.value, old[label], change.changed[label])
        yield from edit_brackets(self._text, span, change, _inline_entry)


def _same_kind(old: Any, new: Any) -> bool:
    if isinstance(old, list):
        return isinstance(new, list) and all(isinstance(item, dict) for item in new)
    return isinstance(new, dict)


def _dotted(path: Path) -> str:
    return ".".join(emit.key(key) for key in path if isinstance(key, str))


def _inline_entry(label: str | int, value: Any, margin: str | None) -> str:
    return (f"{emit.key(label)} = " if isinstance(label, str) else "") + emit.inline(value)


def _like(old: str, new: Any) -> str:
    """Spell a value as the old one was spelled, if that was a date or in single quotes."""
    if isinstance(new, str) and new.isprintable():
        if old.startswith("'") and "'" not in new:
            return f"'{new}'"
        with suppress(ParseError):
            if _DATE.match(old) and parse(f"k = {new}")[0].data == {"k": new}:
                return new
    return emit.inline(new)
