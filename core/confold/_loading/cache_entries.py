"""Convert between a source's parts and the JSON inside its cache entry."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any, cast

from confold._loading.parts import Part
from confold._sources.backend import Document
from confold._tree.fold import Tree, data_of
from confold._tree.leaves import Identity, Leaf, Origin, Piece, Place, flatten
from confold._tree.text import as_json
from confold._tree.values import Lined, SecretText, SpelledFloat, SpelledInt, Tagged, spelled

FORMAT_VERSION = 1


def encode(
    owner: str, parts: Sequence[Part], passed: Sequence[Leaf], held: Sequence[Leaf]
) -> bytes:
    """Return an entry with the leaves that `passed` the filter, under their stored names."""
    kept: dict[Identity, list[Leaf]] = {}
    for leaf in passed:
        kept.setdefault(leaf.identity, []).append(leaf)
    partly = {leaf.identity for leaf in held}

    def rows(part: Part) -> Iterator[list[Any]]:
        for leaf in flatten(part.data, part.place.mount, part.place):
            if leaf.identity in kept:
                value = _remainder(kept[leaf.identity]) if leaf.identity in partly else leaf.value
                marked = isinstance(value, str) and any(one.secret for one in kept[leaf.identity])
                value = SecretText(value) if marked else value
                yield [leaf.stored, leaf.line, _pack(value)]

    packed = [
        {
            **part.place._asdict(),
            "origin": part.place.origin._asdict(),
            "rank": part.place.rank[1],
            "leaves": leaves,
        }
        for part in parts
        if (leaves := list(rows(part)))
    ]
    return json.dumps({"format": FORMAT_VERSION, "owner": owner, "parts": packed}).encode()


def decode(entry: bytes, owner: str, name: str, position: int) -> list[Part] | None:
    """Return the parts in an entry, marked stale, or None if it is another's or a newer one."""
    top = json.loads(entry)
    if (top["format"], top["owner"]) != (FORMAT_VERSION, owner):
        return None
    parts = []
    for fields in top["parts"]:
        data, leaves = _lined(), fields.pop("leaves")
        for keys, line, value in leaves:
            mapping = data
            for key in keys[:-1]:
                mapping = mapping.setdefault(key, _lined())
            mapping[keys[-1]], mapping.lines[keys[-1]] = _unpack(value), line
        fields["origin"] = Origin(**fields["origin"] | {"source": name, "stale": True})
        place = Place(
            **fields | {"rank": (position, fields["rank"]), "mount": tuple(fields["mount"])}
        )
        parts.append(Part(place, data, Document(data, place.mount), tagged=True))
    return parts


def _lined() -> Lined:
    mapping = Lined()
    mapping.lines = {}
    return mapping


def _remainder(leaves: Sequence[Leaf]) -> str:
    """Return the JSON text for what got through of a mapping that was stored as one text."""
    tree = Tree("exact")
    tree.fold(Leaf(leaf.parent, leaf.key, leaf.value, leaf.place, None) for leaf in leaves)
    node = tree.find(leaves[0].path[: cast(Piece, leaves[0]).depth])
    return as_json({} if node is None else data_of(node))


def _pack(value: Any) -> Any:
    """Return JSON data in which each object is a one-key note of what JSON cannot say itself."""
    if isinstance(value, list):
        return [_pack(item) for item in value]
    if isinstance(value, dict):
        return {"mapping": {key: _pack(item) for key, item in value.items()}}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, SpelledInt | SpelledFloat):
        return {"number": [value, value.text]}
    if isinstance(value, Tagged):
        return {"tagged": value.line}
    return {"secret": value} if isinstance(value, SecretText) else value


def _unpack(value: Any) -> Any:
    match value:
        case list():
            return [_unpack(item) for item in value]
        case {"mapping": mapping}:
            return {key: _unpack(item) for key, item in mapping.items()}
        case {"bytes": text}:
            return base64.b64decode(text)
        case {"number": [number, text]}:
            return spelled(number, text)
        case {"tagged": line}:
            return Tagged(line)
        case {"secret": text}:
            return SecretText(text)
    return value
