"""Keep a folded tree together with the record of how it came about."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from confold._tree.filters import Filter, Rule
from confold._tree.fold import Tree, leaves_of
from confold._tree.leaves import Leaf
from confold._tree.paths import Keys
from confold._tree.secrets import lowered, secret_paths


class Held(NamedTuple):
    """Something that a source's filter held back."""

    leaf: Leaf
    """Its path and origin. It has no value."""
    reason: str
    unread: bool = False
    """The backend never fetched it, so it stands for whatever is beneath its path."""


class Folded:
    """Never changed once a `Config` has it."""

    def __init__(
        self,
        tree: Tree,
        held: Sequence[Held] = (),
        skipped: Sequence[tuple[str, str]] = (),
        rules: tuple[Rule, ...] = (),
        known_secrets: Iterable[Keys] = (),
    ) -> None:
        self.tree = tree
        self.held = held
        self.skipped = skipped
        """The name of each source that supplied nothing, with the reason."""
        self.rules = rules
        """The views that it has been through."""
        self._known_secrets = frozenset(known_secrets)

    @cached_property
    def leaves(self) -> list[Leaf]:
        return leaves_of(self.tree.root)

    def supplied_by(self, position: int) -> list[Leaf]:
        """Return what one source got through its filter, overridden or not."""
        return [
            leaf for leaf in (*self.tree.losers, *self.leaves) if leaf.place.rank[0] == position
        ]

    def is_secret(self, path: Keys) -> bool:
        """Tell whether `path`, or a path above it, is secret in any layer."""
        secrets, keys = self._secrets, lowered(path)
        return keys in secrets or any(keys[:n] in self._secret_tops for n in self._secret_depths)

    def view(self, rules: tuple[Rule, ...]) -> "Folded":
        """Return what `rules` let through, with no trace of the rest."""
        keep = Filter(rules, self.tree.case)
        tree = Tree(self.tree.case)
        tree.fold(filter(keep.passes, self.leaves))
        for loser, victor in zip(self.tree.losers, self.tree.victors, strict=True):
            if keep.passes(loser) and keep.passes(victor):
                tree.losers.append(loser)
                tree.victors.append(victor)
        held = [
            one
            for one in self.held
            if not (keep.holds_all(one.leaf.path) if one.unread else keep.holds(one.leaf))
        ]
        kept = (leaf.path for leaf in (*leaves_of(tree.root), *tree.losers))
        secrets = map(lowered, filter(self.is_secret, kept))
        return Folded(tree, held, self.skipped, self.rules + rules, secrets)

    def with_tree(self, tree: Tree) -> "Folded":
        return Folded(tree, self.held, self.skipped, self.rules, self._known_secrets)

    @cached_property
    def _secrets(self) -> frozenset[Keys]:
        return self._known_secrets | secret_paths((*self.leaves, *self.tree.losers))

    @cached_property
    def _secret_tops(self) -> frozenset[Keys]:
        """The secret paths that a mapping replaced. All that is beneath them is secret too."""
        pairs = zip(self.tree.losers, self.tree.victors, strict=True)
        replaced = (lowered(old.path) for old, new in pairs if len(new.parent) > len(old.parent))
        return self._secrets.intersection(replaced)

    @cached_property
    def _secret_depths(self) -> set[int]:
        return set(map(len, self._secret_tops))
