"""Replace the placeholders in winning text with variables and secrets."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confold._errors import ConfigError, MissingError, combined
from confold._loading.reading import Reading
from confold._loading.references import field_text, read_secrets, reference_source, secret_tree
from confold._sources.session import Session
from confold._tree.fold import Node
from confold._tree.leaves import Identity, Leaf
from confold._tree.paths import format_path
from confold._tree.templates import Piece, Reference, Variable, parse_template
from confold._tree.values import MAX_BYTES, map_text, scalars, too_large


class Expander:
    """Expands leaves, and remembers what it consulted, so that a reload can check just that."""

    def __init__(
        self,
        session: Session,
        readings: Sequence[Reading],
        fresh: Mapping[str, Reading | ConfigError],
    ) -> None:
        """`fresh` has the secrets, by URL, that this load has fetched already."""
        self.secrets: dict[str, Reading] = {}
        self.variables: dict[str, str | None] = {}
        self._session = session
        self._readings = readings
        self._fresh = dict(fresh)
        self._trees: dict[str, Node | None] = {}
        self._room = MAX_BYTES

    def expand(self, leaves: Sequence[Leaf]) -> dict[Identity, Any]:
        urls: dict[str, None] = {}

        def note_references(leaf: Leaf) -> None:
            for text in scalars(leaf.value):
                for piece in parse_template(text) if isinstance(text, str) else ():
                    if isinstance(piece, Reference) and piece.url not in self._fresh:
                        urls[piece.url] = None

        _each(note_references, leaves)
        sources = [reference_source(url, self._readings) for url in urls]
        self._fresh.update(zip(urls, read_secrets(self._session, sources, {}), strict=True))
        return _each(lambda leaf: map_text(self._text, leaf.value), leaves)

    def _text(self, template: str) -> str:
        pieces = parse_template(template)
        texts = [self._piece(piece) for piece in pieces]
        self._room -= sum(map(len, texts)) - len(template)
        if self._room < 0:
            raise too_large()
        return "".join(texts)

    def _piece(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return piece
        if isinstance(piece, Variable):
            text = self.variables[piece.name] = os.environ.get(piece.name)
            text = text if text or piece.default is None else piece.default
            absent = f"the variable {piece.name} is not set. Set it"
        else:
            text = field_text(self._tree(piece.url), piece.field, self._session.case)
            text = piece.default if text is None else text
            reading = self.secrets[piece.url]
            problem = (
                "does not exist" if reading.absent else f"has no field {piece.field or 'at all'}"
            )
            absent = f"{reading.source.name} {problem}. Add it"
        if text is None:
            raise MissingError(f"{absent}, or give a default with :- before the closing brace.")
        return text

    def _tree(self, url: str) -> Node | None:
        if url not in self._trees:
            reading = self._fresh[url]
            if isinstance(reading, ConfigError):
                raise reading.restated()
            self.secrets[url], self._trees[url] = reading, secret_tree(reading)
        return self._trees[url]


def _each(function: Callable[[Leaf], Any], leaves: Sequence[Leaf]) -> dict[Identity, Any]:
    """Apply `function` to every leaf, and report all the failures together."""
    results, failures = {}, []
    for leaf in leaves:
        try:
            results[leaf.identity] = function(leaf)
        except ConfigError as error:
            error.path = format_path(leaf.path)
            message = f"cannot expand {error.path} ({leaf.origin}): {error}"
            failures.append(error.restated(message, source=error.source or leaf.origin.source))
    if failures:
        raise combined(failures[:20])
    return results
