"""Spell a key that a document does not have yet."""

import re
from typing import Any

from confold._tree.fold import Tree
from confold._tree.leaves import Place
from confold._tree.paths import Keys, key_folder


def new_name(place: Place, data: dict[str, Any], path: Keys, result: Tree) -> Keys:
    """Return the keys to store `path` under: the document's own as far as it has them."""
    folded = key_folder(result.case)
    rest = [key.lower() if result.case == "lower" else key for key in path[len(place.mount) :]]
    known: list[str] = []
    while len(rest) > 1 and not place.prefix:
        # A scalar that becomes a mapping keeps its spelling too.
        rest[0] = next((key for key in data if folded(key) == folded(rest[0])), rest[0])
        if not isinstance(data.get(rest[0]), dict):
            break
        data = data[rest[0]]
        known.append(rest.pop(0))
    if place.names == "env":
        return (*known, place.prefix + _env_name(rest, data, overrides=bool(result.covering(path))))
    return (*known, ".".join(rest)) if place.names == "dotted" else (*known, *rest)


def _env_name(keys: list[str], neighbours: dict[str, Any], overrides: bool) -> str:
    name = "__".join(keys)
    # A shell takes no . or - in a name, and one that overrides a leaf finds it without them.
    name = re.sub(r"[.-]", "_", name) if overrides else name
    return name.lower() if neighbours and all(map(str.islower, neighbours)) else name.upper()
