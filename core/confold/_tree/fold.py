"""Fold layers of leaves, lowest first, into one tree."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from confold._errors import ParseError
from confold._tree.leaves import Leaf
from confold._tree.paths import Case, Keys, format_path, key_folder
from confold._tree.values import Lined


class Branch(dict[str, "Branch | Leaf"]):
    """A mapping in the tree. Its keys are case-folded; each child knows its own spelling."""

    __slots__ = ("key", "path")

    def __init__(self, path: Keys) -> None:
        self.path = path
        self.key = path[-1] if path else ""


Node = Branch | Leaf


def leaves_of(node: Node) -> list[Leaf]:
    """Return the leaves at or beneath `node`, in the tree's order."""
    if isinstance(node, Leaf):
        return [node]
    leaves: list[Leaf] = []
    stack: list[Iterator[Node]] = [iter(node.values())]
    while stack:
        for child in stack[-1]:
            if isinstance(child, Branch):
                stack.append(iter(child.values()))
                break
            leaves.append(child)
        else:
            stack.pop()
    return leaves


def data_of(node: Node, value_of: Callable[[Leaf], Any] = attrgetter("value")) -> Any:
    """Return what `node` holds, as nested mappings."""
    if isinstance(node, Leaf):
        return value_of(node)
    return {child.key: data_of(child, value_of) for child in node.values()}


class Tree:
    """The leaves that have won so far, and those that they displaced."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.root = Branch(())
        self.losses: list[tuple[Leaf, Leaf]] = []
        """Each displaced leaf, with the one that displaced it."""

    @property
    def losers(self) -> list[Leaf]:
        return [loser for loser, _ in self.losses]

    def find(self, keys: Iterable[str]) -> Node | None:
        node: Node | None = self.root
        exact = self.case == "exact"
        for key in keys:
            node = node.get(key if exact else key.lower()) if type(node) is Branch else None
        return node

    def covering(self, keys: Iterable[str]) -> Leaf | None:
        """Return the leaf at or above a path."""
        node: Node | None = self.root
        for key in map(key_folder(self.case), keys):
            node = node.get(key) if isinstance(node, Branch) else node
        return node if isinstance(node, Leaf) else None

    def copy(self) -> "Tree":
        tree = Tree(self.case)
        tree.root, tree.losses = _copy(self.root), self.losses[:]
        return tree

    def fold(self, layer: Iterable[Leaf]) -> None:
        """Put one layer on top. A key keeps the spelling of the lowest layer that has it."""
        folded = key_folder(self.case)
        lower = self.case == "lower"
        branches: dict[Keys, Branch] = {(): self.root}
        # The first leaf of this layer beneath each branch, to notice a layer that fights itself.
        entered: dict[Keys, Leaf] = {}

        def displace(old: Node, leaf: Leaf) -> None:
            if isinstance(old, Leaf):
                if old.place.rank == leaf.place.rank:
                    raise _clash(old, leaf)
                self.losses.append((old, leaf))
            elif old.path in entered:
                raise _clash(entered[old.path], leaf)
            else:
                self.losses += [(erased, leaf) for erased in leaves_of(old)]

        def branch_at(path: Keys, leaf: Leaf) -> Branch:
            if path in branches:
                return branches[path]
            above, key = branch_at(path[:-1], leaf), folded(path[-1])
            node = above.get(key)
            if not isinstance(node, Branch):
                if node is not None:
                    displace(node, leaf)
                spelling = node.key if node is not None else key if lower else path[-1]
                node = above[key] = Branch((*above.path, spelling))
            elif node.path in entered and leaf.place.names != "env":
                raise _clash(entered[node.path], leaf)
            entered[node.path], branches[path] = leaf, node
            return node

        parent, branch, respelled = self.root.path, self.root, False
        for leaf in layer:
            if leaf.parent is not parent:
                parent = leaf.parent
                branch = branch_at(parent, leaf)
                respelled = branch.path != parent
            key = folded(leaf.key)
            spelling = key if lower else leaf.key
            if (old := branch.get(key)) is not None:
                spelling = old.key
                displace(old, leaf)
            if respelled or spelling != leaf.key:
                leaf.move(branch.path, spelling)
            if lower and isinstance(leaf.value, list):
                leaf.value = _with_lower_keys(leaf.value, leaf)
            branch[key] = leaf


def _copy(branch: Branch) -> Branch:
    copy = Branch(branch.path)
    copy.update({k: _copy(n) if isinstance(n, Branch) else n for k, n in branch.items()})
    return copy


def _with_lower_keys(value: Any, leaf: Leaf) -> Any:
    if isinstance(value, list):
        return [_with_lower_keys(item, leaf) for item in value]
    if not isinstance(value, dict):
        return value
    mapping = type(value)({key.lower(): _with_lower_keys(v, leaf) for key, v in value.items()})
    if isinstance(mapping, Lined) and isinstance(value, Lined):
        mapping.lines = {key.lower(): line for key, line in value.lines.items()}
    if len(mapping) < len(value):
        source, path = leaf.origin.source, format_path(leaf.path)
        raise ParseError(
            f"cannot fold {source}: an item of {path} ({leaf.origin}) spells one key in two ways. "
            "Rename one, or load with `case: exact` to keep both.",
            path=path,
            source=source,
        )
    return mapping


def _clash(first: Leaf, second: Leaf) -> ParseError:
    """Return the error for two leaves of one layer that claim one path."""
    one, other = ((*leaf.place.mount, *leaf.stored) for leaf in (first, second))
    path = format_path(first.path[: len(second.path)])
    problem, advice = f"both set {path}", "Remove or deny one."
    for left, right in zip(one, other, strict=False):
        if left != right and left.lower() == right.lower() and second.place.names != "env":
            problem = f"spell one key as {left!r} and {right!r}"
            advice = "Rename one, or load with `case: exact` to keep both."
            break
    source = second.origin.source
    return ParseError(
        f"cannot fold {source}: {format_path(one)} ({first.origin}) and "
        f"{format_path(other)} ({second.origin}) {problem}. {advice}",
        path=path,
        source=source,
    )
