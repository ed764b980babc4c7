"""Write a plan to its backends."""

from confold._errors import ConfigError
from confold._sources.backend import Backend
from confold._sources.request import Request
from confold._sources.session import Session
from confold._sources.source import Source
from confold._writing.plan import Plan, Write


def write_plan(plan: Plan, session: Session) -> tuple[list[Source], ConfigError | None]:
    """Write each document in turn. Return the sources written, and the error that stopped it."""
    done: list[Write] = []
    failure = None
    for write in plan._writes:
        if error := _write(write, session):
            note = f" Already written: {', '.join(map(repr, done))}." if done else ""
            message = f"cannot write {write!r}: {error}{note}"
            failure = error.restated(message, source=write.source.name)
            break
        done.append(write)
    return [write.source for write in done], failure


def _write(write: Write, session: Session) -> ConfigError | None:
    def call(backend: Backend, request: Request) -> None:
        backend.write(request, write.document, write.data)

    return session.call([write.source], call)[0]
