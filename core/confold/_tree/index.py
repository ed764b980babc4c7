"""Find things by how their paths relate to a given one."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from confold._tree.paths import Case, Keys, key_folder

T = TypeVar("T")


class PathIndex(Generic[T]):
    """Each answer keeps the order in which the items were given."""

    def __init__(self, items: Iterable[tuple[Keys, T]], case: Case) -> None:
        self._folded = key_folder(case)
        self._at: dict[Keys, list[T]] = {}
        self._within: dict[Keys, list[T]] = {}
        for path, item in items:
            keys = tuple(map(self._folded, path))
            self._at.setdefault(keys, []).append(item)
            for length in range(1, len(keys) + 1):
                self._within.setdefault(keys[:length], []).append(item)

    def within(self, path: Keys) -> list[T]:
        """Return the items at or beneath `path`."""
        return self._within.get(tuple(map(self._folded, path)), [])

    def above(self, path: Keys) -> list[T]:
        keys = tuple(map(self._folded, path))
        return [item for length in range(1, len(keys)) for item in self._at.get(keys[:length], ())]
