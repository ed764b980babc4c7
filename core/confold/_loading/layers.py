"""Take each layer through naming, retyping and its filter, and fold it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from confold._errors import ConfigError, MissingError, ParseError
from confold._loading.parts import Part
from confold._loading.reading import Reading
from confold._result.folded import Folded, Held
from confold._sources.source import Source
from confold._tree.filters import Filter, unmatched
from confold._tree.fold import Tree
from confold._tree.leaves import Identity, Leaf, Origin, Place, flatten
from confold._tree.matching import WideMatcher
from confold._tree.names import Namer
from confold._tree.paths import Case, format_path
from confold._tree.values import Tagged, scalars

if TYPE_CHECKING:
    from confold._loading.typist import Typist


class Layers:
    """One fold of all the readings, with the values in `expanded` in place of their templates."""

    def __init__(
        self, readings: Sequence[Reading], case: Case, expanded: Mapping[Identity, Any]
    ) -> None:
        self.tree = Tree(case)
        self.held: list[Held] = []
        self.failures: list[ConfigError] = []
        self._namer = Namer(self.tree)
        self._expanded = expanded
        for position, reading in enumerate(readings):
            try:
                self._add(position, reading)
            except ConfigError as error:
                self.failures.append(error)

    @cached_property
    def typist(self) -> "Typist":
        from confold._loading.typist import Typist

        return Typist(self.tree, self._expanded)

    def _add(self, position: int, reading: Reading) -> None:
        source, case = reading.source, self.tree.case
        keep = Filter(source.rules, case)
        secret = WideMatcher(source.secret_patterns, case) if source.secret_patterns else None
        supplied: list[Leaf] = []
        for _, parts in groupby(reading.parts, lambda part: part.place.rank):
            # A whole layer is named against the layers below it before any of it is folded.
            layer = [leaf for part in parts for leaf in self._leaves(part, keep, secret)]
            if source.rules:
                layer = list(self._filter(layer, keep))
            self.tree.fold(layer)
            supplied += layer
        unread = Place(Origin(source.name), (position, 0))
        for path, reason in reading.pruned.items():
            if path:
                self.held.append(Held(Leaf(path[:-1], path[-1], None, unread, None), reason, True))
        for pattern in unmatched(source.require, supplied, case) if source.require else ():
            self.failures.append(_not_supplied(source, pattern.text))

    def _leaves(self, part: Part, keep: Filter, secret: WideMatcher | None) -> list[Leaf]:
        place = part.place
        leaves = flatten(part.data, place.mount, place)
        if place.names in ("dotted", "env"):
            leaves = list(self._namer.name(leaves, keep.passes))
        if place.untyped or place.expand:
            leaves = [typed for leaf in leaves for typed in self.typist.settle(leaf, keep)]
        if secret:
            _mark_secrets(leaves, secret, part.uses)
        return leaves

    def _filter(self, layer: list[Leaf], keep: Filter) -> Iterator[Leaf]:
        for leaf in layer:
            if reason := keep.holds(leaf):
                self.held.append(Held(leaf.without_value(), reason))
            else:
                yield leaf


def _mark_secrets(leaves: list[Leaf], patterns: WideMatcher, uses: Mapping[str, set[str]]) -> None:
    """Mark the leaves that match, and the dotenv lines that took one of those in."""
    marked: set[str] = set()
    for leaf in sorted(leaves, key=lambda leaf: leaf.line or 0) if uses else leaves:
        if patterns.match(leaf) or (uses and marked & uses.get(leaf.stored[0], set())):
            leaf.secret = True
            marked.add(leaf.stored[0])


def refuse_tags(folded: Folded) -> None:
    """Refuse a value with an unknown YAML tag, now that it is known to be in the result."""
    for leaf in folded.leaves:
        for value in scalars(leaf.value):
            if isinstance(value, Tagged):
                origin, path = leaf.origin, format_path(leaf.path)
                raise ParseError(
                    f"cannot parse {origin.location or origin.source}: {path} has a tag at line "
                    f"{value.line} that confold does not construct. Quote text that starts with !, "
                    "remove the tag, or deny the key.",
                    path=path,
                    source=origin.source,
                )


def _not_supplied(source: Source, pattern: str) -> MissingError:
    return MissingError(
        f"{source.name} supplies no leaf for {pattern}, which it is required to. "
        "Add one there, and check that its filter lets it through.",
        path=pattern,
        source=source.name,
    )
