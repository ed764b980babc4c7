"""Give a backend the filter, the clock, retries and threads, so that it needs none of its own."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import Protocol, TypeVar

from confold._errors import (
    InvalidSourceError,
    NotFoundError,
    ThrottledError,
    TLSError,
    UnavailableError,
)
from confold._sources.faults import no_answer
from confold._sources.plugins import FORMATS, Registry
from confold._sources.shared import Shared
from confold._sources.source import Source
from confold._sources.workers import MAX_IN_FLIGHT, Job, start
from confold._tree.filters import Filter
from confold._tree.leaves import Names
from confold._tree.names import env_keys, split_keys
from confold._tree.paths import Case, Keys, parse_keys
from confold._tree.values import MAX_BYTES, too_large

T = TypeVar("T")
Item = TypeVar("Item")

_ATTEMPTS = 5
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0
_MARGIN = 0.05
"""Seconds before the deadline at which retries stop, so that the store's own error is reported."""


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Request:
    """One call of a backend's method."""

    concurrency = MAX_IN_FLIGHT
    """How many requests `map` keeps in flight, and so how many connections to pool."""
    names: Names | None = None
    who: Callable[[], str]
    """Names the plugin, for the core's errors."""

    def __init__(self, source: Source, case: Case, registry: Registry, shared: Shared) -> None:
        self.source = source
        self.deadline = time.monotonic() + source.timeout
        self.pruned: dict[Keys, str] = {}
        """The paths that `wants` turned down, each with the reason."""
        self.absent_entry: NotFoundError | None = None
        """What `map` raised for one item, which `optional` must not forgive the whole source."""
        self._case = case
        self._registry = registry
        self._shared = shared
        self._given_up: set[BaseException] = set()
        self._thread = threading.local()

    def remaining(self) -> float:
        """Return the seconds left, always above 0, for use as a client's timeout."""
        return max(0.001, self.deadline - time.monotonic())

    def wants(self, path: str | Sequence[str], depth: int = 0) -> bool:
        """Tell whether anything at or beneath `path` could get through the source's filter.

        `path` is as in `Document.path`. `depth` promises that every leaf is at least that many keys
        beneath it, which prunes more: 1 for a secret with fields, 2 for a folder of such secrets.
        """
        if not self.source.rules:
            return True
        keys = parse_keys(path) if isinstance(path, str) else tuple(path)
        whole = self.source.at + (split_keys(keys, ".") if self.names == "dotted" else keys)
        if self.names == "env" and keys and not depth:
            name = whole[:-1] + env_keys(keys[-1:], self.source.prefix)
            reason = self._filter.holds_all(whole[:-1], 1) or self._filter.holds_env_name(name)
        else:
            reason = self._filter.holds_all(whole, depth)
        if reason:
            self.pruned[whole] = reason
        return not reason

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Call `function` on each item, side by side and with retries; return the results in order.

        If any call fails, so does this, with the error of the first such item.
        """
        calls = [partial(function, item) for item in items]
        # A nested call already has a slot, and waiting for another could deadlock.
        inline = len(calls) < 2 or getattr(self._thread, "mapping", False)
        try:
            return [self.retry(call) for call in calls] if inline else self._side_by_side(calls)
        except NotFoundError as error:
            self.absent_entry = error
            raise

    def retry(self, call: Callable[[], T]) -> T:
        """Return the result of `call`, trying again with backoff while the store is unavailable."""
        attempt = 0
        while True:
            try:
                return call()
            except UnavailableError as error:
                jitter = 0.5 + os.urandom(1)[0] / 510
                pause = min(_FIRST_PAUSE * 2 ** min(attempt, 10), _LONGEST_PAUSE) * jitter
                attempt += 1
                spent = attempt >= _ATTEMPTS and not isinstance(error, ThrottledError)
                late = pause + _MARGIN >= self.remaining()
                # An outer retry must not start again what an inner one gave up on.
                if spent or late or isinstance(error, TLSError) or error in self._given_up:
                    self._given_up.add(error)
                    raise
            time.sleep(pause)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the one object for `key`, such as a client, calling `make` if there is none yet.

        Sources and reloads share it, a forked child gets its own, and its `close` is called last.
        """
        return self._shared.get(key, make)

    def has_format(self, filename: str) -> bool:
        """Tell whether `format_of` has an answer."""
        return self._format_of(filename) is not None

    def format_of(self, filename: str) -> str:
        """Return the source's `format`, or else the one that a file's name calls for."""
        name = self._format_of(filename)
        if name is None:
            raise InvalidSourceError(
                f"the name {filename!r} does not tell its format. "
                f"Set `format` on the source to one of: {', '.join(self._registry.names(FORMATS))}."
            )
        return name

    def take(self, stream: _Stream) -> bytes:
        """Read a stream to its end, refusing it as soon as it passes the limit for a document."""
        chunks, size = [], 0
        while chunk := stream.read(65536):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BYTES:
                raise too_large()
            if time.monotonic() > self.deadline:
                raise no_answer(self.source.timeout)
        return b"".join(chunks)

    def _side_by_side(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        slots = self._shared.slots(self.source.scheme)

        def run(call: Callable[[], T]) -> T:
            self._thread.mapping = True
            if not slots.acquire(timeout=self.remaining()):
                raise no_answer(self.source.timeout)
            try:
                return self.retry(call)
            finally:
                slots.release()

        jobs = [Job(partial(run, call)) for call in calls]
        cancel = start(jobs)
        for job in jobs:
            error = job.error if job.wait(self.deadline) else no_answer(self.source.timeout)
            if error:
                cancel()
                raise error
        return [job.result for job in jobs]

    def _format_of(self, filename: str) -> str | None:
        name = os.path.basename(filename).lower()
        _, dot, extension = name.rpartition(".")
        if self.source.format or (dot and self._registry.has_format(extension)):
            return self.source.format or extension
        return "dotenv" if name.startswith(".env.") else None

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.source.rules, self._case)
