"""Run calls side by side on daemon threads, so that one that hangs never holds up the process."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MAX_IN_FLIGHT = 32
_STALL = 0.001


class Job(Generic[T]):
    """One call, and how it ended."""

    result: T

    def __init__(self, call: Callable[[], T]) -> None:
        self._call = call
        self.error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        try:
            self.result = self._call()
        except BaseException as error:  # Even SystemExit is the plugin's fault, to be reported.
            self.error = error
        self._running.release()

    def wait(self, deadline: float) -> bool:
        """Wait until the call ends or `time.monotonic()` passes `deadline`; tell which, once."""
        return self._running.acquire(timeout=max(0.0, deadline - time.monotonic()))


class _Worker(threading.Thread):
    def __init__(self, queue: deque[Job[Any]]) -> None:
        super().__init__(name="confold-fetch", daemon=True)
        self._queue = queue

    def run(self) -> None:
        while True:
            try:
                job = self._queue.popleft()
            except IndexError:
                return
            job.run()


def start(jobs: Sequence[Job[T]], *, maybe_quick: bool = False) -> Callable[[], None]:
    """Start the jobs, in order. Return a function that cancels those that have not begun.

    Threads only slow down jobs that wait for nothing, such as reading local files. So jobs that
    are `maybe_quick` share one thread until one of them stalls.
    """
    queue: deque[Job[Any]] = deque(jobs)
    for count in range(MAX_IN_FLIGHT):
        if not queue:
            break
        worker = _Worker(queue)
        worker.start()
        waiting = len(jobs) + 1
        while maybe_quick and not count and 0 < len(queue) < waiting:
            waiting = len(queue)
            worker.join(_STALL)
    return queue.clear


def mute(libraries: Collection[str]) -> None:
    """Drop what these libraries log from confold's threads; the program's own use still logs."""
    import logging

    # A logger's filter does not see its children's records, so each child needs its own.
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in libraries:
            logging.getLogger(name).addFilter(_is_not_ours)


def _is_not_ours(record: object) -> bool:
    return not isinstance(threading.current_thread(), _Worker)
