"""Find what loads, and yet is probably a mistake. No warning holds a value."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from confold._errors import ConfigError
from confold._pipeline.fetch import Absent, Cached, Fetched, Unasked, gaps_in
from confold._pipeline.load import Snapshot
from confold._pipeline.new_keys import IGNORED
from confold._pipeline.plan import LoadPlan, path_of
from confold._result.config import folded_of
from confold._result.folded import Folded
from confold._runtime.backend import reads_files, reads_variables
from confold._runtime.formats import Formats
from confold._runtime.plugins import Registry
from confold._spec.source import Source
from confold._tree.filters import Filter, Held, Rule, unmatched
from confold._tree.fold import leaves_of
from confold._tree.leaves import ItemLeaf, Leaf, Rank
from confold._tree.paths import Case, Keys, format_path, squash
from confold._tree.patterns import Pattern, WideMatcher
from confold._tree.spelling import is_typo
from confold._tree.templates import is_template, placeholders
from confold._tree.text import as_json
from confold._tree.values import SWITCHES, type_name

_WORDS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_0-9A-Za-z]+"
_HAVE_A_SECURE_FORM = {"amqp", "ftp", "grpc", "http", "imap", "ldap", "mqtt", "redis", "smtp"}
_QUANTITY = r"[0-9.]+(?:m|[KMGT]i|%)"  # Kubernetes takes these and plain numbers alike.
_LONG_NAMES = {"dev": "development", "prod": "production", "stage": "staging", "test": "testing"}
_MOST_COMPARED = 200


def suspicions(plan: LoadPlan, snapshot: Snapshot, schema: Any) -> Iterator[str]:
    shown = folded_of(snapshot.config)
    for reading, _ in snapshot.sources:
        if isinstance(reading, Cached):
            yield f"{reading.source.name} is unavailable, and its cache stood in."
        elif type(reading) is Absent and reads_files(reading.backend):
            yield from _namesakes(reading.source, plan)
    yield from _listed_manifests(snapshot, plan)
    yield from _near_misses(shown, schema)
    yield from dict.fromkeys(_changed_types(shown))
    yield from _bare_words(shown, snapshot)
    yield from _false_over_null(shown)
    yield from _erasures(shown)
    yield from _unexpanded(shown)


def idle_patterns(
    snapshots: Sequence[Snapshot], views: Mapping[str, Sequence[Rule]]
) -> list[list[str]]:
    """Warn, for each result, of the patterns that match nothing there or in any other."""
    found = [list(_patterns(snapshot, views)) for snapshot in snapshots]
    used = {pattern for one in found for pattern, _, is_idle in one if not is_idle}
    return [
        [
            f"the pattern {pattern.text} of {owner} matches nothing."
            for pattern, owner, _ in one
            if pattern not in used
        ]
        for one in found
    ]


def _patterns(
    snapshot: Snapshot, views: Mapping[str, Sequence[Rule]]
) -> Iterator[tuple[Pattern, str, bool]]:
    """Yield each pattern with its owner, and whether it is known to match nothing."""
    whole, case = snapshot.whole, snapshot.whole.tree.case
    unread: list[Keys] = []
    for position, (reading, _) in enumerate(snapshot.sources):
        source, backend = reading.source, reading.backend
        gaps = reading.gaps if isinstance(reading, Unasked) else gaps_in(reading)
        unread += (gap.path[:-1] if gap.flat else gap.path for gap in gaps)
        was_read = isinstance(reading, Fetched) and (reading.documents or reading.unread)
        # A variable that is not set today is no mistake.
        if was_read and not (gaps or reads_variables(backend)):
            rules = (*source.rules, Rule(None, source.secret_patterns))
            supplied, held = whole.supplied_by(position), whole.held_by(position)
            skipped = [one.leaf.path for one in held if one.unread]
            for pattern, is_idle in _idle(rules, supplied, held, skipped, case):
                yield pattern, source.name, is_idle
    for name, its in views.items():
        for pattern, is_idle in _idle(its, whole.leaves, [], unread, case):
            yield pattern, name, is_idle


def _idle(
    rules: Sequence[Rule],
    passed: Sequence[Leaf],
    held: Sequence[Held],
    unread: Sequence[Keys],
    case: Case,
) -> Iterator[tuple[Pattern, bool]]:
    leaves = [*passed, *(one.leaf for one in held)]
    reasons = {one.reason for one in held}

    def may_match_unread(pattern: Pattern) -> bool:
        alone = Filter([Rule((pattern,), ())], case)
        return any(not alone.holds_all(path) for path in unread)

    for allow, deny, _ in rules:
        idle = unmatched(allow, leaves, case) if allow else []
        for pattern in unmatched(deny, leaves, case) if deny else ():
            wide = WideMatcher([pattern], case)
            if f"deny {pattern.text}" not in reasons and not any(map(wide.match, leaves)):
                idle.append(pattern)
        for pattern in (*(allow or ()), *deny):
            yield pattern, pattern in idle and not may_match_unread(pattern)


def _near_misses(folded: Folded, schema: Any) -> Iterator[str]:
    """Warn of each new key that is nearly one of a lower layer, unless its own layer has both."""
    # Any shell has names of one word, such as USER, that are nearly somebody's key.
    ignored = {
        one.leaf
        for one in folded.held
        if one.reason == IGNORED
        and (one.leaf.line or re.search(".[._-].", ".".join(one.leaf.path)))
    }
    leaves = [
        *folded.tree.losers,
        *folded.leaves,
        *(one.leaf for one in folded.held if one.leaf in ignored),
    ]
    leaves.sort(key=lambda one: one.provenance.rank)
    firsts: dict[Keys, Leaf] = {}
    for leaf in leaves:
        firsts.setdefault(path := leaf.path, leaf)
        while (path := path[:-1]) and path not in firsts:
            firsts[path] = leaf
    rank_of = {path: leaf.provenance.rank for path, leaf in firsts.items()}
    lowest = leaves[0].provenance.rank if leaves else (0, 0)
    new = [path for path, rank in rank_of.items() if rank > rank_of.get(path[:-1], lowest)]
    alike: dict[str, list[tuple[Keys, str]]] = {
        place: [] for one in new for place, _ in _places(one)
    }
    for path in firsts if new else ():
        for place, word in _places(path):
            alike.get(place, []).append((path, word))

    def has(rank: Rank, path: Keys) -> bool:
        node, losses = folded.tree.find(path), folded.loss_index.within(path)
        there = chain(() if node is None else leaves_of(node), (old for old, _ in losses))
        return any(leaf.provenance.rank == rank for leaf in there)

    for path in new:
        leaf, rank = firsts[path], rank_of[path]
        near = (
            other
            for place, word in _places(path)
            for other, its in islice(alike[place], _MOST_COMPARED)
            if rank_of[other] < rank
            and firsts[other] not in ignored
            and (not word or _is_near(word, its))
            and not has(rank, other)
        )
        stands = leaf in ignored or folded.tree.find(path) is not None
        other = next(near, None) if stands else None
        if other and not _has_field(schema, folded, leaf):
            yield (
                f"{format_path(path)} at {leaf.origin} is a new key, and nearly "
                f"{format_path(other)} ({firsts[other].origin}), which it does not override."
            )


def _places(path: Keys) -> Iterator[tuple[str, str]]:
    """Yield what a path shares with any of the same letters, or of the same words but one."""
    yield squash("".join(path)), ""
    words = [word.lower() for word in re.findall(_WORDS, " ".join(path))]
    for n, word in enumerate(words):
        yield " ".join([*words[:n], "*", *words[n + 1 :]]), word


def _has_field(schema: Any, folded: Folded, leaf: Leaf) -> bool:
    if schema is None:
        return False
    from confold._result.models import field_test

    return field_test(schema, folded.tree)(leaf)


def _is_near(one: str, other: str) -> bool:
    """Tell whether one word is more likely a typo of the other than a word of its own."""
    short, long = sorted((one, other), key=len)
    is_secure_form = long == f"{short}s" and short in _HAVE_A_SECURE_FORM
    is_numbered = re.sub("[0-9]", "", one) == re.sub("[0-9]", "", other)
    return len(long) > 3 and not (is_secure_form or is_numbered) and is_typo(one, other)


def _changed_types(folded: Folded) -> Iterator[str]:
    def has_type(leaf: Leaf) -> bool:
        waits = leaf.provenance.expand and is_template(leaf.value)
        return not (waits or leaf.value in (None, "", {}) or isinstance(leaf, ItemLeaf))

    def kind(leaf: Leaf, other: Leaf) -> str:
        name = "mapping" if len(leaf.parent) > len(other.parent) else type_name(leaf.value)
        return {"int": "number", "float": "number", "str": "text"}.get(name, name)

    for old, new in folded.tree.losses:
        before, after = kind(old, new), kind(new, old)
        is_typed = before == "mapping" or (
            has_type(old) and not (old.provenance.untyped and before == "text")
        )
        is_quantity = any(re.fullmatch(_QUANTITY, str(one.value)[:30]) for one in (old, new))
        if (
            before != after
            and is_typed
            and not (is_quantity and "number" in (before, after))
            and (after == "mapping" or has_type(new))
        ):
            where = old.origin._replace(line=None) if before == "mapping" else old.origin
            yield (
                f"{format_path(old.path[: len(new.path)])} is of type {after} at "
                f"{new.origin}, and overrides one of type {before} ({where})."
            )


def _bare_words(folded: Folded, snapshot: Snapshot) -> Iterator[str]:
    bare = {
        ((position, number), subtree.provenance.mount, *place)
        for position, parsed in enumerate(snapshot.sources)
        for number, layer in enumerate(parsed.layers)
        for subtree in layer
        for place in subtree.marks.bare
    }
    for leaf in folded.leaves if bare else ():
        rank, mount, stored = leaf.identity
        if (rank, mount, leaf.line, stored[-1]) not in bare:
            continue
        where = f"{format_path(leaf.path)} at {leaf.origin}"
        if isinstance(leaf.value, str) and leaf.value.lower() in SWITCHES:
            advice = "Write true or false, or put it in quotes."
            yield f"{where} is a bare yes, no, on or off, which stays text. {advice}"
        elif leaf.value is None and any(one.value is not None for one in folded.history(leaf.path)):
            advice = "Write null, or put a value that starts with # in quotes."
            yield f"{where} has no value, and so erases a lower one. {advice}"


def _false_over_null(folded: Folded) -> Iterator[str]:
    for old, new in folded.tree.losses:
        is_false = isinstance(new.value, str) and new.value.lower() in ("false", "no", "off")
        if is_false and old.value is None and new.provenance.untyped:
            yield (
                f"{format_path(new.path)} at {new.origin} stays text, which is true, since it "
                f"overrides null. Give it a boolean at {old.origin}."
            )


def _listed_manifests(snapshot: Snapshot, plan: LoadPlan) -> Iterator[str]:
    names = {"confold.yaml", *map(os.path.basename, plan.manifests)}
    for parsed in snapshot.sources:
        has_sources = any("sources" in one.data for layer in parsed.layers for one in layer)
        if has_sources and os.path.basename(parsed.source.path) in names:
            name = parsed.source.name
            yield f"{name} is a manifest, but is read as values. Put `include:` before it."


def _erasures(folded: Folded) -> Iterator[str]:
    """Warn of each null or `{}` that erases a subtree."""
    erased = (new for old, new in folded.tree.losses if len(old.parent) > len(new.parent))
    counts = Counter(leaf for leaf in erased if leaf.value in (None, {}))
    for leaf, count in counts.items():
        yield (
            f"{format_path(leaf.path)} is {as_json(leaf.value)} at {leaf.origin}, which erases "
            f"{count} {'leaf' if count == 1 else 'leaves'} beneath it."
        )


def _unexpanded(folded: Folded) -> Iterator[str]:
    """Warn of what is meant for confold. Other programs expand `${NAME}` too, but in all layers."""
    for leaf in folded.leaves:
        if leaf.provenance.expand or not is_template(leaf.value):
            continue
        pieces, lower = list(placeholders(leaf.value)), folded.history(leaf.path)[1:]
        is_alone = [one.text for one in pieces[:1]] == [leaf.value]
        over_plain = is_alone and lower and not any(is_template(one.value) for one in lower)
        if over_plain or any(one.key or one.url or one.encoded for one in pieces):
            yield (
                f"{format_path(leaf.path)} at {leaf.origin} has a reference, which stays text. "
                "Give its source `expand: true`."
            )


def _namesakes(source: Source, plan: LoadPlan) -> Iterator[str]:
    """Warn of a file beside an absent one that has nearly its name, and that nothing reads."""
    folder, name = os.path.split(path_of(source))
    while folder and not os.path.lexists(folder):
        folder, name = os.path.split(folder)
    stem, formats = os.path.splitext(name)[0].lower(), Formats(Registry())

    def is_near(other: str) -> bool:
        other_stem = os.path.splitext(other)[0].lower()
        if other.lower() in (name.lower(), f"{name.lower()}.txt"):
            return other != name
        if _LONG_NAMES.get(other_stem, other_stem) == _LONG_NAMES.get(stem, stem):
            return formats.of_file(other) is not None
        return len(stem) > 3 and _is_near(name.lower(), other.lower())

    with suppress(OSError, ConfigError):
        near = [os.path.join(folder, one) for one in os.listdir(folder or ".") if is_near(one)]
        listed = [path_of(one) for one in chain(plan.sources, *plan.foreign())] if near else []
        for path in sorted(near):
            if not any(f"{one}{os.sep}".startswith(path + os.sep) for one in listed):
                yield f"{source.name} is absent and optional, but there is {path}."
