"""Make a plan: place each change, then load the result in memory to prove it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from confold._errors import ConfigError, ParseError, ReadOnlyError
from confold._loading.loader import Loader, Snapshot
from confold._loading.parts import Part
from confold._result.config import folded_of
from confold._result.folded import Folded
from confold._result.lookup import look_up
from confold._tree.fold import data_of, leaves_of
from confold._tree.leaves import Leaf, Origin, Place, flatten
from confold._tree.paths import (
    Keys,
    PathLike,
    Segment,
    format_path,
    key_folder,
    leading_keys,
    parse_path,
)
from confold._tree.secrets import lowered, secret_paths
from confold._tree.text import MASK, as_json
from confold._tree.values import checked
from confold._writing.applying import check_writes
from confold._writing.data import REMOVE
from confold._writing.documents import rewrite
from confold._writing.placing import Placer
from confold._writing.plan import Plan, Step, Write
from confold._writing.targets import Target, choose_target, named_target

_NEW = Place(Origin("plan"))


class _Change(NamedTuple):
    segments: tuple[Segment, ...]
    value: Any

    @property
    def keys(self) -> Keys:
        return leading_keys(self.segments)

    @property
    def inside(self) -> tuple[Segment, ...]:
        """The part of its path that is inside a list."""
        return self.segments[len(self.keys) :]

    @property
    def leaves(self) -> list[Leaf]:
        """The leaves that it sets. For a list's item, a list of that item alone."""
        value = self.value
        for segment in reversed(self.inside):
            value = {segment: value} if isinstance(segment, str) else [value]
        return [] if self.value is REMOVE else flatten({self.keys[-1]: value}, self.keys[:-1], _NEW)


def make_plan(
    loader: Loader,
    snapshot: Snapshot,
    values: Mapping[Any, Any],
    unset: Iterable[PathLike],
    to: str | None,
    reveal: bool,
) -> tuple[Plan, Snapshot]:
    """Return the plan, and the result that it would lead to."""
    changes = [_Change(_segments(path), checked(value)) for path, value in values.items()]
    changes += [_Change(_segments(path), REMOVE) for path in unset]
    _refuse_overlaps(changes, loader)
    recipe = loader.recipe
    targets = [Target(snapshot, recipe, position) for position in range(len(recipe.sources))]
    placers = {target: Placer(target, loader.session) for target in targets}
    placed: list[tuple[_Change, Target, Part]] = []
    for change in changes:
        with _about(change):
            if to is None:
                target = choose_target(targets, recipe, change.keys, _needs_room(change))
                _refuse_exposure(change, target, snapshot.whole)
            else:
                target = named_target(targets, to)
            placed.append((change, target, _place(change, placers[target])))
    writes = [write for placer in placers.values() for write in _writes(placer)]
    check_writes(writes, loader.session)
    after = _preview(loader, snapshot, writes)
    edited = [Target(after, recipe, target.position) for target in targets]
    for change, target, _ in placed:
        with _about(change):
            _require_read_back(change, edited[target.position])
    result = folded_of(after.config)
    steps = [_step(c, target, part, snapshot.whole, result, reveal) for c, target, part in placed]
    return Plan(steps, writes), after


def _segments(path: PathLike) -> tuple[Segment, ...]:
    segments = parse_path(path)
    if not isinstance(segments[0], str):
        raise ParseError("malformed path: it must start with a key.")
    return segments[:-1] if segments[-1] is ... else segments


def _refuse_overlaps(changes: Sequence[_Change], loader: Loader) -> None:
    folded = key_folder(loader.recipe.case)
    # Removing an item renumbers the others, so it claims its whole list.
    claims = [
        c.segments[:-1] if c.value is REMOVE and isinstance(c.segments[-1], int) else c.segments
        for c in changes
    ]
    paths = sorted(
        ([folded(str(segment)) for segment in claim], n) for n, claim in enumerate(claims)
    )
    for (above, first), (below, second) in pairwise(paths):
        if below[: len(above)] == above:
            one, other = (format_path(changes[n].segments) for n in (first, second))
            raise ParseError(
                f"the changes to {one} and {other} overlap. Plan one at a time.", path=one
            )


def _needs_room(change: _Change) -> list[Leaf] | None:
    return None if change.inside else change.leaves or None


