"""Tell whether a load reads a file, so that no output replaces it."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from confold._pipeline.load import Snapshot
from confold._runtime.backend import reads_files
from confold._spec.source import Source


def same_file(one: str, other: str) -> bool:
    """Either may be a link or absent, and `one` may be `-` for standard input."""
    with suppress(OSError):
        return os.path.samestat(os.stat(0 if one == "-" else one), os.stat(other))
    return os.path.realpath(one) == os.path.realpath(other)


def source_of(file: str, snapshot: Snapshot) -> Source | None:
    """Return a source that read the file, or would if it were there and in view."""
    for parsed in snapshot.made_from:
        source, backend = parsed.source, parsed.reading.backend
        if source.url == "-" and same_file("-", file):
            return source
        if reads_files(backend):
            path = os.path.join(source.base, os.path.expanduser(source.path))
            parts = [*Path(path).parts, *(["**"] if os.path.isdir(path) else [])]
            found = _places(".", parts, Path(os.path.realpath(file)), os.path.isdir(path), set())
            if any(same_file(one, file) for one in found):
                return source
    return None


def _places(
    folder: str, parts: Sequence[str], file: Path, hidden: bool, seen: set[tuple[str, int]]
) -> Iterator[str]:
    """Yield what a source's glob would match if `file` were there. `hidden` names may count."""
    if not parts:
        yield folder
        return
    part, rest, real = parts[0], parts[1:], os.path.realpath(folder)
    if (real, len(parts)) in seen:  # Links can make a loop.
        return
    seen.add((real, len(parts)))
    names = [part]
    if glob.has_magic(part) and not os.path.lexists(os.path.join(folder, part)):
        names = [file.name] if str(file.parent) == real else []
        with suppress(OSError):
            names += os.listdir(folder)
        shown = (one for one in names if hidden or part[0] == "." or one[0] != ".")
        names = [one for one in shown if fnmatchcase(_lower_suffix(one), _lower_suffix(part))]
    if part == "**" and rest:
        yield from _places(folder, rest, file, hidden, seen)
    for path in (os.path.join(folder, name) for name in names):
        deeper = part == "**" and (rest or os.path.isdir(path))
        if not (deeper and Path(real).is_relative_to(os.path.realpath(path))):  # A link upwards.
            yield from _places(path, parts if deeper else rest, file, hidden, seen)


def _lower_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem + suffix.lower()
