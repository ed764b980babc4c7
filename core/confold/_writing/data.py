"""Change nested data without changing the original."""

from collections.abc import Callable, Sequence
from typing import Any

from confold._errors import MissingError, TypeMismatchError
from confold._tree.paths import Segment
from confold._tree.values import Merged, type_name

REMOVE: Any = object()


class Draft:
    """A mapping under edit. It copies each mapping once, when something in it first changes."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._original = data
        self.data = dict(data)
        self._own = {id(self.data): self.data}

    def get(self, keys: Sequence[str]) -> Any:
        return value_at(self.data, keys)

    def set(self, keys: Sequence[str], value: Any) -> None:
        self._open(keys[:-1])[keys[-1]] = value

    def remove(self, keys: Sequence[str]) -> None:
        """Remove a key, and the parents that this empties: a `{}` would erase lower layers."""
        while keys and isinstance(self.get(keys[:-1]), dict):
            parent = self._open(keys[:-1])
            parent.pop(keys[-1], None)
            inherits = isinstance(value_at(self._original, keys[:-1]), Merged)
            keys = () if parent or inherits else keys[:-1]

    def _open(self, keys: Sequence[str]) -> dict[str, Any]:
        mapping = self.data
        for key in keys:
            child = mapping.get(key)
            if id(child) not in self._own:
                child = mapping[key] = dict(child) if isinstance(child, dict) else {}
                self._own[id(child)] = child
            mapping = mapping[key]
        return mapping


def value_at(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def with_inherited(old: Any, new: Any) -> Any:
    """Return what `new` reads as, where a `<<` gives back a key that was removed."""
    if old is new or not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    inherited = old.inherited if isinstance(old, Merged) else {}
    return inherited | {key: with_inherited(old.get(key), item) for key, item in new.items()}


def with_item(
    value: Any, segments: Sequence[Segment], item: Any, folded: Callable[[str], str]
) -> Any:
    """Return a list leaf's `value` with `item` at `segments`, or without it for `REMOVE`."""
    if not segments or segments[0] is ...:
        return item
    label, rest = segments[0], segments[1:]
    copy: Any
    if isinstance(label, str):
        copy = dict(value) if isinstance(value, dict) else {}
        if label not in copy:
            label = next((key for key in copy if folded(key) == folded(str(label))), label)
        if item is REMOVE and label not in copy:
            raise MissingError("that item has no such key.")
        copy[label] = with_item(copy.get(label), rest, item, folded)
    elif not isinstance(value, list):
        actual = type_name(value)
        raise TypeMismatchError("only a list takes an index.", expected="list", actual=actual)
    elif label < len(value) + (item is not REMOVE):
        copy = value + [None] * (label == len(value))
        copy[label] = with_item(copy[label], rest, item, folded)
    else:
        raise MissingError(f"the list has {len(value)} items. To add one, use index {len(value)}.")
    if copy[label] is REMOVE:
        del copy[label]
    return copy
