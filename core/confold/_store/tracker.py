"""Turn polls, which overlap and end in any order, into results that only ever move forward."""

import copy
import itertools
import operator
import os
import threading
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from confold._errors import ConfigError, UnavailableError, all_good, unchained
from confold._pipeline.fetch import Reading, fetch, gaps_in
from confold._pipeline.load import Loader, Snapshot
from confold._pipeline.parse import Parsed, Read
from confold._spec.alike import settings_of
from confold._spec.source import Source
from confold._store.feed import Feed
from confold._store.listeners import Listeners
from confold._store.manifest import ManifestFile, Replan, plan_in


class Poll(NamedTuple):
    feed: Feed
    turn: int
    """Of two polls of one feed, the one with the higher turn asked the store later."""
    found: Reading | ConfigError


class Current(NamedTuple):
    """The last good result, with the loader of the plan that it follows."""

    loader: Loader
    snapshot: Snapshot
    model: Any


class _Setback(NamedTuple):
    """A fold that gave no result, and that is not tried again until its inputs change."""

    inputs: list[object]
    variables: dict[str, str]
    error: ConfigError | None
    """None if it only waits for the first poll of a reference."""


class _UnpolledError(Exception):
    """Ends a fold that needs a reference that has not been polled yet."""


class Tracker:
    """A reload and a watch both `poll` some feeds, `take` the polls, and `refresh` the result.

    Only `poll` waits for a store, and it takes no lock and changes nothing.
    """

    def __init__(
        self, loader: Loader, replan: Replan | None, bind: Callable[[Snapshot], Any]
    ) -> None:
        snapshot = loader.load()
        self.current = Current(loader, snapshot, bind(snapshot))
        # One that is only overridden is kept, since a reload may uncover it.
        loader.keep_leases_of(one for one in snapshot.made_from if one.source not in loader.hidden)
        self.session = loader.session
        self.listeners = Listeners()
        self.feeds = {one.source: Feed(one.source, one) for one in snapshot.made_from}
        self._bind = bind
        self._lock = threading.Lock()
        self._turns = itertools.count(1)
        self._loader = loader
        """The loader of the newest plan, which may not have given a result yet."""
        self._plan = loader.plan
        """That plan as the manifest gave it."""
        self._references: list[Source] = []
        """Those that the last fold asked for, if it gave no result."""
        self._setback: _Setback | None = None
        self._last_passed: list[Parsed] = []
        """The readings that `_pass_leases` last folded, so that it does not fail twice on them."""
        self._manifest = None
        # A pipe can be read only once.
        if replan and loader.plan.manifests and all(map(os.path.isfile, loader.plan.manifests)):
            self._manifest = file = ManifestFile(loader.plan, replan)
            self.feeds[file.first.source] = Feed(file.first.source, file.first)

    def poll(self, feeds: Sequence[Feed], wanted: Callable[[], bool] = lambda: True) -> list[Poll]:
        """Ask the feeds' stores side by side. One that is no longer `wanted` is not asked."""
        previous = {feed.source: reading for feed in feeds if (reading := feed.reading)}
        turns = dict.fromkeys((feed.source for feed in feeds), next(self._turns))

        def on_turn(source: Source) -> None:
            # A source's calls run one at a time, but not in the order in which they were made.
            turns[source] = next(self._turns)
            if not wanted():
                raise ConfigError("its watch has ended.")

        how: dict[str, Any] = {"view": self._loader.plan.rules, "hidden": self._hidden()}
        found: dict[Source, Reading | ConfigError] = {}
        for references in (False, True):
            if sources := [one.source for one in feeds if one.source.is_reference == references]:
                results = fetch(sources, self.session, previous, on_turn=on_turn, **how)
                found.update(zip(sources, results, strict=True))
        return [Poll(feed, turns[feed.source], found[feed.source]) for feed in feeds]

    def take(self, polls: Iterable[Poll], *, settle: bool = False) -> None:
        """Give each feed what its poll found, unless a later poll has overtaken that.

        To `settle`, a change counts once two polls agree on it. While another of these feeds is
        still changing it waits for a third, so that files that were swapped together stay together.
        """
        with self._lock:
            agreements = {}
            for feed, turn, found in polls:
                if turn > feed.turn and self.feeds.get(feed.source) is feed:
                    feed.backend = self.session.backend(feed.source)
                    agreements[feed, turn] = feed.see(self._loader.review(feed.source, found))
            enough = 1 if all(agreements.values()) else 2
            for (feed, turn), count in agreements.items():
                if count >= enough or not settle:
                    feed.take(turn, self.session.formats)

    @unchained
    def refresh(self, strict: Container[Source] = ()) -> list[Feed]:
        """Swap in a new result if there is one. Return the feeds that must be polled before that.

        Raise if the feeds give no result, or if one of the `strict` has an outage. Leases get
        through even then.
        """
        try:
            with self._lock:
                done = False
                try:
                    done = self._refresh(strict)
                finally:
                    if not done:
                        self._pass_leases()
                    self._drop_unused()
                    self.listeners.failing(self._failures())
                feeds = () if done else self.feeds.values()
                return [one for one in feeds if one.result is None or one.is_behind]
        finally:
            self.session.keep_only(self.feeds)

    @unchained
    def override(
        self,
        change: Callable[[Sequence[Parsed]], Sequence[Parsed]],
        fallback: Current | None = None,
    ) -> None:
        """Change the layers above the sources, and fold the last good readings with those."""
        while True:
            current = self.current
            loader, old = copy.copy(current.loader), current.snapshot
            loader.overrides = change(loader.overrides)
            try:  # A reference that this uncovers is read here, and so not under the lock.
                snapshot = _folded_again(loader, old, old.made_from, loader.read)
                new = Current(loader, snapshot, self._bind(snapshot))
            except ConfigError:
                if fallback is None:
                    raise
                new = fallback
            with self._lock:
                if self.current is current:
                    newest = loader if self._loader is current.loader else copy.copy(self._loader)
                    self._loader, newest.overrides = newest, loader.overrides
                    for one in new.snapshot.made_from:
                        self.feeds.setdefault(one.source, Feed(one.source, one))
                    self._swap(new)
                    return

    def after_fork(self) -> None:
        # Only the forking thread lives on, and a dead one may hold a lock.
        self._lock = threading.Lock()
        self.listeners.after_fork()
        self.session.leave_parent()

    def _hidden(self) -> set[Source]:
        """Return the sources that show neither in the newest plan nor in the current result."""
        new, old = self._loader, self.current.loader
        shown = {one for by in (new, old) for one in by.plan.sources if one not in by.hidden}
        return {*new.hidden, *old.hidden} - shown

    def _refresh(self, strict: Container[Source]) -> bool:
        self._follow_manifest()
        _require(self._needed(), strict)
        results = [self.feeds[source].result for source in self._loader.plan.sources]
        # A user from one lease and a password from the next must never meet in a result.
        behind = [feed for feed in self.feeds.values() if feed.is_behind]
        _require(behind, self.feeds)
        if None in results or behind:
            return False
        new = self.current if self._is_current() else self._fold(results)
        if new is None:
            return False
        self._setback = None
        _require([self.feeds[one.source] for one in new.snapshot.made_from], strict)
        self._references = []
        if new is not self.current:
            self._swap(new)
            new.loader.save(new.snapshot)
        return True

    def _swap(self, new: Current) -> None:
        old, self.current = self.current, new
        self.listeners.changed(old.snapshot.config, new.snapshot.config)

    def _pass_leases(self) -> None:
        """Fold the last good result again with the newest leases, and all else as it was."""
        loader, old, _ = self.current
        newer = _newer_leases(old.made_from, self.feeds, loader.hidden)
        readings = [newer.get(one.source, one) for one in old.made_from]
        if not newer or _same_objects(readings, self._last_passed):
            return
        self._last_passed = readings
        with suppress(ConfigError):  # The listeners hear of what holds the result back.
            snapshot = _folded_again(loader, old, readings, _read_nothing)
            self._swap(Current(loader, snapshot, self._bind(snapshot)))

    def _follow_manifest(self) -> None:
        if not self._manifest:
            return
        feed = self.feeds[self._manifest.first.source]
        if not isinstance(feed.result, Parsed) or (plan := plan_in(feed.result)) is self._plan:
            return
        known = [source for source, one in self.feeds.items() if not one.on_demand]
        recased = plan.case != self._plan.case  # It decides which entries a backend reads.
        hidden = self._loader.hidden.keys()
        try:
            self._loader = self._loader.with_plan(self._manifest.reusing(known, plan))
        except ConfigError as error:
            feed.fault = error.restated()
            return
        uncovered = hidden - self._loader.hidden  # They have no lease, or one that was given back.
        if reviewed := plan.rules != self._plan.rules:
            uncovered |= {one for one, feed in self.feeds.items() if _is_partial(feed)}
        for source in uncovered.difference(known) & self.feeds.keys():
            self.feeds[source] = Feed(source)
        sources = self._loader.plan.sources
        replaced = [
            self.feeds[one] for one in known if recased or one not in sources or one in uncovered
        ]
        for source in sources:
            if recased or source not in self.feeds or source in uncovered:
                self.feeds[source] = Feed(source)
                for old in replaced:
                    if self._manifest.same_place(old.source, source):
                        self.feeds[source].inherit(old, recased or reviewed)
        self._plan = plan

    def _is_current(self) -> bool:
        loader, snapshot, _ = self.current
        return (
            loader is self._loader
            and all(self.feeds[one.source].result is one for one in snapshot.made_from)
            and all(os.environ.get(name) == text for name, text in snapshot.variables.items())
        )

    def _fold(self, results: Sequence[Any]) -> Current | None:
        """Return a new result, or None if that has to wait for a reference."""
        setback = self._setback
        if not (setback and self._still_holds(setback)):
            self._references, variables, failure = [], dict(os.environ), None
            try:
                snapshot = self._loader.assemble(results, read=self._look_up)
                return Current(self._loader, snapshot, self._bind(snapshot))
            except ConfigError as error:
                failure = error.restated()
            except _UnpolledError:
                pass
            self._drop_unused()
            setback = self._setback = _Setback(self._inputs(), variables, failure)
        if setback.error:
            raise setback.error.restated()
        return None

    def _look_up(self, references: Sequence[Source]) -> list[Parsed | ConfigError]:
        """Give a fold what the feeds have of its references, since it must not wait for a store."""
        known = {_demand(feed.source): feed for feed in self.feeds.values() if feed.on_demand}
        results = []
        for source in references:
            feed = known.get(_demand(source))
            if not feed or settings_of(feed.source) != settings_of(source):
                feed = self.feeds[source] = Feed(source)
            self._references.append(feed.source)
            results.append(feed.result)
        if None in results:
            raise _UnpolledError
        return [result for result in results if result is not None]

    def _inputs(self) -> list[object]:
        return [self._loader, *(feed.result for feed in self.feeds.values())]

    def _still_holds(self, setback: _Setback) -> bool:
        return _same_objects(setback.inputs, self._inputs()) and setback.variables == os.environ

    def _needed(self) -> list[Feed]:
        """Return the feeds without which there is no result, whatever the references."""
        manifest = [self._manifest.first.source] if self._manifest else []
        return [self.feeds[source] for source in (*manifest, *self._loader.plan.sources)]

    def _drop_unused(self) -> None:
        used = {feed.source for feed in self._needed()} | set(self._references)
        used |= {parsed.source for parsed in self.current.snapshot.made_from}
        if unused := self.feeds.keys() - used:
            for source in unused:
                del self.feeds[source]
            self._loader.forget(unused)

    def _failures(self) -> dict[Hashable, ConfigError]:
        """Return all that is wrong now, each under a key that lasts as long as it does."""
        errors = [feed.fault for feed in self._needed()]
        if self._setback and not isinstance(self._setback.error, UnavailableError):
            errors.append(self._setback.error)
        failures: dict[Hashable, ConfigError] = {str(error): error for error in errors if error}
        # One outage shows as a refusal, a timeout or a 503, and in all references to its store.
        for source, feed in self.feeds.items():
            if outage := feed.harmful_outage:
                failures.setdefault(source.scheme if source.is_reference else source, outage)
        return failures


