"""Parse: turn a source's documents into layers of plain data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from confold._errors import ConfigError, InvalidSourceError, ParseError
from confold._formats.base import Content, Format, document_text
from confold._formats.encrypted import refuse_encrypted
from confold._pipeline.fetch import Cached, Fetched, Reading
from confold._runtime.backend import Backend, Document
from confold._runtime.formats import Formats, LoadedFormat
from confold._runtime.leases import Term
from confold._spec.source import Source
from confold._tree.leaves import Layer, Origin, Provenance, Subtree
from confold._tree.paths import Keys, split_keys
from confold._tree.values import MAX_DEPTH, Lined, Tagged, same, too_deep, type_name


class Parsed(NamedTuple):
    """The layers of one source, lowest first."""

    reading: Reading
    layers: Sequence[Layer]

    @property
    def source(self) -> Source:
        return self.reading.source

    @property
    def documents(self) -> Sequence[Document]:
        return self.reading.documents if isinstance(self.reading, Fetched) else ()

    @property
    def terms(self) -> Sequence[Term]:
        return self.reading.terms if isinstance(self.reading, Fetched) else ()


Read = Callable[[Sequence[Source]], Sequence[Parsed | ConfigError]]
"""Fetches and parses sources, or gives what was read of them before."""


def parse(reading: Reading | ConfigError, formats: Formats) -> Parsed | ConfigError:
    if isinstance(reading, ConfigError):
        return reading
    if not isinstance(reading, Fetched):
        return Parsed(reading, reading.layers if isinstance(reading, Cached) else ())
    source, backend = reading.source, reading.backend
    expires = reading.expires
    layers: list[Layer] = []
    entries: Layer = []  # Those of a tree make one layer together.
    for index, document in enumerate(reading.documents):
        try:
            format = format_of(source, document, formats)
            provenance = provenance_of(source, backend, document, format, expires)
            contents = _contents(source, *plain_text(document, format, formats, source))
            visible = _visible(source, document, format)
            for number, content in contents:
                layer = entries if document.path and not number else []
                if not layer:
                    layers.append(layer)
                subtree = _subtree(provenance, content, document, index, number)
                if document.decrypted:
                    subtree = _compared(subtree, visible.get(number, {}), source)
                layer.append(subtree)
        except ConfigError as error:
            verb = "parse" if isinstance(error, ParseError) else "read"
            message = f"cannot {verb} {document.location or source.name}: {error}"
            return error.restated(message, source=source.name)
    return Parsed(reading, layers)


def format_of(source: Source, document: Document, formats: Formats) -> LoadedFormat | None:
    """Return a document's format, or None if it is plain data already."""
    name = isinstance(document.data, str | bytes | None) and (source.format or document.format)
    return formats.get(name, source.timeout) if name else None


def plain_text(
    document: Document, format: LoadedFormat | None, formats: Formats, source: Source
) -> tuple[Document, LoadedFormat | None]:
    """Return a document and its format as they are once it is decrypted, if it is encrypted."""
    if not document.decrypted:
        return document, format
    data, _, name = document.decrypted
    return document._replace(data=data), formats.get(name, source.timeout) if name else format


def provenance_of(
    source: Source,
    backend: Backend,
    document: Document,
    format: LoadedFormat | None,
    expires: datetime | None = None,
) -> Provenance:
    declared = format.declared if format else Format
    names = source.names or backend.names or declared.names
    if source.prefix and names != "env":
        raise InvalidSourceError("the setting `prefix` needs `names: env`.")
    names = document.names or names
    folder = split_keys(document.path, ".") if names == "dotted" else document.path
    if len(folder) > MAX_DEPTH:
        raise too_deep()
    return Provenance(
        Origin(source.name, document.location, None, document.version, expires=expires),
        source.at + folder,
        names,
        source.prefix if names == "env" else "",
        untyped=backend.untyped or declared.untyped,
        secret=backend.secret or document.secret if source.secret is None else source.secret,
        expand=source.expand and not document.verbatim,
        variables=names == "env"
        and (declared.names == "env" or document.path == (document.location,)),
        env_entry=bool(format and document.path) and (source.names or backend.names) == "env",
    )


def _contents(
    source: Source, document: Document, format: LoadedFormat | None
) -> Iterator[tuple[int, Content]]:
    """Yield the parts of a document that the source asks for, each with its number."""
    if format is None:
        if not (document.path or source.at or isinstance(document.data, dict)):
            raise InvalidSourceError("it is a single value with no key. Give the source an `at`.")
        yield 0, Content(document.data)
        return
    stored = document.data or b""
    text = document_text(stored, format.encoding_of(stored, source.encoding))
    refuse_encrypted(text)
    found = format.parse(text, source.expand and not document.verbatim)
    if source.document == "all" or (not source.document and len(found) < 2):
        numbers = range(len(found))
    elif isinstance(source.document, int) and source.document < len(found):
        numbers = range(source.document, source.document + 1)
    else:
        listed = [f"{number} at line {one.line}" for number, one in enumerate(found[:50])]
        raise ParseError(
            f"it holds {len(found)} documents ({', '.join(listed)}). "
            "Set `document` on the source to one of these indices, or to `all`."
        )
    for number in numbers:
        data = found[number].data
        if not isinstance(data, dict):
            what = "a tagged value" if isinstance(data, Tagged) else f"a {type_name(data)}"
            raise ParseError(
                f"the top level, at line {found[number].line}, is {what} and not a mapping. "
                "It needs keys. In YAML, each has a colon and a space after it."
            )
        yield number, found[number]


def _visible(source: Source, document: Document, format: LoadedFormat | None) -> dict[int, Any]:
    """Return what each part of an encrypted document shows without a key, if that can be read."""
    if format and document.decrypted:
        with suppress(ConfigError):
            found = format.parse(document_text(document.decrypted.visible), source.expand)
            return {number: content.data for number, content in enumerate(found)}
    return {}


def _compared(subtree: Subtree, visible: Any, source: Source) -> Subtree:
    """Return a decrypted subtree with its encrypted keys, and the stored file's lines."""
    encrypted: set[Keys] = set()

    def compare(data: dict[str, Any], shown: Any, parent: Keys) -> Lined:
        shown = shown if isinstance(shown, dict) else {}
        lines = getattr(shown, "lines", None) or getattr(data, "lines", {})
        mapping = Lined(data, lines)
        for key, value in data.items():
            if isinstance(value, dict) and value:
                mapping[key] = compare(value, shown.get(key), (*parent, key))
            elif key not in shown or not same(value, shown[key]):
                encrypted.add((*parent, key))
        return mapping

    data = compare(subtree.data, visible, ())
    marks = subtree.marks._replace(encrypted=() if source.secret is False else encrypted)
    return subtree._replace(data=data, marks=marks)


def _subtree(
    provenance: Provenance, content: Content, document: Document, index: int, number: int
) -> Subtree:
    if isinstance(content.data, dict):
        return Subtree(provenance, content.data, index, number, content.marks)
    # A single value is a mapping of one key: the last of its path.
    *mount, key = provenance.mount
    names = provenance.names if document.path else None
    return Subtree(provenance._replace(mount=tuple(mount), names=names), {key: content.data}, index)
