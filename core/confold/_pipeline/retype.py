"""Retype: give text from an untyped or expanding source the type of what it overrides."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from confold._errors import ConfigError, ParseError
from confold._result.folded import Folded, parts_of
from confold._result.lookup import look_up
from confold._tree.conversions import typed_like
from confold._tree.filters import Filter
from confold._tree.fold import Branch, Tree
from confold._tree.leaves import Identity, ItemLeaf, JsonLeaf, Leaf, flatten
from confold._tree.paths import Keys, parse_path
from confold._tree.secrets import hint, looks_secret
from confold._tree.templates import AsWritten, Expansion, is_template, lone_key, placeholders
from confold._tree.values import SWITCHES, SecretText

_MOST_PADDING = 10_000


class Retyper:
    """Serves one fold. A template that is not among `expanded` is folded as it is, and noted."""

    def __init__(self, tree: Tree, expanded: Mapping[Identity, Expansion]) -> None:
        self._tree = tree
        self._expanded = expanded
        self._overridden: dict[Leaf, Any] = {}
        """What each leaf with no type of its own overrode. It passes that type on upwards."""
        self._templates: dict[Leaf, bool] = {}
        """Whether each may turn out to be a mapping of which something passes its filter."""
        self._pending: dict[Identity, Leaf] = {}
        self._secret_parts: dict[Leaf, Collection[Keys]] = {}

    def retype(
        self, leaves: Sequence[Leaf], bare: Collection[tuple[int | None, str]], keep: Filter
    ) -> list[Leaf]:
        """Return what the leaves stand for. A misfit is an error only if it passes the filter."""
        typed: list[Leaf] = []
        self._copied: dict[Leaf, Any] = {}
        for leaf in leaves:
            try:
                if bare and (leaf.line, leaf.stored[-1]) in bare:
                    self._read_bare(leaf)
                self._retype(leaf)
            except ConfigError as error:
                # A deny that runs on into the text must not hide that the text is malformed.
                if keep.passes(leaf.without_value()):
                    raise leaf.blamed("use", error) from None
            if leaf in self._templates:
                self._templates[leaf] &= not keep.holds_all(leaf.path, 1)
            parts = list(_split(leaf))
            if secrets := self._secret_parts.pop(leaf, None):
                for part in parts:
                    keys = tuple(map(str.lower, part.path[len(leaf.path) :]))
                    part.secret |= any(keys[:n] in secrets for n in range(len(keys) + 1))
            typed += parts
        return typed

    def awaited(self, result: Folded) -> list[Leaf]:
        """Return the templates that `result` depends on: winners, and mappings yet to be merged."""
        view = Filter(result.rules, self._tree.case)
        merging = {leaf for leaf in self.merging() if not view.holds_all(leaf.path, 1)}
        find = result.tree.find
        return [one for one in self._templates if one in merging or _is_in(one, find(one.path))]

    def merging(self) -> Iterator[Leaf]:
        """Yield the templates that may turn out to be mappings, of which no leaf replaced all."""
        for leaf in (leaf for leaf, may_be_mapping in self._templates.items() if may_be_mapping):
            winner = self._tree.covering(leaf.path)
            if winner is None or winner.provenance.rank <= leaf.provenance.rank:
                yield leaf

    def templates_in(self, leaf: Leaf) -> list[Leaf]:
        """Return the templates, not expanded yet, that a folded leaf is made of."""
        identities = {one.identity: None for one in parts_of(leaf) if one.provenance.expand}
        return [self._pending[one] for one in identities if one in self._pending]

    def typed(self, template: Leaf, value: Any) -> Any:
        """Return a template's value with the type that the next fold will give it."""
        old = self._overridden[template]
        with suppress(ConfigError):
            if type(value) in (str, SecretText) and not isinstance(old, str | None):
                return typed_like(value, old)
        return value

    def _read_bare(self, leaf: Leaf) -> None:
        old = self._beneath(leaf)
        if leaf.value is None and isinstance(old, Branch):
            raise ParseError(
                "it has no value, which could mean to erase the keys beneath it or to leave them. "
                "Write null or {} to erase them, or remove the line."
            )
        if isinstance(old, bool) and isinstance(leaf.value, str):
            leaf.value = SWITCHES.get(leaf.value.lower(), leaf.value)

    def _retype(self, leaf: Leaf) -> None:
        if leaf.provenance.expand and is_template(leaf.value):
            if leaf.identity not in self._expanded:
                # If it loses it stays as it is, and `explain` would show its defaults.
                pieces = (one for one in placeholders(leaf.value) if one.word or not one.key)
                leaf.secret |= any(
                    one.url or hint(one.variable or one.key or one.text) for one in pieces
                )
                old = self._beneath(leaf) if isinstance(leaf.value, str) else None
                self._overridden[leaf], self._pending[leaf.identity] = old, leaf
                self._templates[leaf] = isinstance(old, dict) or bool(lone_key(leaf.value))
                return
            leaf.value, leaf.took_in, secrets = self._expanded[leaf.identity]
            if isinstance(leaf.value, dict) and type(leaf) is Leaf:
                self._secret_parts[leaf] = secrets
            else:
                leaf.secret |= bool(secrets)
            if type(leaf.value) is AsWritten:
                leaf.value, self._overridden[leaf] = str(leaf.value), self._beneath(leaf)
                return
        elif not leaf.provenance.untyped:
            return
        if isinstance(text := leaf.value, str) and not isinstance(
            old := self._beneath(leaf), str | None
        ):
            leaf.value = typed_like(text, old)
            if leaf.value == "":
                self._overridden[leaf] = old
            # Its new value may no longer show that. A mapping's keys still do.
            leaf.secret |= type(text) is SecretText or (
                not isinstance(old, dict) and looks_secret(text)
            )

    def _beneath(self, leaf: Leaf) -> Any:
        """Return the value whose type a leaf's text takes, or None."""
        old = self._tree.find(leaf.path)
        if not isinstance(old, Leaf):
            return old
        value = self._type_of(old) if old in self._overridden else old.value
        for segment in leaf.inside if isinstance(leaf, ItemLeaf) else ():
            if isinstance(value, list) and value and isinstance(segment, int):
                value = value[min(segment, len(value) - 1)]  # A new item is like the last.
            else:
                value = value.get(segment) if isinstance(value, dict) else None
        return value

    def _type_of(self, leaf: Leaf) -> Any:
        """Return a value of a leaf's type. A key reference that waits has that of what it names."""
        chain: list[Leaf] = []
        value: Any = leaf
        while isinstance(value, Leaf) and value not in self._copied:
            chain.append(link := value)
            value = self._copied[link] = self._overridden.get(link, link.value)
            if link in self._templates and (piece := lone_key(link.value)):
                with suppress(ConfigError):
                    found = look_up(self._tree, parse_path(piece.key or ""))
                    is_whole = found.depth == len(found.node.path)
                    value = value if found.miss else found.node if is_whole else found.value
        value = self._copied[value] if isinstance(value, Leaf) else value
        self._copied.update(dict.fromkeys(chain, value))
        return value


