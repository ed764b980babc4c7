"""Parse a backend's documents, and give each its place among the layers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from confold._errors import ConfigError, InvalidSourceError, ParseError
from confold._formats import Parsed, Parser, decode
from confold._sources.backend import Backend, Document
from confold._sources.plugins import Registry
from confold._sources.source import Source
from confold._tree.leaves import Origin, Place
from confold._tree.names import split_keys
from confold._tree.paths import Keys
from confold._tree.values import MAX_DEPTH, Tagged, too_deep, type_name

NO_FORMAT = Parser(lambda text, expand: [])


class Part(NamedTuple):
    """A mapping that is ready to be flattened into leaves."""

    place: Place
    data: dict[str, Any]
    document: Document
    number: int = 0
    """Which of its file's non-empty documents it is."""
    tagged: bool = False
    uses: Mapping[str, set[str]] = {}


def make_parts(
    source: Source,
    position: int,
    backend: Backend,
    documents: Sequence[Document],
    registry: Registry,
) -> list[Part]:
    """Return the parts of one source, lowest layer first."""
    parts: list[Part] = []
    tree_layer = None
    for document in documents:
        try:
            name = format_of(source, document)
            parser = registry.parser(name, source.timeout) if name else NO_FORMAT
            for number, parsed in _parse(source, document, parser):
                layer = len(parts)
                if document.path and not number:
                    layer = tree_layer = layer if tree_layer is None else tree_layer
                place = place_of(source, backend, document, parser, (position, layer))
                parts.append(_part(place, parsed, document, number))
        except ConfigError as error:
            verb = "parse" if isinstance(error, ParseError) else "read"
            message = f"cannot {verb} {document.location or source.name}: {error}"
            raise error.restated(message, source=source.name) from None
    return sorted(parts, key=lambda part: part.place.rank)


def format_of(source: Source, document: Document) -> str | None:
    if isinstance(document.data, str | bytes | None):
        return source.format or document.format
    return None


def place_of(
    source: Source, backend: Backend, document: Document, parser: Parser, rank: tuple[int, int]
) -> Place:
    names = source.names or backend.names or parser.names
    if source.prefix and names != "env":
        raise InvalidSourceError("the setting `prefix` needs `names: env`.")
    folder = split_keys(document.path, ".") if names == "dotted" else document.path
    if len(folder) > MAX_DEPTH:
        raise too_deep()
    return Place(
        Origin(source.name, document.location, None, document.version),
        rank,
        source.at + folder,
        names,
        source.prefix,
        untyped=backend.untyped or parser.untyped,
        secret=backend.secret or document.secret if source.secret is None else source.secret,
        expand=source.expand,
    )


def _parse(source: Source, document: Document, parser: Parser) -> Iterator[tuple[int, Parsed]]:
    if parser is NO_FORMAT:
        if not (document.path or source.at or isinstance(document.data, dict)):
            raise InvalidSourceError("it is a single value with no key. Give the source an `at`.")
        yield 0, Parsed(document.data)
        return
    found = parser.parse(decode(document.data or b"", source.encoding), source.expand)
    if source.document == "all" or (not source.document and len(found) < 2):
        numbers = range(len(found))
    elif isinstance(source.document, int) and source.document < len(found):
        numbers = range(source.document, source.document + 1)
    else:
        listed = [f"{number} at line {parsed.line}" for number, parsed in enumerate(found[:50])]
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
                "It needs keys, each with a colon and a space after it."
            )
        yield number, found[number]


def _part(place: Place, parsed: Parsed, document: Document, number: int) -> Part:
    if isinstance(parsed.data, dict):
        return Part(place, parsed.data, document, number, parsed.tagged, parsed.uses)
    # A single value is a mapping of one key: the last of its path.
    keys: Keys = place.mount
    place = place._replace(mount=keys[:-1], names=place.names if document.path else None)
    return Part(place, {keys[-1]: parsed.data}, document)
