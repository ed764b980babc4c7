"""Run calls side by side on daemon threads, so that one that hangs never holds up the process."""

import _thread
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MAX_IN_FLIGHT = 32
_STALL = 0.002

_this_thread = threading.local()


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


def start(jobs: Sequence[Job[T]], *, maybe_quick: bool = False) -> Callable[[], None]:
    """Start the jobs, in order. Return a function that cancels those that have not begun.

    Threads only slow down jobs that wait for nothing, such as reading local files. So jobs that
    are `maybe_quick` share one thread until one of them stalls.
    """
    queue: deque[Job[Any]] = deque(jobs)
    for count in range(min(len(jobs), MAX_IN_FLIGHT)):
        if not queue:
            break
        worker = Job(partial(_work, queue))
        # `threading.Thread` waits for each thread to report back, which doubles its cost.
        _thread.start_new_thread(worker.run, ())
        if maybe_quick and count == 0 and len(jobs) > 1:
            _wait_until_stalled(worker, queue)
    return queue.clear


def _wait_until_stalled(worker: Job[None], queue: deque[Job[Any]]) -> None:
    """Wait for as long as there are jobs in the queue and the worker keeps taking them."""
    while waiting := len(queue):
        worker.wait(time.monotonic() + _STALL)
        if len(queue) == waiting:
            return


def _work(queue: deque[Job[Any]]) -> None:
    _this_thread.is_ours = True
    with suppress(IndexError):  # The queue is empty. A job's own errors never get this far.
        while True:
            queue.popleft().run()


def mute(libraries: Collection[str]) -> None:
    """Drop what these libraries log from confold's threads; the program's own use still logs."""
    import logging

    # A logger's filter does not see its children's records, so each child needs its own.
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in libraries:
            logging.getLogger(name).addFilter(_is_not_ours)


def _is_not_ours(record: object) -> bool:
    return not getattr(_this_thread, "is_ours", False)
