"""Compare each combination of profile and vars as it was at a git commit, and as it is now."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

from confold._cli.commits import Commit
from confold._cli.options import Choice, try_all
from confold._cli.rows import Row, leaf_rows
from confold._cli.settings import Setup, manifest_rows, setup_of, source_rows
from confold._errors import ConfigError, InvalidSourceError, prefixed
from confold._pipeline.load import Snapshot
from confold._pipeline.plan import Combination, LoadPlan, called, combinations, label_of
from confold._runtime.backend import reads_files
from confold._runtime.session import Session
from confold._spec.alike import Alike
from confold._spec.items import PROFILE, Values
from confold._spec.manifest import Manifest, manifest_path, read_manifest
from confold._spec.source import Source

T = TypeVar("T")
Group = tuple[str, list[Row]]

_NOTHING = LoadPlan([], "fold", (), {}, [])


class _Pair(NamedTuple):
    """One combination's plans. A side that lacks it has `_NOTHING`."""

    old: LoadPlan
    new: LoadPlan

    @property
    def values(self) -> dict[str, str]:
        profile = self.new.profile or self.old.profile
        return ({PROFILE: profile} if profile else {}) | {**self.new.vars, **self.old.vars}

    @property
    def note(self) -> str:
        return "(added)" if self.old is _NOTHING else "(removed)" if self.new is _NOTHING else ""


def changes_since(choice: Choice, ref: str, reveal: bool) -> tuple[list[Group], list[str]]:
    """Return the changes under their headings, and the errors of the working tree's side."""
    path = manifest_path(choice.manifest) if choice.manifest or not choice.sources else None
    old, new = None, read_manifest(path) if path else None
    with tempfile.TemporaryDirectory(prefix="confold-") as mirror:
        commit = Commit(ref, os.path.dirname(path or "") or ".", mirror)
        try:
            if new:
                with prefixed(f"at {ref}"):
                    existed = os.path.lexists(commit.locate(new.path))
                    old = read_manifest(new.path, commit.locate) if existed else None
                pairs = list(_pairs(choice, old, new, ref))
            else:
                pairs = [_Pair(choice.plan(), choice.plan())]
            plans, setups = _sides(pairs, commit)
            results = try_all(plans, offline=choice.offline)
        except ConfigError as error:
            raise error.restated(commit.reworded(str(error))) from None
    changes, failures = [], []
    for number in range(len(pairs)):
        after, before = results[number :: len(pairs)]
        rows = list(source_rows(setups[len(pairs) + number], setups[number]))
        failures.append(str(after).split("\n") if isinstance(after, ConfigError) else [])
        if isinstance(before, Snapshot) and isinstance(after, Snapshot):
            rows += leaf_rows(before.config, after.config, reveal)
        elif isinstance(after, Snapshot):  # The change mends it, which is no error.
            lines = commit.reworded(str(before)).split("\n")
            rows += [(f"! values not compared: {line}", "") for line in lines]
        changes.append(rows)
    common = list(manifest_rows(old, new, choice.view))
    errors = [
        f"{heading}: {line}" if heading else line
        for heading, lines in _grouped(pairs, failures)
        for line in lines
    ]
    return [("", common), *_grouped(pairs, changes)], errors


def _grouped(pairs: Sequence[_Pair], lines: Sequence[Sequence[T]]) -> list[tuple[str, list[T]]]:
    """Put each line once, under a heading for the combinations that have it, the most first."""
    owners: dict[tuple[str, T], list[int]] = {}
    for number, pair in enumerate(pairs):
        note = pair.note
        for line in dict.fromkeys(lines[number]):
            owners.setdefault((note, line), []).append(number)
    groups: dict[tuple[int, ...], list[T]] = {}
    for (_, line), numbers in owners.items():
        groups.setdefault(tuple(numbers), []).append(line)
    every = [pair.values for pair in pairs]
    return [
        (f"{_heading([every[n] for n in some], every)} {pairs[some[0]].note}".strip(), groups[some])
        for some in sorted(groups, key=lambda some: (-len(some), some))
    ]


def _heading(some: Sequence[Values], every: Sequence[Values]) -> str:
    """Name some of the combinations by what sets them apart, or else list them."""

    def label(values: Values) -> str:
        return label_of(values.get(PROFILE), {k: v for k, v in values.items() if k != PROFILE})

    taken = {name: dict.fromkeys(one.get(name, "") for one in some) for name in some[0]}
    fitting = [one for one in every if all(one.get(name, "") in taken[name] for name in taken)]
    if len(fitting) > len(some):
        return ", ".join(map(label, some))
    telling = {
        name: "|".join(values)
        for name, values in taken.items()
        if len(values) == 1 or any(one.get(name, "") not in values for one in every)
    }
    return label(telling) or ("every combination" if taken else "")


