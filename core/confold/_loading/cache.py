"""Keep what a source last supplied on disk, encrypted, to stand in for it during an outage."""

import hmac
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from confold._errors import (
    ConfigError,
    DeniedError,
    InvalidSourceError,
    NotFoundError,
    TLSError,
    UnavailableError,
)
from confold._loading import cache_entries
from confold._loading.reading import Reading
from confold._result.folded import Folded
from confold._sources.session import Session
from confold._sources.source import Source
from confold.files import replace_file

try:
    from cryptography.fernet import Fernet, InvalidToken
except ImportError:
    raise InvalidSourceError(
        'the `cache` setting needs cryptography. Install confold with the "cache" extra.'
    ) from None

KEY_VARIABLE = "CONFOLD_CACHE_KEY"
_CLOCK_SKEW = 60
_RENEW_AFTER = 0.1
"""The part of an entry's life after which a poll that finds no change stamps it afresh."""

_log = logging.getLogger("confold")


class Cache:
    def __init__(self, session: Session, sources: Sequence[Source]) -> None:
        self._session = session
        self._sources = sources
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._fernet = _fernet(self._key)
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = os.environ.get("CONFOLD_CACHE_DIR") or os.path.join(home, "confold")
        self._folder = os.path.abspath(folder)
        self._start = os.getcwd()
        self._saved: dict[Source, tuple[object, bytes, float]] = {}
        """For each source, the parts last saved, their entry, and when."""
        self._standing_in: set[Source] = set()

    def review(self, source: Source, result: Reading | ConfigError) -> Reading | ConfigError:
        """Return the result of a fetch, or the cache's reading in place of an outage."""
        if not source.cache:
            return result
        if isinstance(result, UnavailableError) and not isinstance(result, TLSError):
            return self._restore(source, result) or result
        self._standing_in.discard(source)
        if isinstance(result, DeniedError | NotFoundError) or getattr(result, "absent", False):
            self._saved.pop(source, None)
            with suppress(OSError):
                os.unlink(self._path(source))
        elif isinstance(result, Reading) and source in self._saved:
            parts, entry, when = self._saved[source]
            if parts is result.parts and time.time() - when > source.cache * _RENEW_AFTER:
                self._store(source, parts, entry, time.time())
        return result

    def save(self, readings: Sequence[Reading], whole: Folded) -> None:
        """Save what each cached source supplied to a result, unless that is saved already."""
        for position, reading in enumerate(readings):
            source = reading.source
            known = source in self._saved and self._saved[source][0] is reading.parts
            if source.cache and not (known or reading.stale or reading.absent):
                held = [one.leaf for one in whole.held_by(position)]
                passed = whole.supplied_by(position)
                entry = cache_entries.encode(self._owner(source), reading.parts, passed, held)
                self._store(source, reading.parts, entry, time.time())

    def _store(self, source: Source, parts: object, entry: bytes, now: float) -> None:
        self._saved[source] = parts, entry, now
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            replace_file(self._path(source), self._fernet.encrypt(entry), 0o600)
        except OSError as error:
            _log.warning("cannot cache %s in %s: %s.", source.name, self._folder, error.strerror)

    def _restore(self, source: Source, outage: ConfigError) -> Reading | None:
        try:
            with open(self._path(source), "rb") as file:
                token = file.read()
            entry = self._fernet.decrypt(token)
            age = time.time() - self._fernet.extract_timestamp(token)
            position = self._sources.index(source)
            parts = cache_entries.decode(entry, self._owner(source), source.name, position)
        except (OSError, InvalidToken, ValueError, LookupError, TypeError):
            return None
        if parts is None or not -_CLOCK_SKEW <= age <= (source.cache or 0):
            return None
        if source not in self._standing_in:
            self._standing_in.add(source)
            _log.warning("%s Using its cache, which is %d s old.", outage, age)
        documents = [part.document for part in parts]
        return Reading(source, self._session.backend(source), documents, parts=parts, stale=True)

    def _path(self, source: Source) -> str:
        return os.path.join(self._folder, self._owner(source))

    def _owner(self, source: Source) -> str:
        """Return a keyed hash of all that decides what a source supplies."""
        rules = [
            (rule.allow and [p.text for p in rule.allow], [p.text for p in rule.deny])
            for rule in source.rules
        ]
        backend = self._session.backend(source)
        facts = (
            source.url or source.name,
            os.path.normpath(os.path.join(self._start, source.base)) if backend.local else "",
            backend.address,
            sorted(source.options.items()),
            rules,
            (source.at, source.names, source.prefix, source.secret, source.expand),
            (source.format, source.encoding, source.document, self._session.case),
        )
        return hmac.new(self._key.encode(), ascii(facts).encode(), "sha256").hexdigest()


def _fernet(key: str) -> Fernet:
    with suppress(ValueError):
        return Fernet(key)
    raise InvalidSourceError(
        f"the `cache` setting needs a Fernet key in {KEY_VARIABLE}. "
        "Make one with: openssl rand -base64 32 | tr +/ -_"
    )
