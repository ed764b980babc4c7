"""Edit JSON text in place."""

import json
import re
from collections.abc import Iterator
from typing import Any

from confold._emit.json import spell
from confold._formats.json import TOKENS
from confold._writing.brackets import edit_brackets
from confold._writing.spans import Edit, Entry, Span, align, labelled
from confold._writing.splices import Splice, line_start, newline_near, spliced

_INDENT = re.compile(r"\n([ \t]+)\S")
_MARGIN = re.compile(r"[ \t]*")


def edit(job: Edit) -> str:
    text, _, old, new, _ = job
    if not text.strip():
        return text + spell(new, "  ") + "\n"
    indent = _INDENT.search(text)
    step = indent[1] if indent else None if old else "  "
    return spliced(text, _reconcile(text, _index(text), old, new, step))


def _index(text: str) -> Span:
    stack = [Span("list", 0, 0)]
    key = None
    for token in TOKENS.finditer(text):
        word, parent = token[0], stack[-1]
        if word in ("}", "]"):
            stack.pop().end = token.end()
        elif word in (":", ","):
            continue
        elif parent.kind == "mapping" and key is None:
            key = token
        else:
            span = Span(
                "mapping" if word == "{" else "list" if word == "[" else "scalar", *token.span()
            )
            name = json.loads(key[0]) if key else None
            parent.entries.append(Entry(name, (key or token).start(), token.start(), span))
            key = None
            if span.kind != "scalar":
                stack.append(span)
    return stack[0].entries[0].value


def _reconcile(text: str, span: Span, old: Any, new: Any, step: str | None) -> Iterator[Splice]:
    if not (span.holds(new) and span.entries):
        margin = _MARGIN.match(text, line_start(text, span.start))
        newline = newline_near(text, span.start) + (margin[0] if margin else "")
        yield Splice(span.start, span.end, spell(new, step, newline))
        return
    change = align(old, new)
    for label, entry in labelled(span):
        if label in change.changed:
            yield from _reconcile(text, entry.value, old[label], change.changed[label], step)

    def spell_entry(label: str | int, value: Any, margin: str | None) -> str:
        name = f"{spell(label)}: " if isinstance(label, str) else ""
        return name + (spell(value, step, margin) if margin else spell(value))

    yield from edit_brackets(text, span, change, spell_entry)