def _pairs(choice: Choice, old: Manifest | None, new: Manifest, ref: str) -> Iterator[_Pair]:
    """Pair the combinations that agree on all that both sides have to choose."""
    sides = [new, old] if old else [new]
    _require_known(choice, sides)
    olds, news = _covered(choice, old) if old else [], _covered(choice, new)
    skips = [_skips(choice, side) for side in sides]

    def plan(side: Manifest, profile: str | None, vars: dict[str, str]) -> LoadPlan:
        own = skips[side is not new]
        skip = tuple(
            name for name in choice.skip if name in own or not any(name in s for s in skips)
        )
        profile = profile if side.takes_profile else None
        one = choice._replace(profile=profile, vars=vars, skip=skip)
        if side is new:
            return one.plan(side)
        with prefixed(f"at {ref}"):
            return one.plan(side)

    unpaired = dict(enumerate(olds))
    for profile, vars in news:
        partners = [number for number, one in enumerate(olds) if _agree(one, (profile, vars))]
        for number in partners:
            unpaired.pop(number, None)
            name, theirs = profile or olds[number][0], olds[number][1]
            after = plan(new, name, vars)
            yield _Pair(plan(old or new, name, theirs), after)
        if not partners:
            yield _Pair(_NOTHING, plan(new, profile, vars))
    for one in unpaired.values():
        yield _Pair(plan(old or new, *one), _NOTHING)


def _agree(one: Combination, other: Combination) -> bool:
    same_profile = one[0] == other[0] or None in (one[0], other[0])
    return same_profile and all(
        other[1].get(name, value) == value for name, value in one[1].items()
    )


def _require_known(choice: Choice, sides: Sequence[Manifest]) -> None:
    """Refuse a profile or a var that neither side has, with the working tree's choices."""
    checks: list[tuple[Any, Any]] = [(Manifest.checked_profile, choice.profile)]
    checks += [(Manifest.checked_vars, {name: value}) for name, value in choice.vars.items()]
    for check, given in checks:
        with suppress(InvalidSourceError):
            check(sides[-1], given)
            continue
        check(sides[0], given)
    if not any(_covered(choice, side) for side in sides):
        profile, vars = combinations(sides[0], choice.profile, choice.vars)[0]
        choice._replace(profile=profile, vars=vars).plan()  # It says what the working tree lacks.


def _covered(choice: Choice, side: Manifest) -> list[Combination]:
    """Return a side's combinations. It has none if it lacks the profile, a value or the view."""
    vars = {name: value for name, value in choice.vars.items() if name in side.choices}
    with suppress(InvalidSourceError):
        if choice.view is None or choice.view in side.views:
            return combinations(side, choice.profile if side.takes_profile else None, vars)
    return []


def _skips(choice: Choice, side: Manifest) -> set[str]:
    """Return the names to skip that a side has."""
    every = _covered(choice, side) if choice.skip else []
    profile = choice.profile or os.environ.get("CONFOLD_PROFILE")
    sources = [one for name, vars in every for one in side.sources(name or profile, vars)]
    return {name for name in choice.skip if called(sources, name)}


def _sides(pairs: Sequence[_Pair], commit: Commit) -> tuple[list[LoadPlan], list[list[Setup]]]:
    """Return all the new plans and then the old ones, which now read the commit's files.

    With them comes how each plan's sources are set up.
    """
    olds, news = [pair.old for pair in pairs], [pair.new for pair in pairs]
    # Sources that are alike become one object, so that a store is read once for all of them.
    alike = Alike()
    first = {one: alike.first(one) for plan in (*news, *olds) for one in plan.sources}
    sources = list(dict.fromkeys(first.values()))
    current = {first[one] for plan in news for one in plan.sources}
    with closing(Session("fold")) as session:
        answers = session.call(sources, lambda backend, _: reads_files(backend))
        files = {one for one, answer in zip(sources, answers, strict=True) if answer is True}
        former = {first[one]: None for plan in olds for one in plan.sources}
        past = {one: _past(one, one in files, one in current, commit) for one in former}
        plans, setups = [], []
        for side, readers in ((news, {one: one for one in current}), (olds, past)):
            known = {one: setup_of(one, one in files, readers[one], session) for one in readers}
            for plan in side:
                plans.append(plan._replace(sources=[readers[first[one]] for one in plan.sources]))
                setups.append([known[first[one]] for one in plan.sources])
    return plans, setups


def _past(source: Source, is_files: bool, is_current: bool, commit: Commit) -> Source:
    """Return what reads a source for the commit: itself, if both sides read the same."""
    path = os.path.join(source.base, os.path.expanduser(source.path))
    copy = commit.locate_all(path) if is_files else None
    if is_current and not copy:
        return source
    old = Source(source, name=f"{source.name} at {commit.ref}")
    if copy:  # What the commit lacks has been added since, which is no error.
        old.path, old.optional, old.require, old.cache = copy, True, (), None
    return old
