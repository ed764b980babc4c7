"""Name: flatten a layer into leaves, and give each its path, as the source's `names` says."""

import re
from collections import Counter
from typing import Any

from confold._errors import ConfigError, ParseError, TypeMismatchError
from confold._spec.filtered import Filtered
from confold._tree.fold import Branch, Node, Tree
from confold._tree.leaves import ItemLeaf, Layer, Leaf, Provenance, Rank, flatten
from confold._tree.paths import (
    Keys,
    Segment,
    env_keys,
    format_path,
    key_folder,
    leading_keys,
    parse_path,
    split_keys,
    squash,
)
from confold._tree.spelling import INDEX, Speller, spelled_inside
from confold._tree.values import MAX_DEPTH, Lined, too_deep, type_name

Path = tuple[Segment, ...]


class Namer:
    """Serves one fold. A name finds its path among what is already in `tree`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._speller = Speller(tree)
        self._coined: set[Keys] = set()
        """The paths that no lower layer had, and so are a variable's own name."""
        self._parents: dict[Keys, Keys] = {}
        """One tuple for each parent, which its leaves then share."""
        self._twins: set[str] = set()
        """The names that the layer has in more than one letter case, where case counts."""

    def name(self, layer: Layer, rank: Rank, gate: Filtered) -> list[Leaf]:
        """Return a layer's leaves. A name that does not fit is an error if it passes the gate."""
        if self._tree.case == "exact":
            names = Counter(
                k.lower() for one in layer if one.provenance.variables for k in one.data
            )
            self._twins = {name for name, count in names.items() if count > 1}
        named: list[Leaf] = []
        for subtree in layer:
            provenance = subtree.ranked(rank)
            data = _with_prefix(subtree.data, provenance.prefix)
            leaves = flatten(data, provenance.mount, provenance)
            literal = provenance.names in (None, "literal") and not provenance.env_entry
            if not literal or (provenance.untyped and self._tree.root):
                mounts = self._mounts(provenance)
                leaves = [self._placed(leaf, mounts, gate) for leaf in leaves]
            if provenance.has_flat_names:
                self._make_room(leaves)
            named += leaves
        return named

    def _make_room(self, leaves: list[Leaf]) -> None:
        """Move a leaf that has others beneath it, here or in a lower layer, to the empty key."""
        folded = key_folder(self._tree.case)
        parents = {tuple(map(folded, leaf.parent)) for leaf in leaves}
        above = {parent[:length] for parent in parents for length in range(len(parent) + 1)}
        for leaf in leaves:
            lower = self._tree.find(leaf.path)
            is_flat = isinstance(lower, Branch) and lower.opener.provenance.has_flat_names
            if is_flat or tuple(map(folded, leaf.path)) in above:
                leaf.move(leaf.path, "")

    def _placed(self, leaf: Leaf, mounts: list[Keys], gate: Filtered) -> Leaf:
        paths = [path for mount in mounts for path in self._paths(leaf, mount)]
        for path in paths:
            keys = leading_keys(path) if leaf.provenance.names == "paths" else path
            try:
                self._move(leaf, keys)
                if len(paths) > 1:
                    choices = " or ".join(sorted(map(format_path, paths)))
                    advice = "Put two underscores between keys, and spell each key as it is."
                    name = leaf.provenance.mount[-1] if len(mounts) > 1 else leaf.stored[0]
                    raise ParseError(f"{name} could mean {choices}. {advice}")
                if leaf.provenance.names == "paths":
                    self._speller.refuse_twin(leading_keys(parse_path(leaf.stored[0])))
                plain = len(keys) == len(path) and not self._tree.root
                return leaf if plain else self._beneath_leaf(leaf, path)
            except ConfigError as error:
                unset = gate.source.ignore_empty and leaf.value == ""
                if not unset and gate.filter.passes(leaf.without_value()):
                    raise leaf.blamed("fold", error) from None
        return leaf

    def _mounts(self, provenance: Provenance) -> list[Keys]:
        """Return each path that a document's keys could be meant to go under."""
        mount = provenance.mount
        if not provenance.env_entry:
            return [mount]
        return self._spelled(mount[:-1], split_keys(mount[-1:], "__"))

    def _move(self, leaf: Leaf, path: Keys) -> None:
        if len(path) - len(leaf.provenance.mount) > MAX_DEPTH:
            raise too_deep()
        parent, key = path[:-1], path[-1]
        if key != leaf.key or parent != leaf.parent:
            leaf.move(self._parents.setdefault(parent, parent), key)

    def _paths(self, leaf: Leaf, mount: Keys) -> list[Any]:
        """Return each path that a leaf's stored keys could mean."""
        stored = leaf.stored
        match leaf.provenance.names:
            case "env":
                return self._env_paths(leaf, mount)
            case "dotted":
                return [mount + self._without_brackets(mount, split_keys(stored, "."))]
            case "paths":
                return [(*mount, *(s for s in parse_path(stored[0]) if s is not ...), *stored[1:])]
        return [mount + stored]

    def _env_paths(self, leaf: Leaf, mount: Keys) -> list[Keys]:
        if self._tree.case == "exact" and (name := leaf.variable) and not name.islower():
            # HTTP_PROXY beside http_proxy keeps its capitals, and so do those that override it.
            as_written = split_keys([name], "__")
            if name.lower() in self._twins or self._tree.find(as_written) is not None:
                return [as_written]
        return self._spelled(mount, env_keys(leaf.stored, leaf.provenance.prefix))

    def _spelled(self, mount: Keys, keys: Keys) -> list[Keys]:
        """Return each path that an env name spells in the lower layers, or else its own."""
        if not self._tree.root:
            self._coined.add(mount + keys)
            return [mount + keys]
        if (exact := self._tree.find(mount + keys)) is not None:
            return [exact.path]
        top = self._tree.find(mount)
        # The longest start of the name that spells something leads there; the rest is beneath it.
        for length in range(len(keys), 0, -1) if isinstance(top, Branch) else ():
            head, rest = keys[:length], keys[length:]
            found = [
                (node, path)
                for node, path in self._speller.find(top, squash("".join(head)))
                if node is not top
                if path not in self._coined or _words(path[len(mount) :]) == _words(head)
            ]
            if len(found) == 1 and not rest:
                return [found[0][1]]
            alike = [path for _, path in found if tuple(map(str.lower, path[len(mount) :])) == head]
            # A whole name means a leaf, and the start of one a mapping, if there is such a one.
            apt = [path for node, path in found if isinstance(node, Branch) == bool(rest)]
            if paths := alike or apt or [path for _, path in found]:
                return [path + self._as_siblings(path, rest) for path in paths]
        if items := self._new_items(top, keys):
            return items
        self._coined.add(mount + keys)
        return [mount + keys]

    def _as_siblings(self, path: Keys, rest: Keys) -> Keys:
        """Spell a new key in capitals where all beside it are, as in Django's settings."""
        node = self._tree.find(path)
        shouts = rest and isinstance(node, Branch) and all(c.key.isupper() for c in node.values())
        return tuple(map(str.upper, rest)) if shouts else rest

    def _new_items(self, top: Node | None, keys: Keys) -> list[Keys]:
        """Read HOSTS_2 and SERVERS_0_PORT as new things in a list, if a lower layer has it."""
        name = "__".join(keys)
        return [
            (*path, index[1], *filter(None, name[index.end() :].lstrip("_").split("__")))
            for index in re.finditer(rf"_({INDEX})(?=_|\Z)", name)
            for node, path in self._speller.find(top, squash(name[: index.start()]))
            if isinstance(node, Leaf) and isinstance(node.value, list) and path == node.path
        ]

    def _without_brackets(self, mount: Keys, keys: Keys) -> Keys:
        """Read `hosts[0]` as an item, as Spring does, if a lower layer has that list."""
        for position, key in enumerate(keys):
            if key.endswith("]"):
                below = self._tree.find((*mount, *keys[:position], key.partition("[")[0]))
                if isinstance(below, Leaf) and isinstance(below.value, list):
                    rest = re.findall(r"[^.\[\]]+", ".".join(keys[position:]))
                    return (*keys[:position], *rest)
        return keys

    def _beneath_leaf(self, leaf: Leaf, path: Path) -> Leaf:
        """Return the leaf or, if its path runs on into a lower layer's list, a change to that."""
        provenance, above = leaf.provenance, self._tree.covering(leaf.path)
        is_text = provenance.untyped and isinstance(leaf.value, str) and "{" not in leaf.value[:1]
        if is_text and not above and isinstance(self._tree.find((*leaf.path, "")), Leaf):
            leaf.move(leaf.path, "")  # As `log.file` is kept, beside `log.file.size`.
            return leaf
        indexed, explicit = len(leaf.path) < len(path), provenance.names == "paths"
        if above and len(above.path) < len(path) and isinstance(above.value, list):
            if provenance.untyped or (
                explicit and len(parse_path(leaf.stored[0])) > len(above.path)
            ):
                return _item_leaf(
                    leaf, above, _inside(above.value, path[len(above.path) :], explicit)
                )
        elif indexed:
            raise _mismatch("only a list takes an index, and no lower layer has one here.", above)
        elif (
            above
            and len(above.path) < len(path)
            and above.value not in (None, "", {})
            and provenance.untyped
            and provenance.names in ("env", "paths")
        ):
            problem = f"it would replace {format_path(above.path)} ({above.origin}) with a mapping."
            raise _mismatch(f"{problem} Rename it, or make that value a mapping or null.", above)
        return leaf


