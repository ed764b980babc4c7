"""Define the errors that confold raises. None of them ever holds a configuration value."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, ParamSpec, Self, TypeVar, cast

E = TypeVar("E", bound="ConfigError")
P = ParamSpec("P")
T = TypeVar("T")


class ConfigError(Exception):
    """Something went wrong; `reason` says what kind, `path` and `source` say where."""

    reason: ClassVar[str] = "invalid_source"

    def __init__(self, message: str = "", *, path: str | None = None, source: str | None = None):
        super().__init__(message)
        self.path = path
        self.source = source

    def __str__(self) -> str:
        # KeyError, a base of MissingError, would put the message in quotes.
        return str(self.args[0]) if self.args else ""

    def restated(self, message: str | None = None, *, source: str | None = None) -> Self:
        """Return a copy with no traceback and no chained exception, since both can hold values."""
        copy = _rebuild(type(self), str(self) if message is None else message)
        vars(copy).update(vars(self), source=source or self.source)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        # A plugin's subclass may have an `__init__` that takes something other than the message.
        return _rebuild, (type(self), str(self)), vars(self)


def _rebuild(kind: type[E], message: str) -> E:
    return kind.__new__(kind, message)


class MissingError(ConfigError, KeyError):
    """A path, a required leaf or a variable is absent."""

    reason = "missing"


class TypeMismatchError(ConfigError):
    """A value is not of the type that was asked for."""

    reason = "type_mismatch"

    def __init__(
        self,
        message: str = "",
        expected: str | None = None,
        actual: str | None = None,
        **where: Any,
    ):
        super().__init__(message, **where)
        self.expected, self.actual = expected, actual


class ParseError(ConfigError):
    """A document or a path is malformed, or ambiguous."""

    reason = "parse_error"


class ValidationFailedError(ConfigError):
    """The values do not fit a schema."""

    reason = "validation_failed"


class NotFoundError(ConfigError):
    """The store answered, and has no such file, object or secret."""

    reason = "not_found"


class DeniedError(ConfigError):
    """The store refused the credentials."""

    reason = "denied"


class NoCredentialsError(DeniedError):
    """There are no credentials to ask with. The store refused nothing, so a cache entry stays."""


class UnavailableError(ConfigError):
    """The store did not answer, or not properly. The request is tried a few more times."""

    reason = "unavailable"
    retry_after: float = 0
    """The seconds that the store asked to be left alone for."""


class ThrottledError(UnavailableError):
    """The store asked for fewer requests. The request is tried again until the timeout."""


class NoAnswerError(UnavailableError):
    """The request was given up on at its timeout, and may still be under way."""


class TLSError(UnavailableError):
    """The server could not be trusted. It is not tried again, and no cache stands in for it."""


class InvalidSourceError(ConfigError):
    """A source, pattern, manifest or plugin is set up wrongly."""

    reason = "invalid_source"


class LimitError(ConfigError):
    """A document is too large or too deep."""

    reason = "limit"


class ConflictError(ConfigError):
    """The target of a write changed since it was read."""

    reason = "conflict"


class ReadOnlyError(ConfigError):
    """A change has nowhere that it may be written."""

    reason = "read_only"


def unchained(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function's errors leave it with nothing chained to them.

    `raise ... from None` only hides the original, which stays reachable as `__context__`.
    """

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except ConfigError as error:
            failure = error.restated()
        raise failure

    return wrapper


def unknown(what: str, name: object, choices: Sequence[str]) -> InvalidSourceError:
    """Return the error for a name that is not among `choices`."""
    advice = f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."
    return InvalidSourceError(f"unknown {what} {name!r}. {advice}")


def pick(what: str, name: str, choices: Mapping[str, T]) -> T:
    """Return the choice called `name`, or raise an error that lists them all."""
    if name not in choices:
        raise unknown(what, name, list(choices))
    return choices[name]


def type_and_place(error: BaseException) -> str:
    """Return an exception's type and place. Its message is left out, as it may hold a value."""
    places: list[tuple[str | None, int | None]] = []
    frame = error.__traceback__
    while frame:
        places.append((frame.tb_frame.f_code.co_filename, frame.tb_lineno))
        frame = frame.tb_next
    if isinstance(error, SyntaxError):
        places.append((error.filename, error.lineno))
    # Frozen modules and generated code, such as a dataclass's, have no file to look in.
    shown = [f" at {file}:{line}" for file, line in places if file and not file.startswith("<")]
    module = f" for {error.name}" if isinstance(error, ImportError) and error.name else ""
    return f"{type(error).__name__}{module}{''.join(shown[-1:])}"


def all_good(results: Iterable[T | ConfigError], most: int | None = None) -> list[T]:
    """Return the results. If some are errors, raise the first, with the text of all or `most`."""
    results = list(results)
    if errors := [result for result in results if isinstance(result, ConfigError)]:
        texts = list(dict.fromkeys(map(str, errors)))
        if most and len(texts) > most:
            texts[most:] = [f"and {len(texts) - most:,} more."]
        raise errors[0].restated("\n".join(texts))
    return cast(list[T], results)


@contextmanager
def prefixed(words: str, **where: str) -> Iterator[None]:
    """Put `words` in front of an error from the block, and give it a `path` or a `source`."""
    try:
        yield
    except ConfigError as error:
        vars(error).update(where)
        raise error.restated(f"{words}: {error}") from None
