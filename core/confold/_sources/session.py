"""Call the backends of many sources side by side, each under its own timeout."""

import os
import time
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from confold._errors import ConfigError, InvalidSourceError, unknown
from confold._sources.backend import Backend, offers
from confold._sources.faults import outcome
from confold._sources.plugins import BACKENDS, Plugin, Registry
from confold._sources.request import Request
from confold._sources.shared import Shared
from confold._sources.source import Source
from confold._sources.workers import Job, mute, start
from confold._tree.paths import Case

T = TypeVar("T")

_CLOSE_TIMEOUT = 1.0


class Session:
    """The backends, clients and logins of one load or `Store`."""

    def __init__(self, case: Case, plugins: Mapping[str, object] | None = None) -> None:
        self.case = case
        self.registry = Registry(plugins)
        self.busy: set[str] = set()
        """The names of the sources that are being waited for."""
        self._forget()

    def call(
        self, sources: Sequence[Source], action: Callable[[Backend, Request], T]
    ) -> list[T | ConfigError]:
        """Run `action` for each source, and return each one's result or error."""
        if self._process != os.getpid():
            self._forget()
        # One at a time: importing two SDKs that share a dependency from two threads can deadlock.
        plugins = [self._plugin(source) for source in sources]
        requests = [Request(source, self.case, self.registry, self._shared) for source in sources]
        jobs = [
            Job(partial(self._run, action, *pair)) for pair in zip(plugins, requests, strict=True)
        ]
        cancel = start(jobs, maybe_quick=True)
        try:
            return [
                outcome(
                    job, request.deadline, request.source.timeout, partial(_who, plugin, request)
                )
                for job, plugin, request in zip(jobs, plugins, requests, strict=True)
            ]
        finally:
            cancel()

    def backend(self, source: Source) -> Backend:
        """Return the backend of a source that was called, or a blank one if it never got any."""
        return self._backends.get(source) or Backend()

    def keep_only(self, sources: Container[Source]) -> None:
        """Close the backends of all other sources, which will not be read again."""
        unused = [source for source in list(self._backends) if source not in sources]
        _close([self._backends.pop(source) for source in unused])

    def close(self) -> None:
        """Close every backend and client."""
        if self._process == os.getpid():
            _close([*self._backends.values(), *self._shared.objects.values()])
        self._forget()

    def _forget(self) -> None:
        # After a fork the parent still uses the old connections, so they are left as they are.
        self._process = os.getpid()
        self._backends: dict[Source, Backend] = {}
        self._shared = Shared()

    def _plugin(self, source: Source) -> Plugin | ConfigError:
        if (backend := source.backend) is not None:
            return Plugin(lambda source: backend, lambda: f"the backend {type(backend).__name__}")
        try:
            return self.registry.plugin(BACKENDS, source.scheme, source.timeout)
        except ConfigError as error:
            return error

    def _run(
        self,
        action: Callable[[Backend, Request], T],
        plugin: Plugin | ConfigError,
        request: Request,
    ) -> T:
        if isinstance(plugin, ConfigError):
            raise plugin
        source = request.source
        backend = self._backends.get(source)
        if backend is None:
            backend = self._backends[source] = _create(plugin, source)
        if backend.loggers:
            mute(backend.loggers)
        request.who = plugin.who
        request.names = source.names or backend.names
        self.busy.add(source.name)
        try:
            return action(backend, request)
        finally:
            self.busy.discard(source.name)


def _close(holders: Sequence[Any]) -> None:
    """Close whatever can be closed. One that fails or hangs changes nothing."""
    jobs = [
        Job(holder.close)
        for holder in holders
        if (offers(holder, "close") if isinstance(holder, Backend) else hasattr(holder, "close"))
    ]
    start(jobs)
    deadline = time.monotonic() + _CLOSE_TIMEOUT
    for job in jobs:
        job.wait(deadline)


def _create(plugin: Plugin, source: Source) -> Backend:
    backend = plugin.hook(source=source)
    if not isinstance(backend, Backend):
        raise InvalidSourceError(
            f"{plugin.who()} returned a {type(backend).__name__}, not a confold.Backend instance."
        )
    for name in source.options:
        if backend.known_options is not None and name not in backend.known_options:
            raise unknown("option", name, sorted(backend.known_options))
    return backend


def _who(plugin: Plugin | ConfigError, request: Request) -> str:
    return plugin.who() if isinstance(plugin, Plugin) else request.source.name
