"""Give a backend the filter, the clock, retries and threads, so that it needs none of its own."""

import io
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from confold._errors import (
    ConfigError,
    ConflictError,
    InvalidSourceError,
    NoAnswerError,
    ParseError,
    ThrottledError,
    TLSError,
    UnavailableError,
)
from confold._runtime.formats import Formats
from confold._runtime.threads import MAX_IN_LANE, Job, Pool
from confold._spec.filtered import Filtered
from confold._spec.source import Source
from confold._tree.filters import Rule
from confold._tree.gaps import Gap
from confold._tree.leaves import Names
from confold._tree.paths import Case, Keys, parse_keys
from confold._tree.values import MAX_BYTES, too_large

if TYPE_CHECKING:
    from confold._spec.outline import Outliner, Wanted

T = TypeVar("T")
Item = TypeVar("Item")

_ATTEMPTS = 5
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0
_MARGIN = 0.05
"""Seconds before the deadline at which retries stop, so that the store's own error is reported."""


class Shared(NamedTuple):
    """What the requests of one load or `Store` have in common."""

    case: Case
    formats: Formats
    pool: Pool
    objects: dict[Hashable, Any]
    locks: dict[Hashable, threading.Lock]
    take_lease: Callable[["Request", Hashable, Callable[[], Any]], Any]


