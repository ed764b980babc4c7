"""Read a source's keys as paths, the way its `names` setting says."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from confold._errors import ParseError
from confold._tree.fold import Branch, Tree, leaves_of
from confold._tree.leaves import Leaf
from confold._tree.paths import Keys, format_path
from confold._tree.values import MAX_DEPTH, too_deep


def squash(name: str) -> str:
    """Return what is left of a name when case, `.`, `_` and `-` are ignored."""
    return name.lower().replace("_", "").replace(".", "").replace("-", "")


def split_keys(keys: Iterable[str], separator: str) -> Keys:
    """Split each key at `separator`, except one that would leave an empty part."""
    split: list[str] = []
    for key in keys:
        parts = key.split(separator)
        split += parts if all(parts) else [key]
    return tuple(split)


def env_keys(stored: Keys, prefix: str) -> Keys:
    """Return the keys that an env name spells by itself.

    >>> env_keys(("APP_DB__POOL_SIZE",), "APP_")
    ('db', 'pool_size')
    """
    return split_keys(map(str.lower, (stored[0].removeprefix(prefix), *stored[1:])), "__")


class Namer:
    """Gives leaves their paths, finding env names among the leaves already in `tree`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._indexes: dict[int, _Index] = {}

    def name(self, leaves: Iterable[Leaf], passes: Callable[[Leaf], bool]) -> Iterator[Leaf]:
        """Move each leaf to its path. An ambiguous name is an error only if it `passes`."""
        for leaf in leaves:
            place, stored = leaf.place, leaf.stored
            if place.names == "dotted":
                _move(leaf, place.mount + split_keys(stored, "."))
            elif stored[0].startswith(place.prefix) and stored[0] != place.prefix:
                self._move_to_spelled(leaf, passes)
            else:
                continue
            yield leaf

    def _move_to_spelled(self, leaf: Leaf, passes: Callable[[Leaf], bool]) -> None:
        mount, keys = leaf.place.mount, env_keys(leaf.stored, leaf.place.prefix)
        top, exact = self._tree.find(mount), self._tree.find(mount + keys)
        if exact is not None:
            paths = [exact.path]
        elif isinstance(top, Branch):
            paths = [found.path for found in self._spelled(top, squash("".join(keys)))]
            paths = [p for p in paths if tuple(map(str.lower, p[len(mount) :])) == keys] or paths
        else:
            paths = []
        for path in paths or [mount + keys]:
            _move(leaf, path)
            if len(paths) > 1 and passes(leaf):
                raise _ambiguous(leaf, paths)

    def _spelled(self, branch: Branch, name: str) -> Iterator[Leaf]:
        """Yield the leaves beneath `branch` whose squashed path is `name`."""
        index = self._indexes.get(id(branch))
        if index is None:
            index = self._indexes[id(branch)] = _Index(branch)
        index.catch_up()
        for length in index.lengths:
            for key in index.keys.get(name[:length], ()) if length <= len(name) else ():
                child = branch[key]
                if isinstance(child, Branch):
                    yield from self._spelled(child, name[length:])
                elif length == len(name):
                    yield child


class _Index:
    """The keys of one branch by their squashed form. A branch only ever gains keys."""

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.keys: dict[str, list[str]] = {}
        self.lengths: set[int] = set()
        self.size = 0

    def catch_up(self) -> None:
        if self.size < len(self.branch):
            for key in islice(reversed(self.branch), len(self.branch) - self.size):
                name = squash(key)
                self.keys.setdefault(name, []).append(key)
                self.lengths.add(len(name))
            self.size = len(self.branch)


def refuse_dotted_twins(tree: Tree) -> None:
    """Refuse leaves of different layers whose paths differ only in which dots are separators.

    The higher one was surely meant to override the lower one, and does not.
    """
    seen: dict[Keys, Leaf] = {}
    for leaf in _dotted_leaves(tree.root):
        keys = tuple(".".join(leaf.path).split("."))
        spelling = keys if tree.case == "exact" else tuple(map(str.lower, keys))
        for twin in (tree.find(keys), seen.setdefault(spelling, leaf)):
            if isinstance(twin, Leaf) and twin.place.rank != leaf.place.rank:
                low, high = sorted((leaf, twin), key=lambda one: one.place.rank)
                if high.place.names not in ("literal", "env"):
                    raise _twins(low, high)


def _dotted_leaves(branch: Branch) -> Iterator[Leaf]:
    for key, child in branch.items():
        if "." in key:
            yield from leaves_of(child)
        elif type(child) is Branch:
            yield from _dotted_leaves(child)


def _move(leaf: Leaf, path: Keys) -> None:
    if len(path) - len(leaf.place.mount) > MAX_DEPTH:
        raise too_deep().restated(
            f"cannot fold {leaf.origin}: {too_deep()}", source=leaf.origin.source
        )
    leaf.move(path[:-1], path[-1])


def _ambiguous(leaf: Leaf, paths: list[Keys]) -> ParseError:
    source = leaf.origin.source
    return ParseError(
        f"cannot fold {source}: {leaf.stored[0]} ({leaf.origin}) could mean "
        f"{' or '.join(sorted(map(format_path, paths)))}. "
        "Put two underscores between keys, and spell each key as it is.",
        path=format_path(leaf.path),
        source=source,
    )


def _twins(low: Leaf, high: Leaf) -> ParseError:
    source, path = high.origin.source, format_path(high.path)
    return ParseError(
        f"cannot fold {source}: {path} ({high.origin}) does not override "
        f"{format_path(low.path)} ({low.origin}), because a key with a dot in it is one key. "
        "Spell them alike, or set `names: dotted` on the source with the dotted key to split it, "
        "or `names: literal` on the higher source to keep both.",
        path=path,
        source=source,
    )