def _with_prefix(data: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the entries whose names have the prefix, and something after it."""
    if not prefix:
        return data
    kept = {name: data[name] for name in data if name.startswith(prefix) and name != prefix}
    return Lined(kept, getattr(data, "lines", {}))


def _inside(value: Any, rest: Path, explicit: bool) -> Path:
    """Return the keys and indices that `rest` spells inside a list, as its items spell them."""
    inside: list[Segment] = []
    for position, segment in enumerate(rest):
        if isinstance(value, list):
            if isinstance(segment, str) and not explicit and re.fullmatch(INDEX, segment):
                segment = int(segment)
            if not isinstance(segment, int):
                raise _mismatch(
                    "it is beneath a list, which has no keys. Give an index from 0, as in "
                    "HOSTS__0__NAME or --set 'hosts[0].name=x', or the whole list as JSON.",
                    value,
                )
            value = value[min(segment, len(value) - 1)] if value else None  # A new item is alike.
        elif isinstance(value, dict):
            name = squash("".join(map(str, rest[position:])))
            found = [] if explicit or segment in value else list(spelled_inside(value, name))
            if len(found) == 1:
                return (*inside, *_inside(value, found[0], explicit))
            value = value.get(segment)
        elif value not in (None, ""):
            raise _mismatch("it is beneath a value that has no keys. Remove its last part.", value)
        inside.append(segment)
    return tuple(inside)


def _item_leaf(leaf: Leaf, whole: Leaf, inside: Path) -> ItemLeaf:
    change = ItemLeaf(whole.parent, whole.key, leaf.value, leaf.provenance, leaf.line)
    change.moved_from, change.inside = leaf.stored, inside
    return change


def _words(keys: Keys) -> list[str]:
    return re.findall(r"[^._-]+", "_".join(keys))


def _mismatch(problem: str, below: Any) -> TypeMismatchError:
    value = below.value if isinstance(below, Leaf) else below
    return TypeMismatchError(problem, expected=type_name(value), actual="mapping")
