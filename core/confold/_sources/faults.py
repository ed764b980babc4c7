"""Report what a plugin did wrong, without repeating anything that it said."""

import time
from collections.abc import Callable
from typing import TypeVar

from confold._errors import ConfigError, InvalidSourceError, UnavailableError
from confold._sources.workers import Job, start

T = TypeVar("T")


def outcome(
    job: Job[T], deadline: float, timeout: float, who: Callable[[], str]
) -> T | ConfigError:
    """Wait for a backend's job, and return its result or an error that is safe to show."""
    return _result(job, who) if job.wait(deadline) else no_answer(timeout, who())


def guarded(call: Callable[[], T], timeout: float, who: Callable[[], str]) -> T:
    """Return the result of a plugin's code, which may raise anything or never return."""
    job = Job(call)
    start([job])
    if not job.wait(time.monotonic() + timeout):
        raise InvalidSourceError(
            f"{who()} did not finish within {timeout:g} s. "
            "Raise `timeout`, or report it to its authors."
        )
    result = _result(job, who)
    if isinstance(result, ConfigError):
        raise result
    return result


def no_answer(timeout: float, who: str = "") -> UnavailableError:
    return UnavailableError(
        f"no answer within {timeout:g} s{who and f' through {who}'}. "
        "Check its address and the network, or raise `timeout`."
    )


def describe(error: BaseException) -> str:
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


def _result(job: Job[T], who: Callable[[], str]) -> T | ConfigError:
    if job.error is None:
        return job.result
    if isinstance(job.error, ConfigError):
        return job.error.restated()
    return InvalidSourceError(f"{who()} raised {describe(job.error)}. Report it to its authors.")
