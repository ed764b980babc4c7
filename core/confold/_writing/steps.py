"""Put a placed change into words."""

from typing import Any

from confold._loading.parts import Part
from confold._result.folded import Folded
from confold._tree.fold import data_of, leaves_of
from confold._tree.text import MASK, as_json
from confold._writing.changes import Change
from confold._writing.data import REMOVE
from confold._writing.plan import Step
from confold._writing.targets import Target


def describe(change: Change, target: Target, part: Part, after: Folded, reveal: bool) -> Step:
    node, above = after.tree.find(change.keys), after.tree.covering(change.keys)
    winners = leaves_of(node) if node is not None else [above] if above else []
    secret = (
        change.secret_leaves(target.result)
        or any(map(target.keeps_secret, change.leaves))
        or any(after.is_secret(leaf.path) or target.result.is_secret(leaf.path) for leaf in winners)
    )

    def shown(value: Any) -> str:
        return MASK if secret and not reveal else as_json(value)

    notes = []
    kept = {target.normal(leaf.path) for leaf in change.leaves}
    gone = [
        leaf
        for leaf in target.near(change.keys)
        if len(leaf.path) > len(change.keys) and target.normal(leaf.path) not in kept
    ]
    if gone:
        notes.append(
            f"{len(gone)} {'leaf beneath it goes' if len(gone) == 1 else 'leaves beneath it go'}"
        )
    if higher := [leaf for leaf in winners if leaf.place.rank > part.place.rank]:
        notes.append(f"{higher[0].origin} will still override it")
    elif change.value is REMOVE and node is not None and not change.inside:
        notes.append(f"{shown(data_of(node))} comes back, from {winners[0].origin}")
    source, location = part.place.origin[:2]
    if change.value is REMOVE:
        return Step("unset", change.path, None, source, location, tuple(notes))
    return Step("set", change.path, shown(change.value), source, location, tuple(notes))
