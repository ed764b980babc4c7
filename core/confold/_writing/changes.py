"""Describe one change that a program asked for."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from confold._errors import ParseError
from confold._result.folded import Folded
from confold._result.lookup import look_up
from confold._tree.leaves import Leaf, Origin, Place, flatten
from confold._tree.paths import (
    Case,
    Keys,
    PathLike,
    Segment,
    format_path,
    key_folder,
    leading_keys,
    parse_path,
)
from confold._tree.secrets import SecretPaths
from confold._tree.values import checked
from confold._writing.data import REMOVE

_NEW = Place(Origin("plan"))


class Typed(NamedTuple):
    """Text that a person typed. It takes the type of the value that it replaces."""

    text: str


class Change(NamedTuple):
    segments: tuple[Segment, ...]
    value: Any
    """Plain data, `Typed` text, or `REMOVE`."""

    @classmethod
    def of(cls, path: PathLike, value: Any) -> "Change":
        segments = parse_path(path)
        if not isinstance(segments[0], str):
            raise ParseError("malformed path: it must start with a key.")
        value = value if value is REMOVE or isinstance(value, Typed) else checked(value)
        return cls(segments[:-1] if segments[-1] is ... else segments, value)

    @property
    def path(self) -> str:
        return format_path(self.segments)

    @property
    def keys(self) -> Keys:
        return leading_keys(self.segments)

    @property
    def inside(self) -> tuple[Segment, ...]:
        """The part of its path that is inside a list."""
        return self.segments[len(self.keys) :]

    @property
    def leaves(self) -> list[Leaf]:
        """The whole leaves that it sets."""
        return [] if self.value is REMOVE or self.inside else self._flatten(self.value)

    def secret_leaves(self, result: Folded) -> list[Leaf]:
        """Return what it sets that is secret. An item of a list counts as a list of it alone."""
        if self.value is REMOVE:
            return []
        if not self.inside:
            leaves = self.leaves
            secrets = SecretPaths(leaves)
            return [leaf for leaf in leaves if leaf.path in secrets or result.is_secret(leaf.path)]
        # The other items' secrets do not make this one secret, but the name beside it may.
        value, beside = self.value, look_up(result.tree, (*self.segments[:-1], "name"))
        for count, segment in enumerate(reversed(self.inside)):
            label = {} if count or beside.miss else {"name": beside.value}
            value = label | {segment: value} if isinstance(segment, str) else [value]
        [leaf] = self._flatten(value)
        leaf.secret = any(one.secret or one.place.secret for one in result.history(self.keys))
        return [leaf] if leaf.path in SecretPaths([leaf]) else []

    def _flatten(self, value: Any) -> list[Leaf]:
        return flatten({self.keys[-1]: value}, self.keys[:-1], _NEW)


def refuse_overlaps(changes: Sequence[Change], case: Case) -> None:
    def claim(change: Change) -> list[str]:
        # Removing an item renumbers the others, so it claims its whole list.
        renumbers = change.value is REMOVE and isinstance(change.segments[-1], int)
        return [key_folder(case)(str(s)) for s in change.segments[: -1 if renumbers else None]]

    for one, other in pairwise(sorted(changes, key=claim)):
        if claim(other)[: len(claim(one))] == claim(one):
            raise ParseError(
                f"the changes to {one.path} and {other.path} overlap. Plan one at a time.",
                path=one.path,
            )