def _newer_leases(
    readings: Sequence[Parsed], feeds: Mapping[Source, Feed], hidden: Container[Source]
) -> dict[Source, Parsed]:
    """Return what has followed each leased reading, if all that share its lease can move on."""
    leased = {old.source: old for old in readings if old.terms and old.source not in hidden}
    keys = {source: {term.key for term in old.terms} for source, old in leased.items()}
    newest = {}
    for source in leased:
        new = feeds[source].result
        if isinstance(new, Parsed) and new.terms and not feeds[source].is_behind:
            newest[source] = new
    stuck = list(leased.keys() - newest.keys())
    for source in stuck:  # It grows, since a reading may be under several leases.
        for other in [other for other in newest if keys[other] & keys[source]]:
            del newest[other]
            stuck.append(other)
    return {source: new for source, new in newest.items() if new is not leased[source]}


def _is_partial(feed: Feed) -> bool:
    """Tell whether a feed may have left something unread for the view."""
    return not isinstance(feed.result, Parsed) or bool(gaps_in(feed.result.reading))


def _demand(source: Source) -> Hashable:
    return source.url, source.widens, source.also


def _folded_again(
    loader: Loader,
    old: Snapshot,
    readings: Sequence[Parsed],
    read: Read,
) -> Snapshot:
    """Fold readings that stand for all that a result was made from. `read` gets any others."""
    known = {_demand(one.source): one for one in readings[len(old.sources) :]}

    def look_up(sources: Sequence[Source]) -> list[Parsed | ConfigError]:
        others = iter(read([one for one in sources if _demand(one) not in known]))
        return [known.get(_demand(one)) or next(others) for one in sources]

    return loader.assemble(readings[: len(old.sources)], {}, look_up, old.variables)


def _read_nothing(references: Sequence[Source]) -> list[Parsed | ConfigError]:
    return [ConfigError("it is not part of the last good result.") for _ in references]


def _same_objects(old: Sequence[object], new: Sequence[object]) -> bool:
    return len(old) == len(new) and all(map(operator.is_, old, new))


def _require(feeds: Iterable[Feed], strict: Container[Source]) -> None:
    """Raise an error that names each feed that has nothing to give."""
    all_good(
        feed.outage if feed.outage and feed.source in strict and not feed.excused else feed.result
        for feed in feeds
    )