def _is_in(leaf: Leaf, winner: object) -> bool:
    authors = winner.authors.values() if isinstance(winner, ItemLeaf) else ()
    return winner is leaf or any(author.identity == leaf.identity for author in authors)


def _split(whole: Leaf) -> Iterable[Leaf]:
    """Return a leaf's parts: text that turned out to be a mapping is merged like any other."""
    is_mapping = isinstance(whole.value, dict) and whole.value
    if isinstance(whole, ItemLeaf):
        return _item_parts(whole, flatten(whole.value, (), whole.provenance) if is_mapping else [])
    return _json_parts(whole) if is_mapping else (whole,)


def _json_parts(whole: Leaf) -> Iterator[Leaf]:
    for leaf in flatten(whole.value, whole.path, whole.provenance):
        part = JsonLeaf(leaf.parent, leaf.key, leaf.value, whole.provenance, whole.line)
        part.secret, part.moved_from, part.depth = whole.secret, whole.stored, len(whole.path)
        part.took_in = whole.took_in
        yield part


def _item_parts(whole: ItemLeaf, parts: list[Leaf]) -> Iterator[Leaf]:
    for keys, item in [(part.path, part.value) for part in parts] or [((), whole.value)]:
        change = ItemLeaf(whole.parent, whole.key, item, whole.provenance, whole.line)
        change.secret, change.moved_from, change.took_in = whole.secret, whole.stored, whole.took_in
        change.inside, change.item = (*whole.inside, *keys), item
        # Until it is folded it is a list of this item alone, which a deny can run on into.
        for step in reversed(change.inside):
            padding = [None] * min(step, _MOST_PADDING) if isinstance(step, int) else None
            change.value = {step: change.value} if padding is None else [*padding, change.value]
        yield change
