"""Turn a document's new data into what its backend stores, proving that nothing else changed."""

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from confold._emit.refusal import UnwritableError
from confold._errors import ParseError, ReadOnlyError
from confold._formats import BUILT_IN, Parser
from confold._loading.parts import format_of
from confold._sources.backend import Document
from confold._sources.plugins import Registry
from confold._sources.source import Source
from confold._tree.values import plain, same
from confold._writing.data import with_inherited
from confold._writing.spans import Edit
from confold._writing.splices import newline_near

EDITABLE = ("dotenv", "json", "toml", "yaml")
_BOM = "\ufeff"
_CAUSES = {
    "yaml": [
        (r"(?<![\w*])\*\w", "an anchor or << shares it with other keys"),
        (r"[^\r\n]\Z", "a | block ends a file that has no final line break"),
    ],
    "dotenv": [(r"\$\{", "a later line refers to it with ${...}")],
}
"""Signs in a text of why an edit may have had other effects."""


def kind_of(source: Source, document: Document) -> str | None:
    """Return the document's format by its main name, or None if it is plain data."""
    name = format_of(source, document)
    return BUILT_IN.get(name, name) if name else None


def rewrite(
    source: Source, document: Document, changed: Mapping[int, dict[str, Any]], registry: Registry
) -> Any:
    """Return the data to store, given the new data of each changed document in the file."""
    kind = kind_of(source, document)
    if kind is None:
        return plain(changed[0])
    encoding = source.encoding or "utf-8"
    stored = document.data or b""
    text = stored if isinstance(stored, str) else stored.decode(encoding)
    if isinstance(stored, bytes) and stored and text.encode(encoding) != stored:
        raise ReadOnlyError(f"{encoding} would not keep its bytes. Set a more exact `encoding`.")
    bom = _BOM if text.startswith(_BOM) else ""
    text = text.removeprefix(bom)
    parser = registry.parser(kind, source.timeout)
    try:
        for number, new in changed.items():
            text = _edit(kind, parser, text, number, new, source.expand)
        return bom + text if isinstance(stored, str) else (bom + text).encode(encoding)
    except UnwritableError as error:
        raise error.explained(kind, "Give another value or target.") from None
    except UnicodeEncodeError:
        raise ReadOnlyError(f"{encoding} cannot hold that text. Save the file as UTF-8.") from None


def _edit(
    kind: str, parser: Parser, text: str, number: int, new: dict[str, Any], expand: bool
) -> str:
    def read(text: str) -> list[Any]:
        return [parsed.data for parsed in parser.parse(text, expand)] or [{}]

    documents = read(text)
    old = documents[number]
    edited: str = import_module(f"{__package__}.{kind}").edit(Edit(text, number, old, new, expand))
    documents[number] = with_inherited(old, new)
    try:
        intact = same(plain(read(edited)), plain(documents))
    except ParseError:
        intact = False
    if not intact:
        causes = (
            f", as when {cause}" for sign, cause in _CAUSES.get(kind, ()) if re.search(sign, text)
        )
        cause = next(causes, "")
        raise ReadOnlyError(f"the edit would change other values{cause}. Edit the file by hand.")
    # A watch takes a blank file for one that is half written.
    return edited if edited.strip() else f"{edited}#{newline_near(text, 0)}"
