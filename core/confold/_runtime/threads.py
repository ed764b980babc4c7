"""Run calls side by side on daemon threads, so that one that hangs never holds up the process."""

import contextvars
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MAX_IN_LANE = 48
MAX_THREADS = 2 * MAX_IN_LANE


class Job(Generic[T]):
    """One call, and how it ended. Its clock starts when it does, not while it waits its turn."""

    result: T

    def __init__(self, call: Callable[[], T], timeout: float, lane: str = "") -> None:
        self.timeout = timeout
        self.lane = lane
        """Jobs of one lane share a limit, so that a slow kind of store starves no other."""
        self.deadline = math.inf
        self.error: BaseException | None = None
        self.ended = self.late = False
        self.interrupts: set[Callable[[], object]] = set()
        """What to call, if it is given up on, to make it stop."""
        self.behind: deque[Job[Any]] = deque()
        """The jobs that wait for it to end, to be late, or to let them go."""
        self._call = call
        self._context = contextvars.copy_context()

    def run(self) -> None:
        try:
            self.result = self._context.run(self._call)
        except BaseException as error:  # Even SystemExit is the plugin's fault, to be reported.
            self.error = error

    def give_up(self) -> None:
        self.late, self.deadline = True, min(self.deadline, time.monotonic())
        for interrupt in list(self.interrupts):
            with suppress(Exception):
                interrupt()


class Pool:
    """The threads of one load or `Store`. A thread ends as soon as no job is waiting for it.

    Whoever waits for jobs also starts their threads and keeps their time.
    """

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting: defaultdict[str, deque[Job[Any]]] = defaultdict(deque)
        self._running: set[Job[Any]] = set()
        """A job that was given up on leaves this set, so that it does not count against limits."""
        self._in_lane: defaultdict[str, int] = defaultdict(int)

    def run(self, jobs: Sequence[Job[Any]], *, together: bool = False) -> None:
        """Return when each job has ended or is late. `together`, none starts after one is late.

        They run one after another on one thread, until one of them is spread or is late.
        """
        behind = deque(jobs)
        for job in jobs:
            job.behind = behind
        with self._lock:
            self._let_go(behind, 1)
        try:
            for job in jobs:
                self._wait_for(job)
                if together and job.late:
                    break
        finally:
            self._give_up(jobs)

    def spread(self, job: Job[Any]) -> None:
        """Start the jobs behind one that is about to wait for something slow."""
        if job.behind:
            with self._lock:
                self._let_go(job.behind, len(job.behind))
                self._changed.notify_all()

    def offer(self, job: Job[Any]) -> bool:
        """Start a job if a thread is free for it now, and tell whether one was."""
        with self._lock:
            if self._waiting[job.lane] or not self._has_room(job.lane):
                return False
            self._begin(job)
        if not (started := self._start_thread(job)):
            self._give_up([job])
        return started

    def join(self, job: Job[Any]) -> None:
        """Wait for a job that was offered to end, however late."""
        with self._lock:
            self._changed.wait_for(lambda: job.ended)

    def close(self) -> None:
        self.closed = True
        with self._lock:
            jobs = [*self._running, *(job for lane in self._waiting.values() for job in lane)]
            self._give_up([*jobs, *(other for job in jobs for other in job.behind)])

    def _wait_for(self, job: Job[Any]) -> None:
        """Start whatever has room, and give up on whatever is late, until `job` is over."""
        while not (job.ended or job.late):
            with self._lock:
                if not (due := self._next()) and not (job.ended or job.late):
                    self._sleep()
            if due and not self._start_thread(due):
                self._do_without_thread(due)

    def _do_without_thread(self, job: Job[Any]) -> None:
        """Leave a job to the threads that there are. With none, as at exit, run it here."""
        with self._lock:
            if len(self._running) > 1:
                self._leave(job)
                self._waiting[job.lane].appendleft(job)
                self._sleep()
                return
        self._work(job)

    def _sleep(self) -> None:
        first = min((job.deadline for job in self._running), default=0)
        self._changed.wait(max(0, first - time.monotonic()))
        self._give_up([job for job in self._running if job.deadline <= time.monotonic()])

    def _give_up(self, jobs: Sequence[Job[Any]]) -> None:
        with self._lock:
            for job in jobs:
                if not (job.ended or job.late):
                    job.give_up()
                    self._leave(job)
                    self._let_go(job.behind, len(job.behind))
                    self._changed.notify_all()

    def _start_thread(self, job: Job[Any]) -> bool:
        try:
            threading.Thread(target=self._work, args=[job], name="confold", daemon=True).start()
        except RuntimeError:
            return False
        return True

    def _work(self, job: Job[Any] | None) -> None:
        while done := job:
            done.run()
            with self._lock:
                done.ended = True
                self._leave(done)
                self._let_go(done.behind, 1)
                job = self._next()
                # Whoever waits for both can sleep on, unless the next must be timed sooner.
                if not (job and job.behind is done.behind and job.timeout >= done.timeout):
                    self._changed.notify_all()

    # The rest need the lock to be held.

    def _let_go(self, behind: deque[Job[Any]], count: int) -> None:
        for _ in range(min(count, len(behind))):
            job = behind.popleft()
            self._waiting[job.lane].append(job)

    def _next(self) -> Job[Any] | None:
        for lane, jobs in self._waiting.items():
            while jobs and self._has_room(lane):
                if not (job := jobs.popleft()).late:
                    return self._begin(job)
        return None

    def _has_room(self, lane: str) -> bool:
        return len(self._running) < MAX_THREADS and self._in_lane[lane] < MAX_IN_LANE

    def _begin(self, job: Job[T]) -> Job[T]:
        job.deadline = time.monotonic() + job.timeout
        self._running.add(job)
        self._in_lane[job.lane] += 1
        return job

    def _leave(self, job: Job[Any]) -> None:
        if job in self._running:
            self._running.remove(job)
            self._in_lane[job.lane] -= 1
