"""Parse patterns: paths whose segments may be `*` or, last, `**`."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from confold._errors import InvalidSourceError
from confold._tree.paths import Keys, format_path, scan, unescape, without_escapes

Patterns = str | Iterable[str]


class Wild(Enum):
    ONE = "*"
    MANY = "**"


class Pattern(NamedTuple):
    text: str
    segments: tuple[str | Wild, ...]


def parse_patterns(patterns: Patterns) -> tuple[Pattern, ...]:
    """Parse a list of patterns, or a bare string that is one."""
    if isinstance(patterns, str | dict) or not isinstance(patterns, Iterable):
        return (parse_pattern(patterns),)
    return tuple(map(parse_pattern, patterns))


def parse_pattern(text: object) -> Pattern:
    if not isinstance(text, str):
        raise InvalidSourceError('a pattern must be text, such as "db.**". Put it in quotes.')
    if "," in without_escapes(text):
        raise _invalid(text, r"it has a comma. Give several patterns as a list, or write \,")
    steps = list(scan(text))
    segments: list[str | Wild] = []
    for position, (key, indices) in enumerate(steps, 1):
        last = position == len(steps)
        if indices and not (last and indices == ["*"]):
            whole = ".".join(key for key, _ in steps[:position])
            raise _invalid(text, f"a list is one leaf, so it takes no index. Write {whole}")
        if key == "**" and not last:
            raise _invalid(text, "** can only come last. Write one * for each level")
        if key in ("*", "**"):
            segments.append(Wild(key))
        elif "*" in without_escapes(key):
            raise _invalid(text, r"* stands for a whole key. Write the full key, * alone, or \*")
        else:
            segments.append(unescape(key))
    return Pattern(text, tuple(segments))


def require_reach(pattern: Pattern, at: Keys, *, wide: bool) -> None:
    """Refuse a pattern that no leaf mounted under `at` could match.

    A `wide` pattern that ends in a name also covers everything beneath that name.
    """
    segments = pattern.segments
    agrees = all(
        isinstance(segment, Wild) or segment.lower() == key.lower()
        for segment, key in zip(segments, at, strict=False)
    )
    runs_on = segments[-1] is Wild.MANY or (wide and isinstance(segments[-1], str))
    if not agrees or (len(segments) < len(at) and not runs_on):
        mount = format_path(at)
        raise _invalid(
            pattern.text,
            f"it cannot match beneath `at: {mount}`, since patterns see whole paths. "
            f"Write {mount}.{'**' if agrees else pattern.text}",
        )


def _invalid(text: str, problem: str) -> InvalidSourceError:
    return InvalidSourceError(f"invalid pattern {text!r}: {problem}.")
