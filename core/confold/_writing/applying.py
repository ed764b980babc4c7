"""Write a plan to its backends."""

from collections.abc import Sequence

from confold._errors import ConfigError
from confold._sources.backend import Backend
from confold._sources.request import Request
from confold._sources.session import Session
from confold._sources.source import Source
from confold._writing.plan import Plan, Write


def check_writes(writes: Sequence[Write], session: Session) -> None:
    """Let each backend refuse now what it would refuse later."""
    for write in writes:
        if error := _call("check_write", write, session):
            raise error


def write_plan(plan: Plan, session: Session) -> tuple[list[Source], ConfigError | None]:
    """Write each document in turn. Return the sources written, and the error that stopped it."""
    done: list[Write] = []
    error = None
    for write in plan._writes:
        if error := _call("write", write, session):
            break
        done.append(write)
    if error and done:
        error = error.restated(f"{error} Already written: {', '.join(map(repr, done))}.")
    return [write.source for write in done], error


def _call(method: str, write: Write, session: Session) -> ConfigError | None:
    def call(backend: Backend, request: Request) -> None:
        getattr(backend, method)(request, write.document, write.data)

    [error] = session.call([write.source], call)
    return error and error.restated(f"cannot write {write!r}: {error}", source=write.source.name)
