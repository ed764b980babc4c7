"""Load a recipe, from its sources to a `Config`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from confold._errors import ConfigError, combined, unchained
from confold._loading.layers import Layers, refuse_tags
from confold._loading.reading import Reading, fetch, parsed
from confold._result.config import Config
from confold._result.folded import Folded
from confold._sources.recipe import Recipe, make_recipe
from confold._sources.session import Session
from confold._sources.source import Source, SourceLike
from confold._tree.leaves import Identity
from confold._tree.names import refuse_dotted_twins
from confold._tree.paths import Case


class Snapshot(NamedTuple):
    """A result, with all that it was made from."""

    config: Config
    whole: Folded
    """The result before the recipe's view."""
    readings: Sequence[Reading]
    secrets: Mapping[str, Reading]
    """What its references read, by URL."""
    variables: Mapping[str, str | None]
    """The variables that were expanded into it."""


class Loader:
    """Loads one recipe, any number of times, over the same connections."""

    def __init__(self, recipe: Recipe, plugins: Mapping[str, object] | None = None) -> None:
        self.recipe = recipe
        self.session = Session(recipe.case, plugins)
        self._cache = None
        if any(source.cache for source in recipe.sources):
            from confold._loading.cache import Cache

            self._cache = Cache(self.session, recipe.sources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    @unchained
    def load(self) -> Snapshot:
        snapshot = self.assemble(self.parse(self.fetch(self.recipe.sources, {})), {})
        self.save(snapshot)
        return snapshot

    def fetch(
        self, sources: Sequence[Source], previous: Mapping[Source, Reading]
    ) -> list[Reading | ConfigError]:
        results = fetch(self.session, sources, previous)
        return list(map(self._cache.review, sources, results)) if self._cache else results

    def save(self, snapshot: Snapshot) -> None:
        """Bring the cache up to date with a result, for the sources that have one."""
        if self._cache:
            self._cache.save(snapshot.readings, snapshot.whole)

    def parse(self, results: Iterable[Reading | ConfigError]) -> list[Reading]:
        """Return the readings with their parts. If any failed, raise the lowest one's error."""
        results = [parsed(result, n, self.session) for n, result in enumerate(results)]
        if failures := [result for result in results if isinstance(result, ConfigError)]:
            raise combined(failures)
        return [result for result in results if isinstance(result, Reading)]

    def assemble(
        self, readings: Sequence[Reading], secrets: Mapping[str, Reading | ConfigError]
    ) -> Snapshot:
        """Fold the readings. References fetch whatever is not among `secrets`."""
        recipe = self.recipe
        skipped = [(name, "on request") for name in recipe.skipped]
        skipped += [(r.source.name, "not found, and optional") for r in readings if r.absent]
        expanded: dict[Identity, Any] = {}
        expander, expands = None, any(source.expand for source in recipe.sources)
        # Only winners are expanded, and their results are then typed and filtered like any text
        # of their layer. So a fold that finds winning templates is followed by another.
        while True:
            layers = Layers(readings, recipe.case, expanded)
            whole = Folded(layers.tree, layers.held, skipped)
            seen = whole.view(recipe.rules) if recipe.rules else whole
            winners = layers.typist.awaited(seen) if expands else []
            if not winners:
                break
            from confold._loading.expansion import Expander

            expander = expander or Expander(self.session, readings, secrets)
            expanded |= expander.expand(winners)
        if layers.failures:
            raise combined(layers.failures)
        refuse_dotted_twins(layers.tree)
        if any(part.tagged for reading in readings for part in reading.parts):
            refuse_tags(seen)
        consulted = (expander.secrets, expander.variables) if expander else ({}, {})
        return Snapshot(Config(seen, recipe.views), whole, readings, *consulted)


def load(
    *sources: SourceLike,
    manifest: str | os.PathLike[str] | None = None,
    profile: str | None = None,
    view: str | None = None,
    skip: str | Iterable[str] = (),
    case: Case | None = None,
    plugins: Mapping[str, object] | None = None,
) -> Config:
    """Read the sources side by side, and fold them, lowest first, into one `Config`.

    With no sources it reads the manifest. With both, the sources go on top of the manifest's.

    >>> load({"db": {"host": "localhost", "port": 5432}}, {"db": {"port": 5433}}).to_dict()
    {'db': {'host': 'localhost', 'port': 5433}}
    """
    with Loader(make_recipe(sources, manifest, profile, view, skip, case), plugins) as loader:
        return loader.load().config
