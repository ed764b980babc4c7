"""Settle what the text of an untyped or expanding source stands for."""

from collections.abc import Iterable, Mapping
from typing import Any

from confold._result.folded import Folded
from confold._tree.filters import Filter
from confold._tree.fold import Tree
from confold._tree.leaves import Identity, Leaf
from confold._tree.retype import Retyper
from confold._tree.secrets import looks_secret
from confold._tree.templates import is_template, takes_secret


class Typist:
    """Serves one fold. A template that is not among `expanded` is folded as it is, and noted."""

    def __init__(self, tree: Tree, expanded: Mapping[Identity, Any]) -> None:
        self._tree = tree
        self._expanded = expanded
        self._retyper = Retyper(tree)
        self._templates: dict[Leaf, bool] = {}
        """Whether each may turn out to be a mapping of which something passes its filter."""

    def settle(self, leaf: Leaf, keep: Filter) -> Iterable[Leaf]:
        if not (leaf.place.expand and is_template(leaf.value)):
            return self._retyper.retype(leaf, keep.passes) if leaf.place.untyped else [leaf]
        leaf.secret = takes_secret(leaf.value) or looks_secret(leaf.value)
        if leaf.identity in self._expanded:
            leaf.value = self._expanded[leaf.identity]
            return self._retyper.retype(leaf, keep.passes)
        self._templates[leaf] = False
        if isinstance(leaf.value, str):
            self._retyper.defer(leaf)
            over_mapping = isinstance(self._retyper.models[leaf], dict)
            self._templates[leaf] = over_mapping and not keep.holds_all(leaf.path, 1)
        return [leaf]

    def awaited(self, result: Folded) -> list[Leaf]:
        """Return the templates that `result` depends on: winners, and mappings yet to be merged."""
        view = Filter(result.rules, self._tree.case)

        def could_merge(leaf: Leaf) -> bool:
            winner = self._tree.covering(leaf.path)
            replaced = winner is not None and winner.place.rank > leaf.place.rank
            return not replaced and not view.holds_all(leaf.path, 1)

        return [
            leaf
            for leaf, may_be_mapping in self._templates.items()
            if result.tree.find(leaf.path) is leaf or (may_be_mapping and could_merge(leaf))
        ]