def _secret_leaves(change: _Change, folded: Folded) -> list[Leaf]:
    leaves = change.leaves
    secrets = secret_paths(leaves)
    return [leaf for leaf in leaves if lowered(leaf.path) in secrets or folded.is_secret(leaf.path)]


def _refuse_exposure(change: _Change, target: Target, folded: Folded) -> None:
    if not all(map(target.keeps_secret, _secret_leaves(change, folded))):
        name = target.source.name
        raise ReadOnlyError(
            f"it is a secret, and {name} is not a secret source. Name a secret source with `to` "
            f"or --to, or name {name} to store it there all the same.",
            source=name,
        )


def _place(change: _Change, placer: Placer) -> Part:
    if change.inside:
        return placer.set_item(change.keys, change.inside, change.value)
    if change.value is REMOVE:
        return placer.unset(change.keys)
    if reason := placer.target.why_unfit(change.leaves):
        name = placer.target.source.name
        raise ReadOnlyError(f"{name} cannot take it: {reason}.", source=name)
    return placer.set(change.keys, change.leaves)


def _writes(placer: Placer) -> Iterator[Write]:
    source = placer.target.source
    by_document: dict[int, list[tuple[Part, dict[str, Any]]]] = {}
    for part, draft in placer.drafts.values():
        by_document.setdefault(id(part.document), []).append((part, draft.data))
    for parts in by_document.values():
        document = parts[0][0].document
        try:
            data = rewrite(source, document, {part.number: data for part, data in parts})
        except ConfigError as error:
            message = f"cannot edit {document.location or source.name}: {error}"
            raise error.restated(message, source=source.name) from None
        yield Write(source, document, data)


def _preview(loader: Loader, snapshot: Snapshot, writes: Sequence[Write]) -> Snapshot:
    readings = []
    for reading in snapshot.readings:
        if own := [write for write in writes if write.source is reading.source]:
            documents = {id(document): document for document in reading.documents}
            documents |= {id(w.document): replace(w.document, data=w.data) for w in own}
            reading = reading._replace(documents=[*documents.values()], parts=(), absent=False)
        readings.append(reading)
    return loader.assemble(loader.parse(readings), snapshot.secrets)


def _require_read_back(change: _Change, target: Target) -> None:
    """Check that the edited source supplies the new leaves, under its own names and filter."""
    for leaf in change.leaves:
        if not any(
            _reads_as(one, leaf) and not target.hides(one) for one in target.near(leaf.path)
        ):
            name = target.source.name
            raise ReadOnlyError(
                f"{name} would not give it back as it is. Choose another target.", source=name
            )


def _reads_as(found: Leaf, given: Leaf) -> bool:
    collection = isinstance(given.value, list | dict)
    return len(found.path) == len(given.path) and not (collection and isinstance(found.value, str))


def _step(
    change: _Change, target: Target, part: Part, before: Folded, after: Folded, reveal: bool
) -> Step:
    def shown(value: Any, secret: bool) -> str:
        return MASK if secret and not reveal else as_json(value)

    found = look_up(after.tree, change.keys)
    beneath = [] if found.miss else leaves_of(found.node)
    winners = [found.node] if found.miss and isinstance(found.node, Leaf) else beneath
    higher = [leaf for leaf in winners if leaf.place.rank > part.place.rank]
    secret = any(after.is_secret(leaf.path) or before.is_secret(leaf.path) for leaf in beneath)
    note = f"{higher[0].origin} will still override it" if higher else None
    path, origin = format_path(change.segments), part.place.origin
    if change.value is not REMOVE:
        secret |= bool(_secret_leaves(change, before)) or any(
            map(target.keeps_secret, change.leaves)
        )
        return Step("set", path, shown(change.value, secret), origin.source, origin.location, note)
    if beneath and not higher and not change.inside:
        note = f"{shown(data_of(found.node), secret)} comes back, from {beneath[0].origin}"
    return Step("unset", path, None, origin.source, origin.location, note)


@contextmanager
def _about(change: _Change) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        error.path = format_path(change.segments)
        verb = "unset" if change.value is REMOVE else "set"
        raise error.restated(f"cannot {verb} {error.path}: {error}") from None
