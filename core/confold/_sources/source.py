"""Describe a source: where to read, and how to treat what is read."""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, TypedDict, Unpack

from confold._errors import InvalidSourceError, unknown
from confold._sources.backend import Backend
from confold._sources.urls import parse_url
from confold._tree.filters import Rule, parse_rules
from confold._tree.leaves import Names
from confold._tree.paths import Keys, PathLike, parse_keys
from confold._tree.patterns import Pattern, Patterns, parse_patterns, require_reach
from confold._tree.values import MAX_DEPTH, checked


class Settings(TypedDict, total=False):
    name: str | None
    at: PathLike | None
    allow: Patterns | None
    deny: Patterns | None
    optional: bool
    require: Patterns | None
    names: Names | None
    prefix: str | None
    format: str | None
    encoding: str | None
    document: int | Literal["all"] | None
    secret: bool | Patterns | None
    expand: bool
    writable: bool | None
    cache: float | None
    timeout: float
    options: Mapping[str, Any] | None


class Source:
    """Anything that `load` accepts, with settings. The manual's page on sources lists them."""

    url: str = ""
    scheme: str = ""
    path: str = ""
    """What is between `://` and the query, percent-decoded; for a plain path, all of it."""
    options: Mapping[str, Any] = MappingProxyType({})
    """The backend's own options, from the URL's query and the `options` setting."""
    base: str = ""
    """The folder that relative paths start from: the manifest's, if the source is in one."""
    backend: Backend | None = None
    name: str
    at: Keys = ()
    rules: tuple[Rule, ...] = ()
    optional: bool = False
    require: tuple[Pattern, ...] = ()
    names: Names | None = None
    prefix: str = ""
    format: str | None = None
    encoding: str | None = None
    document: int | Literal["all"] | None = None
    secret: bool | None = None
    secret_patterns: tuple[Pattern, ...] = ()
    expand: bool = False
    writable: bool | None = None
    cache: float | None = None
    timeout: float = 10

    def __init__(self, url: "SourceLike", **settings: Unpack[Settings]) -> None:
        self._aim_at(url)
        given: dict[str, Any] = {k: v for k, v in settings.items() if v is not None}
        for name in settings:
            if name not in Settings.__annotations__:
                raise unknown("setting", name, list(Settings.__annotations__))
        self.rules += parse_rules(given.pop("allow", None), given.pop("deny", None))
        for name, value in given.items():
            self._set(name, value)
        if self.at:
            self._require_reach()

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    def _aim_at(self, target: "SourceLike") -> None:
        if isinstance(target, Source):
            vars(self).update(vars(target))
        elif isinstance(target, str):
            self.url = target
            self.scheme, self.path, self.options, self.name = parse_url(target)
        elif isinstance(target, os.PathLike):
            self.scheme = "file"
            self.url = self.path = self.name = os.fspath(target)
        elif isinstance(target, Backend):
            self.backend, self.name = target, type(target).__name__
        elif isinstance(target, Mapping):
            self.backend, self.name = Given(target), "mapping"
        else:
            raise InvalidSourceError(
                f"a {type(target).__name__} is not a source. "
                "Give a URL, a path, a mapping, a Backend or a Source, each as its own argument."
            )

    def _set(self, name: str, value: Any) -> None:
        if name == "at":
            self.at = parse_keys(value)
            _expect(len(self.at) < MAX_DEPTH, name, f"fewer than {MAX_DEPTH} keys")
        elif name == "require":
            self.require += parse_patterns(value)
        elif name == "secret" and not isinstance(value, bool):
            self.secret_patterns += parse_patterns(value)
        elif name == "options":
            _expect(isinstance(value, Mapping), name, "a mapping")
            self.options = {**self.options, **checked(value)}
        else:
            _expect(*_check(name, value))
            setattr(self, name, value.lower() if name == "format" else value)

    def _require_reach(self) -> None:
        for rule in self.rules:
            for pattern in rule.allow or ():
                require_reach(pattern, self.at, wide=False)
            for pattern in rule.deny:
                require_reach(pattern, self.at, wide=True)
        for pattern in self.require:
            require_reach(pattern, self.at, wide=False)
        for pattern in self.secret_patterns:
            require_reach(pattern, self.at, wide=True)


class Filtered(Source):
    """A source of which only the leaves that `allow` matches, and `deny` does not, are folded.

    >>> import confold
    >>> confold.load(Filtered({"db": {"host": "h", "password": "p"}}, deny="db.password")).keys()
    ['db.host']
    """

    def __init__(
        self, source: "SourceLike", allow: Patterns | None = None, deny: Patterns | None = None
    ) -> None:
        super().__init__(source, allow=allow, deny=deny)


SourceLike = str | os.PathLike[str] | Mapping[Any, Any] | Backend | Source


class Given(Backend):
    """Reads a mapping that the program already has."""

    known_options = ()

    def __init__(self, data: Mapping[Any, Any]) -> None:
        self._data = data

    def read(self, request: object) -> Mapping[str, Any]:
        return self._data


def _check(name: str, value: Any) -> tuple[bool, str, str]:
    """Tell whether `value` suits a simple setting, and what would."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    match name:
        case "optional" | "expand" | "writable" | "secret":
            return isinstance(value, bool), name, "true or false"
        case "timeout" | "cache":
            return number and 0 < value < 1e9, name, "a number of seconds above 0"
        case "names":
            return value in ("literal", "dotted", "env"), name, "literal, dotted or env"
        case "document":
            return value == "all" or (type(value) is int and value >= 0), name, "an index, or all"
        case "encoding":
            return _is_encoding(value), name, "the name of a text encoding, such as utf-16"
    return isinstance(value, str) and value != "", name, "text"


def _is_encoding(name: Any) -> bool:
    try:
        " ".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _expect(valid: bool, name: str, expected: str) -> None:
    if not valid:
        raise InvalidSourceError(f"the setting `{name}` must be {expected}.")
