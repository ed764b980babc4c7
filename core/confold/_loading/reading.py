"""Read sources side by side, and check what their backends return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from confold._errors import ConfigError, InvalidSourceError, NotFoundError
from confold._loading.parts import Part, make_parts
from confold._sources.backend import Backend, Document
from confold._sources.request import Request
from confold._sources.session import Session
from confold._sources.source import Given, Source
from confold._tree.paths import Keys
from confold._tree.values import MAX_BYTES, SCALARS, checked, same, too_large

_labels = attrgetter("path", "format", "location", "version", "secret")


class Reading(NamedTuple):
    """What one source held when it was read."""

    source: Source
    backend: Backend
    documents: Sequence[Document] = ()
    pruned: Mapping[Keys, str] = {}
    absent: bool = False
    """It is optional, and was not found."""
    parts: Sequence[Part] = ()
    stale: bool = False
    """It was unavailable, and these parts come from its cache."""


def fetch(
    session: Session,
    sources: Sequence[Source],
    previous: Mapping[Source, Reading],
    check: Callable[[Backend], None] | None = None,
) -> list[Reading | ConfigError]:
    """Return each source's documents, not yet parsed, or its error.

    A source that has not changed gives the parts of its `previous` reading.
    """

    def read(backend: Backend, request: Request) -> Reading:
        if check:
            check(backend)
        return _read(backend, request, previous.get(request.source))

    return [
        result.restated(f"cannot read {source.name}: {_words(result)}", source=source.name)
        if isinstance(result, ConfigError)
        else result
        for source, result in zip(sources, session.call(sources, read), strict=True)
    ]


def parsed(
    reading: Reading | ConfigError, position: int, session: Session
) -> Reading | ConfigError:
    """Return a reading with its parts, or the error that prevents them."""
    if isinstance(reading, ConfigError) or reading.parts or reading.stale:
        return reading
    source, backend, documents = reading[:3]
    try:
        parts = make_parts(source, position, backend, documents, session.registry)
    except ConfigError as error:
        return error.restated()
    return reading._replace(parts=parts)


def unchanged(old: Reading, new: Reading) -> bool:
    """Tell whether two readings of a source hold the same."""
    return (
        (old.absent, old.stale, old.pruned) == (new.absent, new.stale, new.pruned)
        and len(old.documents) == len(new.documents)
        and all(map(_same_document, old.documents, new.documents))
    )


def _read(backend: Backend, request: Request, old: Reading | None) -> Reading:
    def attempt() -> Reading:
        if old and old.documents and not old.stale and not backend.changed(request, old.documents):
            return old
        items = _items(backend.read(request))
        try:
            documents = list(map(_checked, items))
        except InvalidSourceError as error:
            who = "it" if isinstance(backend, Given) else request.who()
            raise error.restated(f"{who} gave something odd: {error}") from None
        return Reading(request.source, backend, documents, request.pruned)

    try:
        new = request.retry(attempt)
    except NotFoundError as error:
        if not request.source.optional or error is request.absent_entry:
            raise
        new = Reading(request.source, backend, absent=True)
    return new._replace(parts=old.parts) if old and unchanged(old, new) else new


def _items(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        result = Document(result)
    single = isinstance(result, Document | str | bytes) or not isinstance(result, Iterable)
    return [result] if single else list(result)


def _checked(document: Any) -> Document:
    if not isinstance(document, Document):
        raise InvalidSourceError(f"a {type(document).__name__}, not a mapping or Documents.")
    data, path = document.data, document.path
    if not (
        isinstance(path, tuple | list)
        and all(isinstance(key, str) for key in path)
        and isinstance(document.location, str | None)
        and isinstance(document.version, str | int | None)
        and (
            document.format is None
            or (isinstance(document.format, str) and isinstance(data, str | bytes))
        )
    ):
        raise InvalidSourceError(
            "a malformed Document. `path` is a tuple of text, `location` is "
            "text, `version` is text or an integer, and data with a `format` is bytes."
        )
    if isinstance(data, str | bytes) and len(data) > MAX_BYTES:
        raise too_large()
    if type(data) in SCALARS and type(path) is tuple:
        return document
    return document._replace(data=checked(data), path=tuple(path))


def _same_document(old: Document, new: Document) -> bool:
    return old is new or (_labels(old) == _labels(new) and same(old.data, new.data))


def _words(error: ConfigError) -> str:
    return str(error) or error.reason.replace("_", " ")
