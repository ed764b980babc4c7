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
    """Wait for a job, and return its result or an error that is safe to show."""
    if not job.wait(deadline):
        return no_answer(timeout)
    if job.error is None:
        return job.result
    if isinstance(job.error, ConfigError):
        return job.error.restated()
    return InvalidSourceError(f"{who()} raised {describe(job.error)}. Report it to its authors.")


def guarded(call: Callable[[], T], timeout: float, who: Callable[[], str]) -> T:
    """Return the result of a plugin's code, which may raise anything or never return."""
    job = Job(call)
    start([job])
    result = outcome(job, time.monotonic() + timeout, timeout, who)
    if isinstance(result, UnavailableError):
        raise InvalidSourceError(f"{who()} did not finish within {timeout:g} s.")
    if isinstance(result, ConfigError):
        raise result
    return result


def no_answer(timeout: float) -> UnavailableError:
    return UnavailableError(
        f"no answer within {timeout:g} s. Check its address and the network, or raise `timeout`."
    )


def describe(error: BaseException) -> str:
    """Return an exception's type and place. Its message is left out, as it may hold a value."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else ""
    module = f" for {error.name}" if isinstance(error, ImportError) and error.name else ""
    return f"{type(error).__name__}{module}{place}"
