"""Put a change in the right document of its source, under the right name."""

from collections.abc import Sequence
from typing import Any

from confold._errors import ConfigError, ReadOnlyError, TypeMismatchError
from confold._loading.parts import NO_FORMAT, Part, format_of, place_of
from confold._sources.backend import Backend, Document
from confold._sources.request import Request
from confold._sources.session import Session
from confold._tree.leaves import Leaf, Piece
from confold._tree.paths import Keys, Segment, key_folder
from confold._tree.text import as_text
from confold._tree.values import map_text, scalars, type_name
from confold._writing.changes import Change
from confold._writing.data import REMOVE, Draft, with_item
from confold._writing.documents import EDITABLE, kind_of
from confold._writing.naming import new_name
from confold._writing.targets import Target


class Placer:
    """Collects the changes to one source, as a draft of each part that they touch."""

    def __init__(self, target: Target, session: Session) -> None:
        self.target = target
        self.drafts: dict[int, tuple[Part, Draft]] = {}
        self._session = session
        self._parts = list(target.reading.parts)
        self._by_place = {id(part.place): part for part in self._parts}

    def place(self, change: Change) -> Part:
        """Make a change in the drafts, and return the part that takes it."""
        if change.inside:
            return self._set_item(change.keys, change.inside, change.value)
        if change.value is REMOVE:
            return self._unset(change.keys)
        if reason := self.target.why_unfit(change.leaves):
            name = self.target.source.name
            raise ReadOnlyError(f"{name} cannot take it: {reason}.", source=name)
        return self._set(change.keys, change.leaves)

    def _set(self, keys: Keys, leaves: Sequence[Leaf]) -> Part:
        """Make `leaves` all that the source has at `keys`."""
        old = self._visible(keys)
        top = max((leaf.place.rank for leaf in old), default=None)
        old = [leaf for leaf in old if leaf.place.rank == top]
        existing = {self.target.normal(leaf.path): leaf for leaf in old}
        placed = []
        for leaf in leaves:
            known = existing.pop(self.target.normal(leaf.path), None)
            part = self._part_of(known) if known else self._home(leaf.path, old)
            stored = (
                known.stored
                if known
                else new_name(
                    part.place, self._draft(part).data, leaf.path, self.target.result.tree
                )
            )
            placed.append((part, stored, self._storable(part, self._escaped(leaf.value))))
        for leaf in existing.values():
            self._draft(self._part_of(leaf)).remove(leaf.stored)
        for part, stored, value in placed:
            self._draft(part).set(stored, value)
        return placed[0][0]

    def _unset(self, keys: Keys) -> Part:
        """Remove `keys` from the highest layer of the source that has it."""
        old = [leaf for leaf in self._visible(keys) if len(leaf.path) >= len(keys)]
        if not old:
            raise ReadOnlyError(f"{self.target.source.name} does not have that key.")
        top = max(old, key=lambda leaf: leaf.place.rank)
        for leaf in old:
            if leaf.place.rank == top.place.rank:
                self._draft(self._part_of(leaf)).remove(leaf.stored)
        return self._part_of(top)

    def _set_item(self, keys: Keys, inside: Sequence[Segment], item: Any) -> Part:
        """Change one thing inside the list at `keys`, or remove it."""
        lists = [leaf for leaf in self._visible(keys) if len(leaf.path) == len(keys)]
        if not lists:
            raise ReadOnlyError(f"{self.target.source.name} has no list there. Set the whole list.")
        leaf = max(lists, key=lambda leaf: leaf.place.rank)
        part = self._part_of(leaf)
        stored = self._draft(part).get(leaf.stored)
        old = stored if isinstance(stored, list) or part.place.expand else leaf.value
        item = item if item is REMOVE else self._escaped(item)
        new = with_item(old, inside, item, key_folder(self._session.case))
        self._draft(part).set(leaf.stored, self._storable(part, new))
        return part

    def _visible(self, keys: Keys) -> list[Leaf]:
        leaves = self.target.near(keys)
        if any(map(self.target.hides, leaves)):
            raise ReadOnlyError(
                f"that would remove keys of {self.target.source.name} that a filter hides. "
                "Change the visible keys one by one."
            )
        return leaves

    def _part_of(self, leaf: Leaf) -> Part:
        if isinstance(leaf, Piece):
            raise ReadOnlyError(f"it is part of a JSON text, at {leaf.origin}. Edit that by hand.")
        return self._by_place[id(leaf.place)]

    def _draft(self, part: Part) -> Draft:
        if not self._is_editable(part):
            raise ReadOnlyError(f"{part.place.origin} is not a document that can be edited.")
        if id(part) not in self.drafts:
            self.drafts[id(part)] = part, Draft(part.data)
        return self.drafts[id(part)][1]

    def _is_editable(self, part: Part) -> bool:
        kind = kind_of(self.target.source, part.document)
        return kind in EDITABLE if kind else isinstance(part.document.data, dict | None)

    def _home(self, path: Keys, neighbours: Sequence[Leaf]) -> Part:
        """Return the part for a new key: the one mounted nearest to it, in the highest layer."""
        normal = self.target.normal
        for parts in ([self._part_of(leaf) for leaf in neighbours[:1]], self._parts):
            homes = [
                part
                for part in parts
                if normal(path[:-1][: len(part.place.mount)]) == normal(part.place.mount)
                and self._is_editable(part)
            ]
            if homes:
                return max(homes, key=lambda part: (len(part.place.mount), part.place.rank))
        self._parts.append(self._blank(path))
        return self._parts[-1]

    def _blank(self, path: Keys) -> Part:
        source, reading = self.target.source, self.target.reading

        def ask(backend: Backend, request: Request) -> Document | None:
            # A file with no documents in it has no part, yet it exists.
            empty = [one for one in reading.documents if not one.path and one.format]
            return empty[-1] if empty else backend.blank(request, path[len(source.at) :])

        [document] = self._session.call([source], ask)
        if isinstance(document, ConfigError):
            raise document
        if not isinstance(document, Document):
            raise ReadOnlyError(f"{source.name} has no document that could take that key.")
        name = format_of(source, document)
        parser = self._session.registry.parser(name, source.timeout) if name else NO_FORMAT
        rank = self.target.position, 0
        return Part(place_of(source, reading.backend, document, parser, rank), {}, document)

    def _escaped(self, value: Any) -> Any:
        if not self.target.source.expand:
            return value
        return map_text(lambda text: text.replace("$", "$$"), value)

    def _storable(self, part: Part, value: Any) -> Any:
        kind = kind_of(self.target.source, part.document)
        binary = kind != "yaml" and any(isinstance(scalar, bytes) for scalar in scalars(value))
        if binary or (kind == "dotenv" and value is None):
            actual = "bytes" if binary else type_name(value)
            raise TypeMismatchError(
                f"{part.place.origin} cannot hold {actual}. Give text, or another target.",
                actual=actual,
            )
        return as_text(value) if kind == "dotenv" else value
