"""Refuse a value that a format cannot hold."""

from collections.abc import Callable
from typing import Any, TypeVar

from confold._errors import TypeMismatchError
from confold._tree.paths import Segment, format_path

T = TypeVar("T")


class UnwritableError(Exception):
    """Says what cannot be written, such as `null`. It gains its path on the way up."""

    def __init__(self, what: str, *path: Segment) -> None:
        super().__init__(what)
        self.path = path

    def beneath(self, *keys: Segment) -> "UnwritableError":
        return UnwritableError(str(self), *keys, *self.path)

    def explained(self, format_name: str, advice: str) -> TypeMismatchError:
        path = format_path(self.path)
        return TypeMismatchError(
            f"cannot write {path or 'that'} as {format_name}, which cannot hold {self}. {advice}",
            path=path or None,
        )


def require_unicode(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UnwritableError("text that is not valid Unicode") from None
    return text


def each(function: Callable[[Any, Any], T], value: list[Any] | dict[str, Any]) -> list[T]:
    """Call `function` with each key or index and its item, noting which one is unwritable."""
    results = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            results.append(function(key, item))
        except UnwritableError as error:
            raise error.beneath(key) from None
    return results
