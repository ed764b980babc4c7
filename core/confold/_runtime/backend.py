"""Define what a backend is, and what it hands to the core."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from confold._errors import InvalidSourceError, unknown
from confold._runtime.request import Request
from confold._spec.source import Reader, Source
from confold._tree.leaves import Names
from confold._tree.values import BOOLEANS

if TYPE_CHECKING:
    from confold._runtime.rights import Rights

_EXPECTED = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    Path: "a path",
}


class Decrypted(NamedTuple):
    """The plain text of an encrypted document."""

    data: bytes
    visible: bytes = b""
    """What can be read of the document without a key. Any value that is not the same is secret."""
    format: str | None = None
    """The format of `data`, if that is not the document's own."""

    def __repr__(self) -> str:
        return "Decrypted(...)"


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
    whole: bool = False
    """A reload takes it even if it has become empty, as it should one plain value of a tree."""
    decrypted: Decrypted | None = None
    """The core's own note: the plain text, if the source has `decrypt`."""
    names: Names | None = None
    """How its own keys are read, where that differs from the rest of its source."""
    verbatim: bool = False
    """It was fetched from elsewhere for the source, whose `expand` does not apply to it."""

    def __repr__(self) -> str:
        return f"Document(path={self.path}, location={self.location!r}, version={self.version!r})"


class Backend(Reader):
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
    """The options it takes, as names or as a mapping of each to its type. None is any."""
    shown_options: Collection[str] = ()
    """The options of its URL's query that the source's name may show."""
    own_query: bool = False
    """Its URL's query and fragment are for its server: they set no options, and are never shown."""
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
    scope: str = ""
    """What it reads, as a glob that is the same however it is reached. By default, its path."""
    environment: bool = False
    """Each location is a variable, which `exec` does not pass on if a filter held it back."""
    loggers: Collection[str] = ()
    """Libraries whose log records could hold a value, and are dropped during its requests."""

    def read(self, request: Request) -> Mapping[str, Any] | Document | Iterable[Document]:
        """Return everything the source holds, or raise. Never return a part."""
        raise NotImplementedError

    def changed(self, request: Request, documents: Sequence[Document]) -> bool:
        """Tell cheaply whether `read` might no longer return `documents`.

        Without it, each poll reads again, and the core compares.
        """
        return True

    def wait_for_change(self, request: Request, documents: Sequence[Document]) -> bool:
        """Block until the source may differ from `documents`, and return True.

        Return False shortly before `request.remaining()`, about a minute, is spent. Only a watch
        calls this, beside the source's other calls, and ends it through `request.interruptible`.
        `documents` is empty if the source is optional and absent.
        """
        raise NotImplementedError

    def write(self, request: Request, document: Document, data: Any) -> None:
        """Replace the data of a document that `read` returned, in one step.

        Raise `ConflictError` if it changed since. If `document.data` is None, it is the one that
        `blank` returned, and must not exist yet. The core never retries a write.
        """
        raise NotImplementedError

    def check_write(self, request: Request, document: Document, data: Any) -> None:
        """Raise what `write` is already known to raise, so that no plan is left half written."""

    def blank(self, request: Request, path: tuple[str, ...]) -> Document | None:
        """Return a document with no data that `write` can create, to hold the key at `path`.

        The core asks when no document that was read is a home for a new key.
        """
        return None

    def rights(self, request: Request) -> "Rights | None":
        """Return what `read` needs of the store, for `confold policy`.

        It contacts nothing, and neither it nor the constructor may need credentials or an address.
        """
        return None

    def store_options_for(self, path: str) -> Collection[str]:
        """Return those of `store_options` that also hold for a reference to `path`."""
        return self.store_options

    def close(self) -> None:
        """Release what the backend holds."""

    def options_of(self, source: Source) -> dict[str, Any]:
        """Return the options that a source gives, each as the type in `known_options`."""
        if not (source.query or source.stated_options):
            return {}
        if not self.own_query and len(dict(source.query)) < len(source.query):
            raise InvalidSourceError("its URL gives an option twice. Remove one.")
        given = source.stated_options if self.own_query else source.options
        known = given.keys() if self.known_options is None else self.known_options
        for name in given.keys() - known:
            raise unknown("option", name, sorted(known))
        types = known if isinstance(known, Mapping) else dict.fromkeys(known, object)
        return {k: _option(k, v, types[k], source) for k, v in given.items() if v is not None}


class Given(Backend):
    """Reads what the program already has."""

    known_options = ()

    def __init__(self, data: Any, untyped: bool = False, names: Names | None = None) -> None:
        self._data, self.untyped, self.names = data, untyped, names

    def read(self, request: Request) -> Any:
        return self._data


def offers(backend: Backend, method: str) -> bool:
    """Tell whether `backend` has its own version of an optional method."""
    return getattr(type(backend), method) is not getattr(Backend, method)


def reads_files(backend: Backend) -> bool:
    """Tell whether a backend reads the files at its source's path."""
    return bool(backend.local and backend.scope)


def reads_variables(backend: Backend) -> bool:
    """Tell whether a backend reads this process's variables, with a prefix or without."""
    return backend.environment or (backend.local and backend.names == "env" and not backend.scope)


def _option(name: str, value: Any, kind: Any, source: Source) -> Any:
    """Return an option as its type: a class, or a tuple of choices. A URL can only give text."""
    if not isinstance(kind, type | tuple):
        raise InvalidSourceError(f"its backend declares `{name}` as neither a class nor a tuple.")
    # Empty text is refused, since falling back on the default could mean another store.
    text = str(value) if isinstance(value, str | int | Path) and type(value) is not bool else ""
    with suppress(KeyError, ValueError):
        if isinstance(kind, tuple):
            return {str(choice): choice for choice in kind}[text]
        if kind is bool:
            return BOOLEANS[str(value).lower()]
        if kind is Path and text:
            return Path(os.path.normpath(os.path.join(source.folder, os.path.expanduser(text))))
        if kind is float and isinstance(value, float):
            return value
        if kind in (str, int, float) and text:
            return kind(text)
        if kind not in _EXPECTED and isinstance(value, kind):
            return value
    if isinstance(kind, tuple):
        expected = f"one of: {', '.join(map(str, kind))}"
    else:
        expected = _EXPECTED.get(kind) or f"a {kind.__name__}, given from Python"
    raise InvalidSourceError(f"the option `{name}` must be {expected}.")
