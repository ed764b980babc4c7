"""Find backends and formats through entry points, importing only those in use."""

import sys
import time
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

import pluggy

from confold import _formats
from confold._errors import ConfigError, InvalidSourceError, unknown
from confold._formats import BUILT_IN, Format, Parsed, Parser
from confold._sources.backend import Backend
from confold._sources.faults import describe, guarded
from confold._sources.source import Source
from confold._tree.values import checked

_hookspec = pluggy.HookspecMarker("confold")

_RETRY_AFTER = 1.0


class _Hooks:
    @_hookspec(firstresult=True)
    def confold_backend(self, source: Source) -> Backend | None:
        """Return the backend that reads `source`. Do no I/O here."""

    @_hookspec(firstresult=True)
    def confold_format(self, name: str) -> Format | None:
        """Return the format of files whose extension is `name`."""


class Kind(NamedTuple):
    noun: str
    group: str
    hook: str


BACKENDS = Kind("scheme", "confold.backends", "confold_backend")
FORMATS = Kind("format", "confold.formats", "confold_format")


class Plugin(NamedTuple):
    hook: Callable[..., Any]
    who: Callable[[], str]
    """Names it for an error. Reading a distribution's name is slow, so it waits until then."""


class Registry:
    """The plugins that one load can use: those given to it, then those installed."""

    def __init__(self, given: Mapping[str, object] | None = None) -> None:
        self._given = {name.lower(): plugin for name, plugin in (given or {}).items()}
        self._failures: dict[EntryPoint, tuple[ConfigError, float]] = {}
        """Each plugin that failed to load, and when to try it again."""
        self._parsers: dict[tuple[str, float], Parser] = {}

    def names(self, kind: Kind) -> list[str]:
        given = [name for name in self._given if self._is_given(kind, name)]
        return sorted({*given, *installed(kind), *(BUILT_IN if kind is FORMATS else ())})

    def plugin(self, kind: Kind, name: str, timeout: float) -> Plugin:
        if self._is_given(kind, name):
            who = f"the plugin given for {name!r}"
            return _register(kind, self._given[name], lambda: who)
        claims = installed(kind).get(name, [])
        if not claims:
            raise unknown(kind.noun, name, self.names(kind))
        owners = [distribution(claim) for claim in claims] if _clash(kind, name, claims) else []
        if owners:
            owners += ["confold"] if len(owners) == 1 else []
            raise InvalidSourceError(
                f"the {kind.noun} {name!r} is claimed by {' and '.join(sorted(owners))}. "
                "Uninstall all but one."
            )
        return self._installed(kind, claims[0], timeout)

    def parser(self, name: str, timeout: float) -> Parser:
        if (name, timeout) not in self._parsers:
            self._parsers[name, timeout] = self._make_parser(name, timeout)
        return self._parsers[name, timeout]

    def has_format(self, name: str) -> bool:
        return name in BUILT_IN or name in self.names(FORMATS)

    def _make_parser(self, name: str, timeout: float) -> Parser:
        if (
            name in BUILT_IN
            and name not in installed(FORMATS)
            and not self._is_given(FORMATS, name)
        ):
            parser = _formats.built_in(name)
            # A write parses its new text to check it, to preview it and to reload it.
            return parser._replace(parse=lru_cache(maxsize=1)(parser.parse))
        plugin = self.plugin(FORMATS, name, timeout)
        made = guarded(lambda: plugin.hook(name=name), timeout, plugin.who)
        if not isinstance(made, Format):
            raise InvalidSourceError(f"{plugin.who()} returned no confold.Format.")

        def parse(text: str, expand: bool) -> list[Parsed]:
            data = guarded(lambda: _plain(made.parse(text), plugin), timeout, plugin.who)
            return [] if data is None else [Parsed(data)]

        return Parser(parse, made.untyped, made.names)

    def _installed(self, kind: Kind, entry: EntryPoint, timeout: float) -> Plugin:
        # Otherwise an import that hangs would take a whole timeout for each of its sources.
        if entry not in self._failures or self._failures[entry][1] < time.monotonic():
            try:
                return _load(kind, entry, timeout)
            except ConfigError as error:
                self._failures[entry] = error, time.monotonic() + _RETRY_AFTER
        raise self._failures[entry][0].restated()

    def _is_given(self, kind: Kind, name: str) -> bool:
        if name not in self._given:
            return False
        # One with neither hook counts as a backend, so that its error says which hook it lacks.
        is_format = hasattr(self._given[name], FORMATS.hook)
        return hasattr(self._given[name], kind.hook) or (kind is BACKENDS and not is_format)


def installed(kind: Kind) -> dict[str, list[EntryPoint]]:
    """Return the entry points that claim each name."""
    return _scan(tuple(sys.path))[kind.group]


def distribution(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


@lru_cache(maxsize=1)
def _scan(search_path: tuple[str, ...]) -> dict[str, dict[str, list[EntryPoint]]]:
    # pluggy's own loader scans again for each name, and lets the first claim win silently.
    found: dict[str, dict[str, list[EntryPoint]]] = {BACKENDS.group: {}, FORMATS.group: {}}
    everything = entry_points()
    for group, claims in found.items():
        for entry in everything.select(group=group):
            claims.setdefault(entry.name.lower(), []).append(entry)
    return found


def _clash(kind: Kind, name: str, claims: list[EntryPoint]) -> bool:
    return len(claims) + (kind is FORMATS and name in BUILT_IN) > 1


def _plain(data: object, plugin: Plugin) -> Any:
    try:
        return checked(data)
    except InvalidSourceError as error:
        raise error.restated(f"{plugin.who()} returned something odd: {error}") from None


@cache
def _load(kind: Kind, entry: EntryPoint, timeout: float) -> Plugin:
    def who() -> str:
        return f"the {entry.name} plugin of {distribution(entry)}"

    def load() -> object:
        try:
            return entry.load()
        except Exception as error:
            problem = describe(error)
        raise InvalidSourceError(f"{who()} is broken: importing it raised {problem}. Reinstall it.")

    return _register(kind, guarded(load, timeout, who), who)


def _register(kind: Kind, plugin: object, who: Callable[[], str]) -> Plugin:
    manager = pluggy.PluginManager("confold")
    manager.add_hookspecs(_Hooks)
    try:
        manager.register(plugin)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        problem = " ".join(str(error).split())
    else:
        hook = getattr(manager.hook, kind.hook)
        if hook.get_hookimpls():
            return Plugin(hook, who)
        problem = f"it has no {kind.hook} function marked with @confold.hookimpl"
    raise InvalidSourceError(f"{who()} is broken: {problem}.")
