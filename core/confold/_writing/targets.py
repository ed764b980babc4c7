"""See one source of a result as a place to write."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from confold._loading.loader import Snapshot
from confold._result.lookup import look_up
from confold._sources.backend import offers
from confold._sources.recipe import Recipe
from confold._tree.filters import Filter
from confold._tree.fold import Branch
from confold._tree.index import PathIndex
from confold._tree.leaves import Leaf
from confold._tree.matching import WideMatcher
from confold._tree.paths import Keys, Segment, key_folder
from confold._writing.data import value_at
from confold._writing.documents import EDITABLE, kind_of


class Target:
    def __init__(self, snapshot: Snapshot, recipe: Recipe, position: int) -> None:
        self.position = position
        self.reading = snapshot.readings[position]
        self.source = self.reading.source
        self.keep = Filter(self.source.rules + recipe.rules, recipe.case)
        self.result = snapshot.whole
        self._case = recipe.case
        self._folded = key_folder(recipe.case)
        self._indexes: dict[str, PathIndex[Leaf]] = {}

    def normal(self, keys: Iterable[str]) -> Keys:
        return tuple(map(self._folded, keys))

    def near(self, keys: Keys) -> list[Leaf]:
        """Return its leaves at, above and beneath a path, those that its filter hides included."""
        return self._index(keys[0]).above(keys) + self._index(keys[0]).within(keys)

    def model(self, keys: Keys, inside: Sequence[Segment]) -> Any:
        """Return the value whose type a text that is set here should take."""
        if isinstance(self.result.tree.find(keys), Branch):
            return {}
        if inside:
            found = look_up(self.result.tree, (*keys, *inside))
            return None if found.miss else found.value
        history = self.result.history(keys)
        # Its own value counts first, then those that it overrides, then those that override it.
        history.sort(key=lambda leaf: leaf.place.rank[0] > self.position)
        if self.reading.backend.untyped:
            # Other readers of a store that keeps text should go on finding text.
            parts = [
                part for part in self.reading.parts if history and part.place is history[0].place
            ]
            stored = value_at(parts[0].data, history[0].stored) if parts else None
            return None if isinstance(stored, str) else stored
        for leaf in history:
            untyped = isinstance(leaf.value, str) and (leaf.place.untyped or leaf.place.expand)
            if leaf.value is not None and not untyped:
                return leaf.value
        return None

    def hides(self, leaf: Leaf) -> bool:
        return leaf in self._held or not self.keep.passes(leaf)

    def has(self, keys: Keys) -> bool:
        return any(len(leaf.path) >= len(keys) and not self.hides(leaf) for leaf in self.near(keys))

    @cached_property
    def unwritable(self) -> str | None:
        """Why it cannot be written, if it cannot."""
        source, backend = self.source, self.reading.backend
        if not offers(backend, "write"):
            return "its backend does not write"
        if not (backend.writable if source.writable is None else source.writable):
            return "it needs `writable: true`"
        if self.reading.stale:
            return "it is unavailable"
        kinds = {kind_of(source, document) for document in self.reading.documents}
        if kinds and kinds.isdisjoint((None, *EDITABLE)):
            return f"only {', '.join(EDITABLE)} can be edited"
        return None

    def why_unfit(self, leaves: Sequence[Leaf]) -> str | None:
        """Tell why these new leaves could not be read back from here, if they could not."""
        at = self.normal(self.source.at)
        for leaf in leaves:
            if self.normal(leaf.parent[: len(at)]) != at:
                return "the key is outside its `at`"
            if reason := self.keep.holds(leaf):
                return f"the key is outside its filter ({reason})"
        return None

    @property
    def is_secret(self) -> bool:
        if self.source.secret is not None:
            return self.source.secret
        documents = self.reading.documents
        return self.reading.backend.secret or bool(documents and all(d.secret for d in documents))

    def keeps_secret(self, leaf: Leaf) -> bool:
        return self.is_secret or bool(self._secret_patterns.match(leaf))

    @cached_property
    def _secret_patterns(self) -> WideMatcher:
        return WideMatcher(self.source.secret_patterns, self._case)

    @cached_property
    def _held(self) -> dict[Leaf, None]:
        return {one.leaf: None for one in self.result.held_by(self.position) if not one.unread}

    @cached_property
    def _by_first_key(self) -> dict[str, list[Leaf]]:
        groups: dict[str, list[Leaf]] = {}
        for leaf in (*self.result.supplied_by(self.position), *self._held):
            groups.setdefault(self._folded(leaf.parent[0] if leaf.parent else leaf.key), []).append(
                leaf
            )
        return groups

    def _index(self, first_key: str) -> PathIndex[Leaf]:
        """Index only the leaves under one top-level key, since most plans touch few."""
        key = self._folded(first_key)
        if key not in self._indexes:
            leaves = self._by_first_key.get(key, ())
            self._indexes[key] = PathIndex(((leaf.path, leaf) for leaf in leaves), self._case)
        return self._indexes[key]
