"""Take each layer through naming, retyping and its filter, and fold it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from confold._errors import ConfigError, MissingError, ParseError, combined
from confold._loading.parts import Part
from confold._loading.reading import Reading
from confold._result.folded import Folded, Held
from confold._sources.source import Source
from confold._tree.filters import Filter, unmatched
from confold._tree.fold import Tree
from confold._tree.leaves import Identity, Leaf, Origin, Place, flatten
from confold._tree.matching import WideMatcher
from confold._tree.names import Namer, refuse_dotted_twins
from confold._tree.paths import Case, format_path
from confold._tree.retype import retype
from confold._tree.values import Tagged, scalars


class Layers:
    """One fold of all the readings, with the values in `expanded` in place of their templates."""

    def __init__(
        self, readings: Sequence[Reading], case: Case, expanded: Mapping[Identity, Any]
    ) -> None:
        self.tree = Tree(case)
        self.held: list[Held] = []
        self.templates: dict[Leaf, None] = {}
        """The leaves that still await expansion."""
        self._expanded = expanded
        self._namer = Namer(self.tree)
        failures = [error for n, one in enumerate(readings) for error in self._add(n, one)]
        if failures:
            raise combined(failures)
        refuse_dotted_twins(self.tree)

    def _add(self, position: int, reading: Reading) -> Iterator[ConfigError]:
        """Fold one source, and yield an error for each thing that it was required to supply."""
        source, case = reading.source, self.tree.case
        keep = Filter(source.rules, case)
        secret = WideMatcher(source.secret_patterns, case) if source.secret_patterns else None
        supplied: list[Leaf] = []
        for _, parts in groupby(reading.parts, lambda part: part.place.rank):
            # A whole layer is named against the layers below it before any of it is folded.
            layer = [leaf for part in parts for leaf in self._leaves(part, keep)]
            if source.rules:
                layer = list(self._filter(layer, keep))
            for leaf in layer if secret else ():
                leaf.secret = leaf.secret or bool(secret and secret.match(leaf))
            self.tree.fold(layer)
            supplied += layer
        unread = Place(Origin(source.name), (position, 0))
        for path, reason in reading.pruned.items():
            if path:
                self.held.append(Held(Leaf(path[:-1], path[-1], None, unread, None), reason, True))
        for pattern in unmatched(source.require, supplied, case) if source.require else ():
            yield _not_supplied(source, pattern.text)

    def _leaves(self, part: Part, keep: Filter) -> Iterable[Leaf]:
        place = part.place
        leaves: Iterable[Leaf] = flatten(part.data, place.mount, place)
        if place.expand:
            leaves = map(self._substitute, leaves)
        if place.names in ("dotted", "env"):
            leaves = self._namer.name(leaves, keep.passes)
        if place.untyped or place.expand:
            leaves = retype(leaves, self.tree, self._is_text, keep.passes)
        return leaves

    def _substitute(self, leaf: Leaf) -> Leaf:
        if any(isinstance(text, str) and "$" in text for text in scalars(leaf.value)):
            if leaf.identity in self._expanded:
                leaf.value = self._expanded[leaf.identity]
            else:
                self.templates[leaf] = None
        return leaf

    def _is_text(self, leaf: Leaf) -> bool:
        if leaf.place.untyped:
            return leaf not in self.templates
        return leaf.identity in self._expanded

    def _filter(self, layer: list[Leaf], keep: Filter) -> Iterator[Leaf]:
        for leaf in layer:
            if reason := keep.holds(leaf):
                leaf.value = None
                self.held.append(Held(leaf, reason))
            else:
                yield leaf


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
