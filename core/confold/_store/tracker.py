"""Track what each source holds, and fold again only when one has changed."""

import os
from collections.abc import Iterable

from confold._errors import ConfigError, ParseError, UnavailableError
from confold._loading.loader import Loader, Snapshot
from confold._loading.reading import Reading, parsed, unchanged
from confold._loading.references import read_secrets
from confold._sources.source import Source

Result = Reading | ConfigError


class Tracker:
    def __init__(self, loader: Loader, snapshot: Snapshot) -> None:
        self._loader = loader
        self._seen: dict[Source, Result] = {}
        """What the last poll of each source found."""
        self._taken: dict[Source, Result] = {}
        """The same, except for a file that has not settled."""
        self._failure: ConfigError | None = None
        self._dirty = False
        self.accept(snapshot)

    @property
    def local(self) -> list[Source]:
        return [r.source for r in self.snapshot.readings if r.backend.local]

    @property
    def remote(self) -> list[Source]:
        return [r.source for r in self.snapshot.readings if not r.backend.local]

    @property
    def in_outage(self) -> bool:
        return isinstance(self._failure, UnavailableError) or any(
            isinstance(result, UnavailableError) or getattr(result, "stale", False)
            for result in self._taken.values()
        )

    def poll(self, sources: Iterable[Source], *, settle: bool = False) -> None:
        """Check these sources. With `settle`, a change counts once two polls agree on it."""
        sources = list(sources)
        for source, result in zip(
            sources, self._loader.fetch(sources, self._readings()), strict=True
        ):
            steady = _alike(self._seen[source], result)
            if steady or not settle:
                result = self._take(source, result)
            self._seen[source] = result

    def poll_references(self) -> None:
        """Check the secrets and variables that were expanded."""
        sources = [reading.source for reading in self.snapshot.secrets.values()]
        results = read_secrets(self._loader.session, sources, self._readings())
        for source, result in zip(sources, results, strict=True):
            self._seen[source] = self._take(source, result)
        variables = self.snapshot.variables
        self._dirty |= any(os.environ.get(name) != value for name, value in variables.items())
        # A failed fold may have stopped at a reference that is not tracked yet.
        self._dirty |= bool(self._failure) and any(s.expand for s in self._loader.recipe.sources)

    def candidate(self) -> Snapshot | None:
        """Return a new result if something changed. While the sources make none, raise."""
        if not self._dirty:
            if self._failure:
                raise self._failure.restated()
            return None
        results = [_unless_emptied(old, self._taken[old.source]) for old in self.snapshot.readings]
        secrets = {url: self._taken[old.source] for url, old in self.snapshot.secrets.items()}
        return self._loader.assemble(self._loader.parse(results), secrets)

    def accept(self, snapshot: Snapshot) -> None:
        self.snapshot, self._failure, self._dirty = snapshot, None, False
        readings = (*snapshot.readings, *snapshot.secrets.values())
        self._taken = {r.source: self._taken.get(r.source, r) for r in readings}
        self._seen = {r.source: self._seen.get(r.source, r) for r in readings}
        self._loader.session.keep_only(self._taken)
        self._loader.save(snapshot)

    def reject(self, failure: ConfigError) -> None:
        self._failure, self._dirty = failure.restated(), False
        self._loader.session.keep_only(self._taken)

    def _readings(self) -> dict[Source, Reading]:
        return {source: seen for source, seen in self._seen.items() if isinstance(seen, Reading)}

    def _take(self, source: Source, result: Result) -> Result:
        old = self._taken[source]
        if not _alike(old, result):
            self._dirty = True
            sources = self._loader.recipe.sources
            attempt = (
                parsed(result, sources.index(source), self._loader.session)
                if source in sources
                else result
            )
            # A reading that does not parse is kept, so that the next poll can see it is the same.
            result = attempt if isinstance(attempt, Reading) else result
        elif isinstance(old, Reading) and isinstance(result, Reading):
            result = result._replace(parts=old.parts)
        self._taken[source] = result
        return result


def _alike(old: Result, new: Result) -> bool:
    if isinstance(old, Reading) and isinstance(new, Reading):
        return unchanged(old, new)
    return type(old) is type(new) and str(old) == str(new)


def _unless_emptied(old: Reading, new: Result) -> Result:
    """Refuse a file that lost all its text: it is more likely half-written than meant."""
    if isinstance(new, ConfigError) or not new.backend.local or new.documents is old.documents:
        return new
    had_text = {one.location for one in old.documents if one.format and one.data.strip()}
    for document in new.documents:
        if document.location in had_text and not document.data.strip():
            return ParseError(
                f"cannot reload {document.location}: it became empty. "
                "If that is meant, leave a comment or {} in it.",
                source=new.source.name,
            )
    return new
