"""Load a configuration, by calling each stage in turn.

plan -> fetch -> parse -> name -> retype -> Filtered -> fold -> expand -> Config
"""

import copy
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from confold._errors import ConfigError, all_good, prefixed, unchained
from confold._pipeline.fetch import Reading, fetch
from confold._pipeline.fold import Fold
from confold._pipeline.leasing import leased_in_vain, leases_in
from confold._pipeline.parse import Parsed, Read, parse
from confold._pipeline.plan import LoadPlan, make_plan
from confold._pipeline.reach import Reach
from confold._result.config import Config, folded_of
from confold._result.folded import Folded
from confold._runtime.backend import Given
from confold._runtime.session import Session
from confold._spec.filtered import Filtered
from confold._spec.source import Source, SourceLike
from confold._tree.fold import Node
from confold._tree.gaps import Gap
from confold._tree.leaves import Identity
from confold._tree.paths import Case, Keys, format_path, parse_path
from confold._tree.values import checked

if TYPE_CHECKING:
    from confold._pipeline.cache import Cache


def load(
    *sources: SourceLike,
    manifest: str | os.PathLike[str] | None = None,
    profile: str | None = None,
    vars: Mapping[str, str] | None = None,
    view: str | None = None,
    skip: str | Iterable[str] = (),
    case: Case | None = None,
    plugins: Mapping[str, object] | None = None,
    schema: type | None = None,
) -> Config:
    """Read the sources side by side, and fold them, lowest first, into one `Config`.

    With no sources it reads the manifest. With both, the sources go on top of the manifest's.
    The result must fit the `schema`, if there is one.

    >>> load({"db": {"host": "localhost", "port": 5432}}, {"db": {"port": 5433}}).to_dict()
    {'db': {'host': 'localhost', 'port': 5433}}
    """
    plan = make_plan(sources, manifest, profile, view, skip, case, vars)
    with Loader(plan, plugins, schema) as loader:
        snapshot = loader.load()
        if schema:
            snapshot.config.bind(schema)
        loader.keep_leases(snapshot, folded_of(snapshot.config).tree.root)
        return snapshot.config


class Snapshot(NamedTuple):
    """A result, with all that it was made from."""

    config: Config
    whole: Folded
    """The result before the plan's view."""
    sources: Sequence[Parsed]
    """As they were folded."""
    readings: Sequence[Parsed]
    """The first reading of each source, and then any that a view needed more of."""
    secrets: Mapping[str, Parsed] = {}
    """What its references read, by URL."""
    variables: Mapping[str, str | None] = {}
    """The variables that were expanded into it."""
    unset: Collection[str] = ()
    """Those that an offline load left as they were written."""

    @property
    def made_from(self) -> list[Parsed]:
        return [*self.readings, *self.secrets.values()]


