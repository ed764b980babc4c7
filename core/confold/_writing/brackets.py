"""Remove and add the entries of a collection in brackets, in JSON, TOML or YAML."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from confold._writing.spans import Alignment, Entry, Span, labelled
from confold._writing.splices import Splice, line_end, margin_at, newline_near, whole_lines

Spell = Callable[[Any, Any, str | None], str]
"""Takes a key or index, its value, and the line break and margin if each entry has a line."""

_REST_OF_LINE = re.compile(r"[ \t]*(,?)[ \t]*(?:#[^\r\n]*)?[\r\n]")


def edit_brackets(text: str, span: Span, change: Alignment, spell: Spell) -> Iterator[Splice]:
    if not (change.removed or change.added):
        return
    entries = labelled(span)
    kept = [entry for label, entry in entries if label not in change.removed]
    margin = margin_at(text, span.entries[-1].start) if entries else None
    gap = None if margin is None else newline_near(text, span.entries[-1].start) + margin
    items = change.added.items() if isinstance(change.added, dict) else enumerate(change.added)
    added = [spell(label, value, gap) for label, value in items]
    if not kept and not (added and entries):
        yield Splice(span.start + 1, span.end - 1, ", ".join(added))
    elif not kept:
        yield Splice(
            span.entries[0].start, span.entries[-1].value.end, f",{gap or ' '}".join(added)
        )
    elif gap and all(_has_own_lines(text, entry) for entry in span.entries):
        yield from _edit_lines(text, span, kept, added, gap)
    else:
        tight = text.startswith(",", span.entries[-1].start - 1)
        yield from _edit_run(span, kept, added, gap or ("" if tight else " "))


def _has_own_lines(text: str, entry: Entry) -> bool:
    return margin_at(text, entry.start) is not None and bool(
        _REST_OF_LINE.match(text, entry.value.end)
    )


def _edit_lines(
    text: str, span: Span, kept: list[Entry], added: list[str], gap: str
) -> Iterator[Splice]:
    """Edit by whole lines, so that each comment stays with its entry."""

    def comma_after(entry: Entry) -> tuple[int, int]:
        rest = _REST_OF_LINE.match(text, entry.value.end)
        return rest.span(1) if rest and rest[1] else (entry.value.end, entry.value.end)

    staying = {entry.start for entry in kept}
    for entry in span.entries:
        if entry.start not in staying:
            yield whole_lines(text, entry.start, entry.value.end)
    trailing = text[slice(*comma_after(span.entries[-1]))]
    yield Splice(*comma_after(kept[-1]), "," if added else trailing)
    if added:
        end = line_end(text, kept[-1].value.end).start()
        yield Splice(end, end, ",".join(gap + item for item in added) + trailing)


def _edit_run(span: Span, kept: list[Entry], added: list[str], gap: str) -> Iterator[Splice]:
    staying = {entry.start for entry in kept}
    for entry, following in pairwise(span.entries):
        if entry.start not in staying and entry.start < kept[-1].start:
            yield Splice(entry.start, following.start)
    more = "".join(f",{gap}{item}" for item in added)
    yield Splice(kept[-1].value.end, span.entries[-1].value.end, more)
