"""Make a plan: place each change, then load the result in memory to prove it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from confold._errors import ConfigError, ReadOnlyError
from confold._loading.loader import Loader, Snapshot
from confold._loading.parts import Part
from confold._result.config import folded_of
from confold._tree.leaves import Leaf
from confold._tree.paths import PathLike
from confold._tree.retype import typed_like
from confold._writing.applying import check_writes
from confold._writing.changes import Change, Typed, refuse_overlaps
from confold._writing.choosing import choose_target, named_target
from confold._writing.data import REMOVE
from confold._writing.documents import rewrite
from confold._writing.placing import Placer
from confold._writing.plan import Plan, Write
from confold._writing.steps import describe
from confold._writing.targets import Target


def make_plan(
    loader: Loader,
    snapshot: Snapshot,
    values: Mapping[Any, Any],
    unset: Iterable[PathLike],
    to: str | None,
    reveal: bool,
) -> tuple[Plan, Snapshot]:
    """Return the plan, and the result that it would lead to."""
    recipe = loader.recipe
    changes = [Change.of(*item) for item in (*values.items(), *((path, REMOVE) for path in unset))]
    refuse_overlaps(changes, recipe.case)
    targets = [Target(snapshot, recipe, position) for position in range(len(recipe.sources))]
    placers = {target: Placer(target, loader.session) for target in targets}
    placed: list[tuple[Change, Target, Part]] = []
    for change in changes:
        with _about(change):
            target = (
                choose_target(targets, recipe, change) if to is None else named_target(targets, to)
            )
            if isinstance(change.value, Typed):
                model = target.model(change.keys, change.inside)
                change = change._replace(value=typed_like(change.value.text, model))
            if to is None:
                _refuse_exposure(change, target)
            placed.append((change, target, placers[target].place(change)))
    writes = [write for placer in placers.values() for write in _writes(placer, loader)]
    check_writes(writes, loader.session)
    after = preview(loader, snapshot, writes)
    edited = [Target(after, recipe, target.position) for target in targets]
    for change, target, _ in placed:
        with _about(change):
            _require_read_back(change, edited[target.position])
    steps = [describe(*one, folded_of(after.config), reveal) for one in placed]
    return Plan(steps, writes, snapshot.config), after


def preview(loader: Loader, snapshot: Snapshot, writes: Sequence[Write]) -> Snapshot:
    """Return the result as it would be after the writes."""
    readings = []
    for reading in snapshot.readings:
        own = [w.document._replace(data=w.data) for w in writes if w.source is reading.source]
        if own:
            documents = {(one.location, one.path): one for one in (*reading.documents, *own)}
            reading = reading._replace(documents=[*documents.values()], parts=(), absent=False)
        readings.append(reading)
    return loader.assemble(loader.parse(readings), snapshot.secrets)


def _refuse_exposure(change: Change, target: Target) -> None:
    if not all(map(target.keeps_secret, change.secret_leaves(target.result))):
        name = target.source.name
        raise ReadOnlyError(
            f"it is a secret, and {name} is not a secret source. Name a secret source with `to` "
            f"or --to, or name {name} to store it there all the same.",
            source=name,
        )


def _writes(placer: Placer, loader: Loader) -> Iterator[Write]:
    source = placer.target.source
    by_document: dict[int, list[tuple[Part, dict[str, Any]]]] = {}
    for part, draft in placer.drafts.values():
        by_document.setdefault(id(part.document), []).append((part, draft.data))
    for parts in by_document.values():
        document = parts[0][0].document
        try:
            changed = {part.number: data for part, data in parts}
            data = rewrite(source, document, changed, loader.session.registry)
        except ConfigError as error:
            message = f"cannot edit {document.location or source.name}: {error}"
            raise error.restated(message, source=source.name) from None
        yield Write(source, document, data)


def _require_read_back(change: Change, target: Target) -> None:
    """Check that the edited source supplies the new leaves, under its own names and filter."""

    def reads_as(found: Leaf, given: Leaf) -> bool:
        flattened = isinstance(given.value, list | dict) and isinstance(found.value, str)
        return len(found.path) == len(given.path) and not flattened and not target.hides(found)

    for leaf in change.leaves:
        if not any(reads_as(found, leaf) for found in target.near(leaf.path)):
            name = target.source.name
            raise ReadOnlyError(
                f"{name} would not give it back as it is. Choose another target.", source=name
            )


@contextmanager
def _about(change: Change) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        error.path = change.path
        verb = "unset" if change.value is REMOVE else "set"
        raise error.restated(f"cannot {verb} {error.path}: {error}") from None
