"""Define what a backend is, and what it hands to the core."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

from confold._tree.leaves import Names

if TYPE_CHECKING:
    from confold._sources.request import Request

hookimpl = pluggy.HookimplMarker("confold")


class Document(NamedTuple):
    """One file, object, secret or variable.

    Documents with no `path` are each a layer, in order. Those with one are the entries of a
    tree, and are a single layer together.
    """

    data: Any
    """Plain data or, with a `format`, the bytes for the core to parse."""
    path: tuple[str, ...] = ()
    """The keys to put it under."""
    format: str | None = None
    location: str | None = None
    """What origins call it."""
    version: str | int | None = None
    secret: bool = False
    state: Any = None
    """The backend's own note, which it gets back in `changed` and `write`."""

    def __repr__(self) -> str:
        return f"Document(path={self.path}, location={self.location!r}, version={self.version!r})"


class Backend:
    """Fetches from one source. Only `read` is required.

    Its methods run on the core's threads, under the source's timeout. They raise `NotFoundError`,
    `DeniedError` or `UnavailableError`, with a message that holds no value.
    """

    secret: bool = False
    """Everything it reads is secret, unless the source says `secret: false`."""
    untyped: bool = False
    """Its store keeps only text, which takes the type of the value that it overrides."""
    names: Names | None = None
    """How its keys are read, unless the source says."""
    known_options: Collection[str] | None = None
    """The options it takes; any other is an error. None leaves the check to the backend."""
    store_options: Collection[str] = ()
    """The options that say how to reach the store, which `${secret:...}` references borrow."""
    references: bool = False
    """`${secret:...}` may read from it although not everything in it is `secret`."""
    writable: bool = False
    """Its `write` may be used even if the source does not say `writable: true`."""
    local: bool = False
    """It reads this machine's files: a watch polls it often, and waits for a change to settle."""
    address: str = ""
    """Which server it reads, if its URL and options do not say. A cache entry belongs to one."""
    loggers: Collection[str] = ()
    """Libraries whose log records could hold a value, and are dropped during its requests."""

    def read(self, request: "Request") -> Mapping[str, Any] | Document | Iterable[Document]:
        """Return everything the source holds, or raise. Never return a part."""
        raise NotImplementedError

    def changed(self, request: "Request", documents: Sequence[Document]) -> bool:
        """Tell cheaply whether `read` might no longer return `documents`.

        Without it, each poll reads again, and the core compares.
        """
        return True

    def write(self, request: "Request", document: Document, data: Any) -> None:
        """Replace the data of a document that `read` returned, in one step.

        Raise `ConflictError` if it changed since. If `document.data` is None, it is the one that
        `blank` returned, and must not exist yet. The core never retries a write.
        """
        raise NotImplementedError

    def check_write(self, request: "Request", document: Document, data: Any) -> None:
        """Raise what `write` is already known to raise, so that no plan is left half written."""

    def blank(self, request: "Request", path: tuple[str, ...]) -> Document | None:
        """Return a document with no data that `write` can create, to hold the key at `path`.

        The core asks when no document that was read is a home for a new key.
        """
        return None

    def close(self) -> None:
        """Release what the backend holds."""


def offers(backend: Backend, method: str) -> bool:
    """Tell whether `backend` has its own version of an optional method."""
    return getattr(type(backend), method) is not getattr(Backend, method)