class Loader(AbstractContextManager["Loader"]):
    """Loads one plan, any number of times, over the same connections."""

    def __init__(
        self,
        plan: LoadPlan,
        plugins: Mapping[str, object] | None = None,
        schema: type | None = None,
        *,
        offline: bool = False,
    ) -> None:
        self.plan = plan
        self.schema = schema
        self.session = Session(plan.case, plugins, offline=offline)
        self.hidden: dict[Source, Sequence[Gap]] = {}
        """The keys of each source of which the view turned out to show none. It gets no lease."""
        self.overrides: Sequence[Parsed] = ()
        """Layers above all the sources."""
        self._cache = self._cache_for(plan)

    def with_plan(self, plan: LoadPlan) -> "Loader":
        """Return a loader for a later version of the plan, over the same connections."""
        loader = copy.copy(self)
        loader.plan, loader._cache = plan, self._cache or self._cache_for(plan)
        alike = (plan.rules, plan.case) == (self.plan.rules, self.plan.case)
        loader.hidden = {k: v for k, v in self.hidden.items() if alike and k in plan.sources}
        self.session.use_case(plan.case)
        return loader

    @unchained
    def load(self) -> Snapshot:
        snapshot = self.assemble(all_good(self.read(self.plan.sources)))
        self.save(snapshot)
        return snapshot

    def read(self, sources: Sequence[Source]) -> list[Parsed | ConfigError]:
        """Fetch and parse."""
        found = fetch(sources, self.session, view=self.plan.rules, hidden=self.hidden)
        return [parse(one, self.session.formats) for one in map(self.review, sources, found)]

    def assemble(
        self,
        sources: Sequence[Parsed],
        secrets: Mapping[str, Parsed | ConfigError] = {},
        read: Read | None = None,
        variables: Mapping[str, str | None] = {},
        also: Collection[Keys] = (),
    ) -> Snapshot:
        """Fold and expand. Whatever else that needs is fetched, or asked of `read`.

        That is a reference not among `secrets`, and what a view left unread but depends on, or
        has at one of the paths in `also`. The `variables` count in place of the environment's.
        """
        reach = Reach(sources, self.plan.case, self.hidden, read or self.read)
        reach.widen(also)
        fold = self.fold(reach.sources)
        consulted: tuple[Any, ...] = ()
        while not fold.templates and reach.widen((), fold):
            fold = self.fold(reach.sources)
        if fold.templates:
            from confold._pipeline.expand import Expander

            expander = Expander(sources, self.session, secrets, read or self.read, variables)
            # Only templates that win are expanded, and their results must then be typed and
            # filtered like any text of their layer. So each round of expansion folds again.
            while expander.advance(fold, reach):
                fold = self.fold(reach.sources, expander.expanded, expander.key_paths)
            consulted = expander.secrets, expander.variables, expander.unset
        fold.check()
        if self.plan.rules:
            self.hidden.update(leased_in_vain(reach.sources, fold))
        config = Config(fold.viewed, self.plan.views, _put_on_top)
        return Snapshot(config, fold.whole, reach.sources, [*sources, *reach.wider], *consulted)

    def fold(
        self,
        sources: Sequence[Parsed],
        expanded: Mapping[Identity, Any] = {},
        key_paths: Mapping[Identity, Sequence[Keys]] = {},
    ) -> Fold:
        fold = Fold(self.plan, expanded, key_paths, self.schema)
        for position, parsed in enumerate((*sources, *self.overrides), fold.first_position):
            gate = Filtered.around(parsed.source, self.plan.case, self.plan.rules)
            try:
                for number, layer in enumerate(parsed.layers):
                    named = fold.name(layer, (position, number), gate)
                    typed = fold.retype(named, layer, gate)
                    fold.add(fold.screen(gate.admit(typed), parsed.source))
                fold.end_source(parsed, position, gate)
            except ConfigError as error:
                fold.misfit(error)
        return fold

    def keep_leases(self, snapshot: Snapshot, handed_over: Node | None) -> None:
        """Give back each lease from which no value is in the part that is handed over."""
        self.keep_leases_of(leases_in(handed_over, snapshot.made_from))

    def keep_leases_of(self, readings: Iterable[Parsed]) -> None:
        self.session.revoke_leases({term.key for parsed in readings for term in parsed.terms})

    def review(self, source: Source, result: Reading | ConfigError) -> Reading | ConfigError:
        """Return the result of a fetch, or the cache's reading in place of an outage."""
        return self._cache.review(source, result, self.plan.rules) if self._cache else result

    def save(self, snapshot: Snapshot) -> None:
        """Bring the cache up to date with a result, for the sources that have one."""
        if self._cache:
            self._cache.save(snapshot.sources, snapshot.whole, self.plan.rules)

    def forget(self, sources: Collection[Source]) -> None:
        if self._cache:
            self._cache.forget(sources)

    def _cache_for(self, plan: LoadPlan) -> "Cache | None":
        if self.session.offline or not any(source.cache for source in plan.sources):
            return None
        from confold._pipeline.cache import Cache

        return Cache(self.session)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if error:  # Whatever it is, nobody got the result.
                self.session.revoke_leases()
        finally:
            self.session.close()


def source_of_paths(values: Mapping[Any, Any], name: str) -> Source:
    """Return the source for a mapping whose top-level keys are paths."""
    data = {format_path(parse_path(k)) if isinstance(k, tuple) else k: values[k] for k in values}
    for path, value in data.items():
        with prefixed(f"cannot use {path}"):
            checked(value)
    return Source(Given(data, names="paths"), name=name)


def _put_on_top(below: Folded, source: SourceLike) -> Folded:
    """Fold one more source onto a result, for `Config.child`."""
    if isinstance(source, Mapping):
        source = source_of_paths(source, "child")
    plan = LoadPlan([Source(source)], below.tree.case, (), {}, [], below=below)
    with Loader(plan) as loader:
        snapshot = loader.load()
        loader.keep_leases(snapshot, snapshot.whole.tree.root)
        return snapshot.whole
