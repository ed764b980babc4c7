"""Expand: replace the placeholders in winning text with variables, secrets and other keys."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import takewhile
from typing import Any

from confold._errors import (
    ConfigError,
    MissingError,
    ParseError,
    TypeMismatchError,
    all_good,
)
from confold._pipeline.fetch import Absent, Reading, Unasked, Unleased
from confold._pipeline.fold import Fold
from confold._pipeline.keys import ABSENT, Dependencies, KeyRead, NotReadyError, outdated, read_key
from confold._pipeline.parse import Parsed, Read
from confold._pipeline.reach import Reach
from confold._result.lookup import look_up
from confold._runtime.session import Session
from confold._spec.source import Source
from confold._tree.fold import Branch, Node, Tree, data_of
from confold._tree.gaps import Paths
from confold._tree.leaves import Identity, Leaf, Origin, flatten
from confold._tree.paths import (
    Case,
    Keys,
    format_path,
    key_folder,
    leading_keys,
    parse_keys,
    parse_path,
)
from confold._tree.secrets import hint, looks_secret
from confold._tree.templates import (
    AsWritten,
    Expansion,
    Placeholder,
    Template,
    lone_key,
    parse_template,
    url_encoded,
)
from confold._tree.text import as_text
from confold._tree.values import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_VALUES,
    SecretText,
    Tagged,
    map_text,
    scalars,
    too_large,
    within_limits,
)

_MOUNT = ("secret",)
"""Every referenced secret is mounted, so that one that is plain text has a key too."""
_MOST_FAILURES = 20


class _Taken:
    """What the leaf in hand has taken in so far."""

    def __init__(self) -> None:
        self.origins: set[Origin] = set()
        self.paths: list[Keys] = []
        self.reads: list[KeyRead] = []
        self.secret = self.incomplete = False


class Expander:
    """Expands leaves, and remembers what it consulted, so that a reload can check just that."""

    def __init__(
        self,
        sources: Sequence[Parsed],
        session: Session,
        fresh: Mapping[str, Parsed | ConfigError],
        read: Read,
        variables: Mapping[str, str | None],
    ) -> None:
        """`fresh` has the secrets, by URL, that this load has fetched already."""
        self.expanded: dict[Identity, Expansion] = {}
        self.key_paths: dict[Identity, list[Keys]] = {}
        self.secrets: dict[str, Parsed] = {}
        self.variables = dict(variables)
        self.unset: list[str] = []
        self._session = session
        self._read = read
        self._readings = [parsed.reading for parsed in sources]
        self._fresh = dict(fresh)
        self._trees: dict[str, Node | None] = {}
        self._room = MAX_BYTES
        self._reads: dict[Identity, list[KeyRead]] = {}
        self._corrections = 0

    def advance(self, fold: Fold, reach: Reach) -> bool:
        """Take one step towards a fold with no template left, and tell if there was one to take."""
        if wrong := outdated(self._reads, fold):
            self._correct(wrong)
            return True
        dependencies = Dependencies(templates := fold.templates, fold)
        if reach.widen(dependencies.paths, fold):
            self._forget(self.expanded)
            return True
        if templates:
            self._expand_all(dependencies, fold)
        return bool(templates)

    def _forget(self, identities: Iterable[Identity]) -> None:
        for identity in list(identities):
            for record in (self.expanded, self.key_paths, self._reads):
                record.pop(identity, None)

    def _correct(self, wrong: set[Identity]) -> None:
        """Forget what was built from a key that has changed since."""
        self._corrections += 1
        if self._corrections > MAX_DEPTH:
            paths = sorted(format_path(mount + stored) for _, mount, stored in wrong)
            raise ParseError(
                f"cannot expand {', '.join(paths[:_MOST_FAILURES])}: their key references keep "
                "changing one another. Give one of them a value.",
                path=paths[0],
            )
        self._forget(wrong)

    def _expand_all(self, dependencies: Dependencies, fold: Fold) -> None:
        """Expand the leaves, in order. If none can be, raise for all that fail."""
        self._fold, before = fold, len(self.expanded)
        leaves, pieces = dependencies.in_order(), dependencies.placeholders
        named = (one.url for one in pieces)
        urls = [url for url in dict.fromkeys(named) if url and url not in self._fresh]
        references = [reference_source(url, self._readings) for url in urls]
        self._fresh.update(zip(urls, self._read(references), strict=True))
        failures = []
        for leaf in leaves:
            try:
                self._expand(leaf)
            except NotReadyError:
                continue
            except ConfigError as error:
                failures.append(leaf.blamed("expand", error))
        # A key may be missing only until the others are folded, or since its source is at fault.
        if self._room < 0 or not any(one.key for one in pieces):
            all_good(failures, _MOST_FAILURES)
        elif len(self.expanded) == before:
            all_good([*fold.misfits, *failures], _MOST_FAILURES)

    def _expand(self, leaf: Leaf) -> None:
        self._taken = taken = _Taken()
        value = map_text(self._text, leaf.value)
        if isinstance(value, dict | list):
            within_limits(value)
        secrets = {keys for read in taken.reads for keys in read.secrets}
        if not (isinstance(value, dict) and isinstance(leaf.value, str)):
            secret = secrets or taken.secret or SecretText in map(type, scalars(value))
            secrets = {()} if secret else set()
        if taken.incomplete:
            value = AsWritten(value) if isinstance(value, str) else value
        self.expanded[leaf.identity] = Expansion(value, taken.origins, secrets)
        if taken.paths:
            self.key_paths[leaf.identity], self._reads[leaf.identity] = taken.paths, taken.reads

    def _text(self, template: str) -> Any:
        self._room += len(template)
        if piece := lone_key(template):
            value = self._key(piece)
            is_unset = value is ABSENT or (value in (None, "") and piece.operator)
            if not (is_unset or type(value) is AsWritten or type(template) is SecretText):
                self._spend(_size(value))
                return value
        pieces: list[Any] = []
        for text in self._pieces(parse_template(template)):
            self._spend(len(text))
            pieces.append(text)
        if bytes in map(type, pieces):
            if len(pieces) > 1:
                problem = "a binary secret cannot be part of a text. Make its reference the whole"
                raise TypeMismatchError(f"{problem} value.", expected="str", actual="bytes")
            return bytes(pieces[0])
        secret = SecretText in map(type, (template, *pieces))
        return (SecretText if secret else str)("".join(pieces))

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise too_large()

    def _pieces(self, template: Template) -> Iterator[str | bytes]:
        for piece in template:
            if isinstance(piece, str):
                yield piece.replace("$$", "$")
                continue
            text, absent = self._look_up(piece)
            if type(text) is AsWritten:
                self._taken.incomplete = True
                yield str(text)
                continue
            if piece.takes_word(text) and "-" in piece.operator:
                # Unlike a variable, a secret that is empty is present.
                texts = iter([""]) if piece.url and text is not None else self._pieces(piece.word)
            elif text is None or piece.takes_word(text):
                raise MissingError(f"{absent}, or give a default with :- before the closing brace.")
            else:
                texts = iter([text])
            for one in texts:
                secret = isinstance(one, bytes | SecretText) or self._is_secret(piece, one)
                one = url_encoded(one) if piece.encoded else one
                yield SecretText(one) if secret and isinstance(one, str) else one

    def _key(self, piece: Placeholder) -> Any:
        """Return the final value of the path that a placeholder names, or `ABSENT`."""
        path, fold = parse_path(piece.key or ""), self._fold
        self._taken.paths.append(keys := leading_keys(path))
        if fold.denies(keys):  # It is not read, and the view is refused if it shows the result.
            return AsWritten(piece.text)
        read = read_key(path, fold, self.expanded)
        self._taken.reads.append(read)
        self._taken.origins |= read.origins
        if any(isinstance(one, Tagged) for one in scalars(read.value)):
            raise ParseError(f"{format_path(path)} has a tag that confold does not construct.")
        if read.value is ABSENT:
            elsewhere = any(map(Paths([keys], fold.tree.case).touches, fold.offline))
            return AsWritten(piece.text) if elsewhere else ABSENT
        expansions = filter(None, (self.expanded.get(leaf.identity) for leaf in read.leaves))
        is_whole = not any(type(one.value) is AsWritten for one in expansions)
        return read.value if is_whole else AsWritten(piece.text)

    def _key_text(self, piece: Placeholder) -> tuple[str | bytes | None, str]:
        value, path = self._key(piece), parse_path(piece.key or "")
        empty = f"{format_path(path)} is empty. Give it a value"
        if value is None:
            return None, f"{format_path(path)} is null. Give it a value"
        if value is ABSENT:
            from confold._result.explain import why_absent

            found = look_up(self._fold.tree, path)
            notes = why_absent(self._fold.whole, path, found)[:1] if found.miss else []
            reasons = "".join(f" ({note.kind}: {note})" for note in notes)
            return None, f"{format_path(path)} is missing{reasons}. Add it"
        return value if isinstance(value, bytes) else as_text(value), empty

    def _is_secret(self, piece: Placeholder, text: str) -> bool:
        if piece.key:
            return False  # The key's own secrecy is noted as it is read.
        if not piece.variable or piece.text.startswith("${secret:"):
            return True
        return looks_secret(text, hint(piece.variable)) or piece.variable in self._secret_variables

    @cached_property
    def _secret_variables(self) -> set[str | None]:
        """The variables that a source read, and that are secret there."""
        result = self._fold.whole
        leaves = (*result.leaves, *result.tree.losers, *(one.leaf for one in result.held))
        read = (leaf for leaf in leaves if leaf.provenance.names == "env" and not leaf.line)
        return {
            leaf.origin.location
            for leaf in read
            if leaf.secret or leaf.provenance.secret or result.is_secret(leaf.path)
        }

    def _look_up(self, piece: Placeholder) -> tuple[str | bytes | None, str]:
        """Return what a placeholder names, and what to say if that is absent."""
        if piece.variable:
            text = self.variables.setdefault(piece.variable, os.environ.get(piece.variable))
            if text is None and self._session.offline and "-" not in piece.operator:
                self.unset.append(piece.variable)
                return AsWritten(piece.text), ""
            state = "not set" if text is None else "empty"
            return text, f"the variable {piece.variable} is {state}. Set it"
        if piece.key:
            return self._key_text(piece)
        if not piece.url:
            raise ParseError(
                f"the ${{ at character {piece.start + 1} is malformed. Write ${{NAME}}, "
                "${NAME:-default}, ${key:PATH} or ${secret:SCHEME:PATH#FIELD}, "
                "any of those after urlencode:, or $$ for a plain $. A default cannot hold a brace."
            )
        if piece.url not in self._trees:
            [secret] = all_good([self._fresh[piece.url]])
            self.secrets[piece.url], self._trees[piece.url] = secret, _secret_tree(secret)
        reading = self.secrets[piece.url].reading
        if isinstance(reading, Unleased | Unasked):
            self._taken.secret |= isinstance(reading, Unleased)
            return AsWritten(piece.text), ""
        layers = self.secrets[piece.url].layers
        self._taken.secret = self._taken.secret or bool(layers)
        self._taken.origins.update(one.provenance.origin for layer in layers for one in layer)
        field = piece.field or "at all"
        problem = "does not exist" if isinstance(reading, Absent) else f"has no field {field}"
        value = _field_value(self._trees[piece.url], piece.field, self._session.case)
        return value, f"{reading.source.name} {problem}. Add it"


def _size(value: Any) -> int:
    """Return the text that a copy of a value counts as, so that the limit on values holds too."""
    if isinstance(value, dict):
        return _size([*value]) + _size([*value.values()])
    inside = sum(map(_size, value)) if isinstance(value, list) else 0
    return MAX_BYTES // MAX_VALUES + (len(value) if isinstance(value, str | bytes) else inside)


def reference_source(url: str, readings: Sequence[Reading]) -> Source:
    """Return the source for a reference. It reaches its store as the most similar source does."""
    source = Source(url, at=_MOUNT, names="literal", optional=True)
    source.is_reference = True
    kin = [reading for reading in readings if reading.source.scheme == source.scheme]
    if not kin:
        return source
    model = max(kin, key=lambda reading: _shared_folders(reading.source.path, source.path))
    borrowed = model.backend.store_options_for(source.path)
    options = {k: v for k, v in model.source.options.items() if k in borrowed}
    source = Source(source, options=options, timeout=model.source.timeout)
    source.base = model.source.base
    return source


def _secret_tree(secret: Parsed) -> Node | None:
    tree = Tree("exact")
    for number, layer in enumerate(secret.layers):
        for subtree in layer:
            tree.fold(flatten(subtree.data, subtree.provenance.mount, subtree.ranked((0, number))))
    return tree.find(_MOUNT)


def _field_value(secret: Node | None, field: str | None, case: Case) -> str | bytes | None:
    """Return one field of a secret, or None if the secret or the field is absent."""
    if field is None and isinstance(secret, Branch):
        if len(secret) > 1:
            raise ParseError(f"the secret has {len(secret)} fields. Name one with #FIELD.")
        [secret] = secret.values()
    elif field is not None:
        whole = _child(secret, field, case)
        secret = whole or reduce(lambda node, key: _child(node, key, case), _keys(field), secret)
    if secret is None:
        return None
    value = data_of(secret)
    return value if isinstance(value, bytes) else as_text(value)


def _child(node: Node | None, key: str, case: Case) -> Node | None:
    if isinstance(node, Leaf) and node.value not in (None, {}):
        # Not an absent field: a default would hide JSON that has a mistake in it.
        raise ParseError(
            f"{node.origin} is a single value, with no fields. "
            "If it is meant to be a JSON object, correct it. Otherwise ask for it whole."
        )
    if not isinstance(node, Branch):
        return None
    folded = key_folder(case)
    return node.get(key) or next((node[k] for k in node if folded(k) == folded(key)), None)


def _shared_folders(one: str, other: str) -> tuple[int, int]:
    """Count the folders that both paths start with: as spelled, then in any case, like a host."""
    pairs = list(zip(one.split("/"), other.split("/"), strict=False))
    exact = takewhile(lambda pair: pair[0] == pair[1], pairs)
    alike = takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs)
    return len(list(exact)), len(list(alike))


def _keys(field: str) -> tuple[str, ...]:
    try:
        return parse_keys(field)
    except ParseError:
        return (field,)
