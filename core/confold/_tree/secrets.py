"""Tell which leaves are secret."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import Any

from confold._tree.leaves import Leaf
from confold._tree.paths import Keys
from confold._tree.values import SecretText

_WORDS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_ENDING = re.compile(r"(?:pass(?:word|wd|phrase)?|secret|token|credential|dsn|key)(e?s)?\Z")
# Everyday words that only happen to end like a run-on.
_ORDINARY = re.compile(
    r"(?:(?:by|(?:en)?com|over|under|sur|tres)pass|(?:don|hoc|hot|joc|mon|tur|turn|val|whis)key)"
    r"(?:e?s)?"
)
_URL_WITH_PASSWORD = re.compile(
    r"://[^\s/:]*+:(?:[^\s/@]++|(?![0-9]++/)(?:(?!://)[^\s@])++)@"
    r"|[?&;](?:password|passwd|pwd)=[^&;\s]",
    re.IGNORECASE,
)


class Hint(IntEnum):
    """How strongly a name suggests a secret."""

    NONE = 0
    PLURAL = 1
    """Such as `max_tokens`, where a number is a count."""
    SINGULAR = 2


@lru_cache(maxsize=4096)
def hint(name: str) -> Hint:
    """Judge a key or a variable's name by its last word.

    >>> [bool(hint(name)) for name in ("apiKey", "PGPASSWORD", "key", "token_ttl")]
    [True, True, False, False]
    """
    words = _WORDS.findall(name)
    last = words[-1].lower() if words else ""
    ending = _ENDING.search(last)
    if not ending or _ORDINARY.fullmatch(last) or (last in ("key", "keys") and len(words) == 1):
        return Hint.NONE
    return Hint.PLURAL if ending[1] else Hint.SINGULAR


def looks_secret(value: Any, named: Hint = Hint.NONE) -> bool:
    """Tell whether `value` is secret, given the strongest hint among the keys above it."""
    if isinstance(value, str):
        marked = type(value) is SecretText or "${secret:" in value
        return bool(named or marked or has_password(value))
    if isinstance(value, bool):
        return False
    if isinstance(value, int | float):
        return named is Hint.SINGULAR
    if isinstance(value, list) and value:
        return any(looks_secret(item, named) for item in value)
    if isinstance(value, dict) and value:
        return any(
            looks_secret(item, max(named, hint(key), _label(value, key)))
            for key, item in value.items()
        )
    return bool(named)


def has_password(text: str) -> bool:
    """Tell whether `text` holds a URL with a password."""
    return "://" in text and _URL_WITH_PASSWORD.search(text) is not None


def secret_paths(leaves: Iterable[Leaf]) -> set[Keys]:
    """Return the paths, in lower case, at which any of the leaves is secret."""
    paths: set[Keys] = set()
    labels: dict[Keys, Hint] = {}
    values: list[Leaf] = []
    parent: Keys = ()
    above = Hint.NONE
    for leaf in leaves:
        if leaf.parent is not parent:
            parent = leaf.parent
            above = max(map(hint, parent), default=Hint.NONE)
        named = max(above, hint(leaf.key))
        if leaf.place.names == "env":
            # APP_KEY says more than the key that is left without its prefix.
            named = max(named, hint(leaf.stored[0] if leaf.line else leaf.origin.location or ""))
        if leaf.secret or leaf.place.secret or looks_secret(leaf.value, named):
            paths.add(lowered(leaf.path))
        elif leaf.key.lower() == "value":
            values.append(leaf)
        if leaf.key.lower() == "name" and isinstance(leaf.value, str):
            labels[parent] = max(labels.get(parent, Hint.NONE), hint(leaf.value))
    for leaf in values:
        if looks_secret(leaf.value, labels.get(leaf.parent, Hint.NONE)):
            paths.add(lowered(leaf.path))
    return paths


def lowered(path: Keys) -> Keys:
    return tuple(map(str.lower, path))


def _label(mapping: dict[str, Any], key: str) -> Hint:
    """Judge the `value` of a `{name: ..., value: ...}` pair by its name."""
    if key.lower() != "value":
        return Hint.NONE
    names = (name for key, name in mapping.items() if key.lower() == "name")
    return max((hint(name) for name in names if isinstance(name, str)), default=Hint.NONE)
