"""Describe a source: where to read, and how to treat what is read."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, get_args
from urllib.parse import parse_qsl, unquote

from confold._errors import InvalidSourceError, unknown
from confold._tree.filters import Rule, parse_rules
from confold._tree.leaves import Names
from confold._tree.paths import Keys, PathLike, parse_keys
from confold._tree.patterns import Pattern, Patterns, parse_patterns, require_reach
from confold._tree.values import BOOLEANS, MAX_DEPTH

NewKeys = Literal["allow", "error", "ignore"]

PATH_SCHEME = "file"
"""The scheme of a plain path."""

_SCHEME = r"([A-Za-z][A-Za-z0-9+.-]*)://"
# The second form is a password that holds a slash, where the first would see a host and a port.
# The colons of a resource name, arn:..., do not start a password.
_CREDENTIALS = r"\A(?!arn:)(?:[^/?@]*+@|[^/?@:\[]*+:(?![0-9]*+(?:[/?]|\Z))[^@]*+@)+"


class Settings(TypedDict, total=False):
    name: str | None
    at: PathLike | None
    allow: Patterns | None
    deny: Patterns | None
    optional: bool
    require: Patterns | None
    names: Names | None
    prefix: str | None
    decrypt: str | None
    format: str | None
    encoding: str | None
    document: int | Literal["all"] | None
    secret: bool | Patterns | None
    expand: bool
    new_keys: NewKeys | None
    ignore_empty: bool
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
    query: Sequence[tuple[str, str]] = ()
    stated_options: Mapping[str, Any] = MappingProxyType({})
    """The `options` setting."""
    base: str = ""
    """The folder that relative paths start from: the manifest's, if the source is in one."""
    given: "Reader | Mapping[Any, Any] | None" = None
    """The backend or mapping that it was made from, in place of a URL."""
    stated_name: str | None = None
    default_name: str
    at: Keys = ()
    rules: tuple[Rule, ...] = ()
    optional: bool = False
    require: tuple[Pattern, ...] = ()
    names: Names | None = None
    prefix: str = ""
    decrypt: str | None = None
    format: str | None = None
    encoding: str | None = None
    document: int | Literal["all"] | None = None
    secret: bool | None = None
    secret_patterns: tuple[Pattern, ...] = ()
    expand: bool = False
    new_keys: NewKeys = "allow"
    ignore_empty: bool = False
    writable: bool | None = None
    cache: float | None = None
    timeout: float = 10
    is_reference: bool = False
    """It stands for a `${secret:...}`."""
    widens: "Source | None" = None
    """The source of which it reads more than a view shows."""
    also: frozenset[Keys] = frozenset()
    """The paths that it then reads as well."""

    def __init__(self, url: "SourceLike", **settings: Unpack[Settings]) -> None:
        self._aim_at(url.source if isinstance(url, Wrapper) else url)
        for name in settings:
            if name not in Settings.__annotations__:
                raise unknown("setting", name, list(Settings.__annotations__))
        given: dict[str, Any] = {k: v for k, v in settings.items() if v is not None}
        had_patterns = self.rules or self.require or self.secret_patterns
        paths_before = self.at, self.names, self.prefix
        self.rules += parse_rules(given.pop("allow", None), given.pop("deny", None))
        for name, value in given.items():
            self._set(name, value)
        if had_patterns and paths_before != (self.at, self.names, self.prefix):
            raise InvalidSourceError(
                f"`at`, `names` and `prefix` would move the keys of {self.name} away from its "
                "patterns. Set them first, and put the patterns, with whole paths, around that."
            )
        if self.at:
            self._require_reach()

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def name(self) -> str:
        return self.stated_name or self.default_name

    @property
    def options(self) -> Mapping[str, Any]:
        """The backend's own options, from the URL's query and the `options` setting."""
        return {**dict(self.query), **self.stated_options}

    @property
    def has_allow(self) -> bool:
        return any(rule.allow is not None for rule in self.rules)

    @cached_property
    def folder(self) -> str:
        """`base` as it was when first asked for, whichever folder the program moves to later."""
        return os.path.abspath(self.base)

    def is_called(self, name: str) -> bool:
        return name == self.name or (name == self.url and not self.stated_name)

    def widened(self, also: frozenset[Keys]) -> "Source":
        wider = Source(self)
        wider.widens, wider.also = self, also
        return wider

    def _aim_at(self, target: "SourceLike") -> None:
        if isinstance(target, Source):
            vars(self).update(vars(target))
        elif isinstance(target, str):
            self.url = target
            self.scheme, self.path, self.query, bare = parse_url(target)
            # Until its backend says what may be shown, a fragment is taken for a credential too.
            self.default_name = bare.partition("#")[0] if "://" in bare else bare
        elif isinstance(target, os.PathLike):
            self.scheme = PATH_SCHEME
            self.url = self.path = self.default_name = os.fspath(target)
        elif isinstance(target, Reader | Mapping):
            self.given = target
            self.default_name = type(target).__name__ if isinstance(target, Reader) else "mapping"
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
            # As a pattern, `yes` would match nothing, and so mask nothing.
            is_switch = isinstance(value, str) and value.strip().lower() in BOOLEANS
            _expect(not is_switch, name, "true or false with no quotes, or patterns")
            self.secret_patterns += parse_patterns(value)
        elif name == "options":
            _expect(isinstance(value, Mapping), name, "a mapping")
            self.stated_options = {**self.stated_options, **value}
        else:
            _expect(*_check(name, value))
            value = value.lower() if name in ("format", "decrypt") else value
            setattr(self, "stated_name" if name == "name" else name, value)

    def _require_reach(self) -> None:
        for allow, deny, _ in (*self.rules, Rule(self.require, self.secret_patterns)):
            for pattern in (*(allow or ()), *deny):
                require_reach(pattern, self.at, wide=pattern not in (allow or ()))


