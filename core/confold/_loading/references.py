"""Fetch the secrets that `${secret:...}` references name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import takewhile

from confold._errors import ConfigError, InvalidSourceError, ParseError
from confold._loading.reading import Reading, fetch, parsed
from confold._sources.backend import Backend
from confold._sources.session import Session
from confold._sources.source import Source
from confold._tree.fold import Branch, Node, Tree, data_of
from confold._tree.leaves import flatten
from confold._tree.paths import Case, key_folder, parse_keys
from confold._tree.text import as_text

_MOUNT = ("secret",)
"""Every referenced secret is mounted, so that one that is plain text has a key too."""


def reference_source(url: str, readings: Sequence[Reading]) -> Source:
    """Return the source for a reference. It reaches its store as the most similar source does."""
    source = Source(url, at=_MOUNT, names="literal", optional=True)
    kin = [reading for reading in readings if reading.source.scheme == source.scheme]
    if not kin:
        return source
    model = max(kin, key=lambda reading: _shared_folders(reading.source.path, source.path))
    options = {k: v for k, v in model.source.options.items() if k in model.backend.store_options}
    source = Source(source, options=options, timeout=model.source.timeout)
    source.base = model.source.base
    return source


def read_secrets(
    session: Session, sources: Iterable[Source], previous: Mapping[Source, Reading]
) -> list[Reading | ConfigError]:
    readings = fetch(session, list(sources), previous, _require_secret_store)
    return [parsed(reading, 0, session) for reading in readings]


def secret_tree(reading: Reading) -> Node | None:
    tree = Tree("exact")
    for part in reading.parts:
        tree.fold(flatten(part.data, part.place.mount, part.place))
    return tree.find(_MOUNT)


def field_text(secret: Node | None, field: str | None, case: Case) -> str | None:
    """Return one field of a secret, or None if the secret or the field is absent."""
    if field is None and isinstance(secret, Branch):
        if len(secret) > 1:
            raise ParseError(f"the secret has {len(secret)} fields. Name one with #FIELD.")
        [secret] = secret.values()
    elif field is not None:
        whole = _child(secret, field, case)
        secret = whole or reduce(lambda node, key: _child(node, key, case), _keys(field), secret)
    return None if secret is None else as_text(data_of(secret))


def _child(node: Node | None, key: str, case: Case) -> Node | None:
    if not isinstance(node, Branch):
        return None
    folded = key_folder(case)
    return node.get(key) or next((node[k] for k in node if folded(k) == folded(key)), None)


def _shared_folders(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _keys(field: str) -> tuple[str, ...]:
    try:
        return parse_keys(field)
    except ParseError:
        return (field,)


def _require_secret_store(backend: Backend) -> None:
    # Otherwise whoever can edit one document could copy any local file or URL into the result.
    if not (backend.secret or backend.references):
        raise InvalidSourceError("it is not a secret store. List it as a source instead.")
