"""Choose the source that a change goes to."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from confold._errors import ReadOnlyError, unknown
from confold._sources.recipe import Recipe
from confold._sources.source import Source
from confold._writing.changes import Change
from confold._writing.targets import Target


def named_target(targets: Sequence[Target], name: str) -> Target:
    found = [target for target in targets if target.source.name == name]
    if not found:
        raise unknown("source", name, [target.source.name for target in targets])
    if reason := found[-1].unwritable:
        raise ReadOnlyError(f"{name} cannot be written: {reason}.", source=name)
    return found[-1]


def choose_target(targets: Sequence[Target], recipe: Recipe, change: Change) -> Target:
    """Return the highest writable source that has the key, else the highest that is not secret."""
    writable = [target for target in reversed(targets) if not target.unwritable]
    holders = [target for target in writable if target.has(change.keys)]
    leaves = change.leaves
    takers = [target for target in writable if leaves and not target.why_unfit(leaves)]
    for target in holders + [target for target in takers if not target.is_secret]:
        if not any(_overlaps(target.source, other) for other in recipe.foreign):
            return target
    whose = f" of the profile {recipe.profile} alone" if recipe.profile else ""
    problem = f"no writable source{whose} {'can take' if leaves else 'has'} that key."
    names = list(dict.fromkeys(target.source.name for target in holders + takers))
    if names:
        raise ReadOnlyError(f"{problem} Name a target with `to` or --to: {', '.join(names)}.")
    reasons = [
        f" {target.source.name}: {target.unwritable or target.why_unfit(leaves)}."
        for target in targets
        if leaves or target.has(change.keys)
    ]
    raise ReadOnlyError(problem + "".join(reasons))


def _overlaps(source: Source, other: Source) -> bool:
    """Tell whether writing to `source` could change what `other` reads."""
    apart = any(other.options.get(name, value) != value for name, value in source.options.items())
    if source.scheme != other.scheme or apart:
        return False
    one, another = _place(source), _place(other)
    return one == another or fnmatchcase(one, another) or fnmatchcase(another, one)


def _place(source: Source) -> str:
    if source.scheme == "file":
        return os.path.realpath(os.path.join(source.base, os.path.expanduser(source.path)))
    return source.path + "*" * source.path.endswith("/")
