"""Keep the clients and logins that the sources of one load or `Store` share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from confold._sources.workers import MAX_IN_FLIGHT

T = TypeVar("T")


class Shared:
    def __init__(self) -> None:
        self.objects: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}
        self._slots: dict[str, threading.Semaphore] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.objects:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self.objects:
                    self.objects[key] = make()
        return cast(T, self.objects[key])

    def slots(self, scheme: str) -> threading.Semaphore:
        """Return the cap on requests in flight. It is per scheme, so that none starves another."""
        return self._slots.setdefault(scheme, threading.Semaphore(MAX_IN_FLIGHT))
