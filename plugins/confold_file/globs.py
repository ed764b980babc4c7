"""List the files that a glob matches."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase


def matches(pattern: str, root: str) -> list[str]:
    """Return the files that `pattern` matches from `root`, in name order.

    Unlike `glob.glob`, this raises for a folder that may not be listed: taking it for an empty
    one would let a lower layer win unnoticed.
    """
    start = os.sep if os.path.isabs(pattern) else ""
    found = set(_walk(root, start, [part for part in pattern.split("/") if part]))
    return sorted(name for name in found if _is_file(os.path.join(root, name)))


def _walk(root: str, prefix: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        yield prefix
        return
    part, rest = parts[0], parts[1:]
    literal = os.path.join(prefix, part)
    if not glob.has_magic(part) or os.path.lexists(os.path.join(root, literal)):
        yield from _walk(root, literal, rest)
        return
    if part == "**":
        yield from _walk(root, prefix, rest or ["*"])
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        os.scandir(os.path.join(root, prefix)) as entries,
    ):
        for entry in entries:
            path = os.path.join(prefix, entry.name)
            if entry.name.startswith(".") and not part.startswith("."):
                continue
            if part == "**" and entry.is_dir(follow_symlinks=False):
                yield from _walk(root, path, parts)
            elif part != "**" and fnmatchcase(_lower_extension(entry.name), _lower_extension(part)):
                yield from _walk(root, path, rest)


def _lower_extension(name: str) -> str:
    stem, extension = os.path.splitext(name)
    return stem + extension.lower()


def _is_file(path: str) -> bool:
    try:
        return not stat.S_ISDIR(os.stat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False
