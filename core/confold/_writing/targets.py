"""Choose the source that a change goes to."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from confold._errors import ReadOnlyError, unknown
from confold._loading.loader import Snapshot
from confold._sources.backend import offers
from confold._sources.recipe import Recipe
from confold._tree.filters import Filter
from confold._tree.leaves import Leaf
from confold._tree.matching import WideMatcher
from confold._tree.paths import Keys, key_folder
from confold._writing.documents import EDITABLE, kind_of


class Target:
    """One source of a snapshot, seen as a place to write."""

    def __init__(self, snapshot: Snapshot, recipe: Recipe, position: int) -> None:
        self.position = position
        self.reading = snapshot.readings[position]
        self.source = self.reading.source
        self.keep = Filter(self.source.rules + recipe.rules, recipe.case)
        self._whole = snapshot.whole
        self._case = recipe.case
        self._folded = key_folder(recipe.case)

    def normal(self, keys: Iterable[str]) -> Keys:
        return tuple(map(self._folded, keys))

    @cached_property
    def leaves(self) -> list[Leaf]:
        """What it supplies, overridden or not."""
        return self._whole.supplied_by(self.position)

    def near(self, keys: Keys) -> list[Leaf]:
        """Return its leaves at, above and beneath a path, those that its filter hides included."""
        keys = self.normal(keys)
        found = [leaf for n in range(1, len(keys)) for leaf in self._index[0].get(keys[:n], ())]
        return found + self._index[0].get(keys, []) + self._index[1].get(keys, [])

    def hides(self, leaf: Leaf) -> bool:
        return leaf in self._held or not self.keep.passes(leaf)

    def has(self, keys: Keys) -> bool:
        return any(len(leaf.path) >= len(keys) and not self.hides(leaf) for leaf in self.near(keys))

    def why_unwritable(self) -> str | None:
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
        read = (held.leaf for held in self._whole.held if not held.unread)
        return {leaf: None for leaf in read if leaf.place.rank[0] == self.position}

    @cached_property
    def _index(self) -> tuple[dict[Keys, list[Leaf]], dict[Keys, list[Leaf]]]:
        """Its leaves by their own path, and by each path above them."""
        at: dict[Keys, list[Leaf]] = {}
        beneath: dict[Keys, list[Leaf]] = {}
        for leaf in (*self.leaves, *self._held):
            path = self.normal(leaf.path)
            at.setdefault(path, []).append(leaf)
            for length in range(1, len(path)):
                beneath.setdefault(path[:length], []).append(leaf)
        return at, beneath


def named_target(targets: Sequence[Target], name: str) -> Target:
    found = [target for target in targets if target.source.name == name]
    if not found:
        raise unknown("source", name, [target.source.name for target in targets])
    if reason := found[-1].why_unwritable():
        raise ReadOnlyError(f"{name} cannot be written: {reason}.", source=name)
    return found[-1]


def choose_target(
    targets: Sequence[Target], recipe: Recipe, keys: Keys, leaves: Sequence[Leaf] | None
) -> Target:
    """Return the highest writable source that has the key, else the highest that is not secret.

    `leaves` are the new leaves, or None if the change needs a source that has the key.
    """
    writable = [target for target in reversed(targets) if not target.why_unwritable()]
    own = [target for target in writable if not recipe.profile or target.source in recipe.own]
    for target in own:
        if target.has(keys):
            return target
    for target in own if leaves else ():
        if not target.is_secret and not target.why_unfit(leaves or ()):
            return target
    whose = f" of the profile {recipe.profile} alone" if recipe.profile else ""
    problem = f"no writable source{whose} {'can take' if leaves else 'has'} that key."
    if leaves and len(own) == 1 and (reason := own[0].why_unfit(leaves)):
        problem = f"{own[0].source.name} cannot take it: {reason}."
    names = [
        t.source.name for t in writable if (not t.why_unfit(leaves) if leaves else t.has(keys))
    ]
    advice = f" Name a target with `to` or --to: {', '.join(names)}." if names else ""
    raise ReadOnlyError(problem + advice)