class Reader:
    """The base of `Backend`, whose instances are sources too."""


class Wrapper:
    """The base of `Filtered`, which stands for the source that it wraps."""

    source: Source


SourceLike = str | os.PathLike[str] | Mapping[Any, Any] | Reader | Source | Wrapper


def _check(name: str, value: Any) -> tuple[bool, str, str]:
    """Tell whether `value` suits a simple setting, and what would."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    match name:
        case "optional" | "expand" | "ignore_empty" | "writable" | "secret":
            return isinstance(value, bool), name, "true or false"
        case "timeout" | "cache":
            return number and 0 < value < 1e9, name, "a number of seconds above 0"
        case "names":
            return value in ("literal", "dotted", "env"), name, "literal, dotted or env"
        case "new_keys":
            return value in get_args(NewKeys), name, "allow, error or ignore"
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


class Url(NamedTuple):
    scheme: str
    path: str
    """What is between `://` and the query, percent-decoded."""
    query: list[tuple[str, str]]
    bare: str
    """The URL without its user, password and query, any of which could be a credential."""


def parse_url(url: str) -> Url:
    """Split a URL. Text with no scheme is a file's path, taken literally.

    >>> parse_url("kv://me:pw@host/my%20app?version=3")
    Url(scheme='kv', path='host/my app', query=[('version', '3')], bare='kv://host/my%20app')
    """
    if not url.strip() or "\0" in url:
        raise InvalidSourceError(
            "a source's URL is blank, or has a NUL character. Give a path or URL."
        )
    if "://" not in url:
        return Url(PATH_SCHEME, url, [], url)
    prefix = re.match(_SCHEME, url)
    if not prefix:
        raise InvalidSourceError("a source's URL has something odd before its ://. Remove it.")
    scheme, rest = prefix[1].lower(), url[prefix.end() :]
    public, _, query = re.sub(_CREDENTIALS, "", rest).partition("?")
    # An @ with no password before it can be part of a name: it is read, but not shown.
    start = rest.removesuffix(f"?{query}").removesuffix(public)
    path = public if ":" in start else start + public
    pairs = parse_qsl(query, keep_blank_values=True)
    public = re.sub(r"://[^/@]*+@", "://", public)  # A URL inside a URL has its own user.
    return Url(scheme, unquote(path), pairs, f"{scheme}://{public}")