class Request:
    """One call of a backend's method."""

    concurrency = MAX_IN_LANE
    """How many requests `map` keeps in flight, and so how many connections to pool."""
    names: Names | None = None
    owner = ""
    """Tells its plugin from others."""
    awaited = ""
    """What `waiting_for` named."""
    hidden = False
    """A view drops all of its source, so it gets no lease."""
    view: tuple[Rule, ...] = ()
    outliner: "Outliner | None" = None
    seconds = 0.0
    """How long it took, once it has ended."""

    def __init__(self, source: Source, shared: Shared, action: Callable[["Request"], Any]) -> None:
        self.source = source
        self.job = Job(partial(action, self), source.timeout, lane=source.scheme)
        self.filtered_out: dict[Keys, str] = {}
        """The paths that `wants` turned down for the source's filter, each with the reason."""
        self.gaps: set[Gap] = set()
        """What it turned down for the view."""
        self.entries = 0
        """How many items `map` was given."""
        self.retries: list[UnavailableError] = []
        """The errors after which a call was tried again."""
        self.entry_error: BaseException | None = None
        """What an item of `map` raised, which `optional` must not forgive the whole source."""
        self.pending_error: BaseException | None = None
        """The same, while `map` still waits for its other items."""
        self.terms: dict[Hashable, Any] = {}
        """The term of each lease that it took."""
        self.created = time.monotonic()
        """All the requests that go side by side are created before any of them runs."""
        self._shared = shared
        self._given_up: set[BaseException] = set()

    @property
    def deadline(self) -> float:
        """When the request is given up on, by `time.monotonic`."""
        return self.job.deadline

    @property
    def unread(self) -> set[Keys]:
        """The paths that `wants` turned down."""
        return {*self.filtered_out, *(gap.path for gap in self.gaps)}

    def remaining(self) -> float:
        """Return the seconds left, always above 0, for use as a client's timeout."""
        return max(0.001, self.deadline - time.monotonic())

    def wants(self, path: str | Sequence[str], depth: int = 0) -> bool:
        """Tell whether anything at or beneath `path` could get through the filter and the view.

        `path` is as in `Document.path`. `depth` promises that every leaf is at least that many keys
        beneath it, which prunes more: 1 for a secret with fields, 2 for a folder of such secrets.
        """
        keys = parse_keys(path) if isinstance(path, str) else tuple(path)
        return self.gate.wants(keys, depth, self.names, self.filtered_out, self.gaps)

    def outline(self, depth: int = 0) -> list["Wanted"]:
        """Return what `wants` would say of every entry that a tree could have, for `rights`.

        Of the lines that match an entry, the last decides. With none, it is not wanted.
        """
        if self.outliner is None:
            raise InvalidSourceError("its backend asked for an `outline` outside `rights`.")
        return self.outliner.outline(depth, self.names)

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Call `function` on each item, side by side and with retries; return the results in order.

        If any call fails, so does this, with the error of the first such item.
        """
        waiting = deque(enumerate(items))
        results: list[Any] = [None] * len(waiting)
        self.entries += len(waiting)
        errors: dict[int, BaseException] = {}
        helpers: list[Job[None]] = []

        # This thread works too, and hands work to others only while the pool has them to spare.
        def work() -> None:
            while not errors:
                if len(waiting) > 1:
                    helper = Job(work, self.remaining(), self.job.lane)
                    helpers.extend([helper] * self._shared.pool.offer(helper))
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                try:
                    self._require_time()
                    results[number] = self.retry(partial(function, item))
                except BaseException as error:
                    errors[number] = error
                    self.pending_error = errors[min(errors.copy())]

        work()
        for helper in helpers:
            self._shared.pool.join(helper)
        if errors:
            self.entry_error, self.pending_error = errors[min(errors)], None
            raise self.entry_error
        return results

    def retry(self, call: Callable[[], T]) -> T:
        """Return the result of `call`, trying again with backoff while the store is unavailable."""
        attempt = 0
        while True:
            try:
                return call()
            except UnavailableError as error:
                jitter = 0.5 + os.urandom(1)[0] / 510
                pause = min(_FIRST_PAUSE * 2 ** min(attempt, 10), _LONGEST_PAUSE) * jitter
                pause = max(pause, error.retry_after)
                attempt += 1
                spent = attempt >= _ATTEMPTS and not isinstance(error, ThrottledError)
                late = pause + _MARGIN >= self.remaining()
                # An outer retry must not start again what an inner one gave up on.
                if spent or late or isinstance(error, TLSError) or error in self._given_up:
                    self.final(error)
                    raise
                self.retries.append(error.restated())
            time.sleep(pause)

    def final(self, error: ConfigError) -> ConfigError:
        """Return the error, marked so that no `retry` tries again after it."""
        self._given_up.add(error)
        return error

    def lease(self, key: Hashable, issue: Callable[[], Any]) -> Any:
        """Return the data of the one `Lease` for `key`, calling `issue` if a new one is needed.

        Sources and reloads share it, and a poll that asks again renews or replaces it when due.
        """
        key = self._scoped(key)
        if key not in self.terms:
            self.terms[key] = self._shared.take_lease(self, key, issue)
        return self.terms[key].lease.data

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the one object for `key`, such as a client, calling `make` if there is none yet.

        Sources and reloads share it, a forked child gets its own, and its `close` is called last.
        """
        key, objects = self._scoped(key), self._shared.objects
        if key not in objects:
            with self._shared.locks.setdefault(key, threading.Lock()):
                if key not in objects:
                    objects[key] = made = make()
                    if self._shared.pool.closed and hasattr(made, "close"):
                        made.close()  # The load gave up on it, and has closed all the others.
        return cast(T, objects[key])

    @contextmanager
    def interruptible(self, stop: Callable[[], object]) -> Iterator[None]:
        """Have `stop` called, from another thread, if the request is given up on in this block."""
        self.job.interrupts.add(stop)
        try:
            self._require_time()
            yield
        finally:
            self.job.interrupts.discard(stop)

    @contextmanager
    def waiting_for(self, what: str) -> Iterator[None]:
        """Name what the block waits for, such as a login, for the error if time runs out in it."""
        self.awaited = what
        try:
            yield
        finally:
            self.awaited = ""

    def write_once(self, send: Callable[[], object], landed: Callable[[], bool]) -> None:
        """Send a write. If no clear answer comes, find out what became of it, and do not resend.

        `landed` tells whether the store has this write, and raises `ConflictError` for another.
        """
        try:
            send()
            return
        except TLSError:
            raise
        except UnavailableError as error:
            unclear = f"{error} The store did not confirm the write"
        try:
            if self.retry(landed):
                return
        except ConflictError:
            raise
        except ConfigError:
            raise UnavailableError(
                f"{unclear}, which may have happened. Reload, and look before writing again."
            ) from None
        raise UnavailableError(f"{unclear}, and was unchanged just afterwards.")

    def has_format(self, filename: str) -> bool:
        """Tell whether a file that a listing turned up is one to read. A sample is not."""
        source = self.source
        return bool(source.format or self._shared.formats.of_listed(filename, source.timeout))

    def format_of(self, filename: str) -> str:
        """Return the source's `format`, or else the one that a file's name calls for."""
        name = self.source.format or self._shared.formats.of_file(filename)
        if name is None or (self.source.path.endswith("*") and not self.has_format(filename)):
            raise InvalidSourceError(
                f"the name {filename!r} does not tell its format. "
                f"Set `format` on the source to one of: {', '.join(self._shared.formats.names())}."
            )
        return name

    def take(self, stream: Any, *, gzipped: bool = False) -> bytes:
        """Read a stream to its end, refusing it as soon as it passes the limit for a document."""
        chunks, size = [], 0
        while chunk := stream.read(65536):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BYTES:
                raise too_large()
            self._require_time()
        return self._unzipped(b"".join(chunks)) if gzipped else b"".join(chunks)

    def _scoped(self, key: Hashable) -> Hashable:
        try:
            hash(key)
        except TypeError:
            raise InvalidSourceError(
                "its backend gave `lease` or `shared` a `key` that is not hashable. "
                "Use a tuple, with no list or dict in it."
            ) from None
        # Plain keys, such as "client", would meet by chance between plugins. A class cannot.
        parts = key if isinstance(key, tuple) else (key,)
        return key if any(isinstance(part, type) for part in parts) else (self.owner, key)

    def _unzipped(self, data: bytes) -> bytes:
        import gzip
        import zlib

        try:
            return self.take(gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise ParseError("it is marked as gzip, but is not valid gzip.") from None

    def _require_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise no_answer(self.source.timeout)

    @cached_property
    def gate(self) -> Filtered:
        return Filtered.around(self.source, self._shared.case, self.view)


def no_answer(timeout: float, who: str = "", awaited: str = "") -> UnavailableError:
    whose = f" from {awaited}" if awaited else who and f" through {who}"
    return NoAnswerError(
        f"no answer within {timeout:g} s{whose}. "
        "Check its address and the network, or raise `timeout`."
    )
