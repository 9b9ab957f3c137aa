"""Shares batches of short jobs among threads.

A batch may last a millisecond, of which `ThreadPoolExecutor`'s futures would take a share, and so
would waking a thread that has gone to sleep.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from types import GeneratorType

import numpy as np

from libero_rig._support import spinning

# A job that is a generator may be put aside at each `yield`, and go on in another thread.
Job = Callable[[int], object]
# By a job's index: the seconds that it last took, and the thread that ran it.
LatestRuns = dict[int, tuple[float, int]]
# A job's index, the parts of it that are left, and the seconds that it has taken so far.
_Queued = tuple[int, Iterator[None], float]
# How long a thread with a core of its own stays awake for the rest of a batch, or for the next.
SPIN_NS = 400_000
# A thread that has run for less of its recent batches than this shares its core.
OWN_CORE_SHARE = 0.75
# The weight of the latest batch in that average.
LATEST_WEIGHT = 0.1
# Even on an idle core, a thread may take this long to wake and to get the GIL.
WAKING_S = 0.0002


class Threads:
    """The caller's thread and `count - 1` helpers. A copy or a fork has helpers of its own."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._latest_runs: LatestRuns = {}
        self._core_shares = [1.0] * count
        self._start()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Threads, (self.count,)

    @property
    def have_own_cores(self) -> bool:
        """Whether the threads of the recent batches ran with hardly a wait for a core."""
        return min(self._core_shares) > OWN_CORE_SHARE

    def run(self, job: Job, count: int) -> None:
        """Call `job` with each index below `count`. An error is raised once no call is running."""
        if min(self.count, count) <= 1:
            run_in_turn(job, count)
            return
        if self._process != os.getpid() or not self.close.alive:
            self._start()
        # To spin on a shared core would hold up the very thread that is awaited.
        spin_ns = SPIN_NS if self.have_own_cores else 0
        batch = _SharedJobs(job, count, self._latest_runs, self._core_shares, spin_ns)
        helpers = self._helpers[: count - 1]
        try:
            spinning.hints.fill(spin_ns > 0)
            for helper in helpers:
                helper.give(batch)
            batch.work(0)
            for helper in helpers:
                helper.wait(spin_ns)
        finally:
            spinning.hints.fill(False)
        if batch.failures:
            raise batch.failures.pop(0)

    def _start(self) -> None:
        if self.count > 1:
            spinning.load_kernels()
        self._process, self._helpers = os.getpid(), [*map(_Helper, range(1, self.count))]
        # It ends the helpers, when it is called or when this object is dropped.
        self.close = weakref.finalize(self, _dismiss, self._helpers)


def run_in_turn(job: Job, count: int) -> None:
    """Do what `Threads.run` does, on this thread alone."""
    for index in range(count):
        for _ in _parts(job, index):
            pass


class _SharedJobs:
    """Jobs, each queued for the thread that ran it last, whose cache still holds its data."""

    def __init__(
        self, job: Job, count: int, latest_runs: LatestRuns, core_shares: list[float], spin_ns: int
    ) -> None:
        self._latest_runs, self._core_shares = latest_runs, core_shares
        self.spin_ns, self.failures = spin_ns, list[BaseException]()
        self._queues = queues = [deque[_Queued]() for _ in core_shares]
        runs = [(latest_runs.get(index, (0, index % len(queues))), index) for index in range(count)]
        # The longest go first, so that the threads finish close together.
        for (_, thread), index in sorted(runs):
            queues[thread].append((index, _parts(job, index), 0.0))
        self._began = time.perf_counter()

    def work(self, thread: int) -> None:
        """Run a part of each of this thread's jobs in turn, then what is left of the others'."""
        cpu_before_s, queues = time.thread_time(), self._queues[thread:] + self._queues[:thread]
        try:
            while not self.failures and (taken := _take(queues)):
                index, parts, seconds = taken
                began = time.perf_counter()
                is_done = next(parts, True)
                seconds += time.perf_counter() - began
                if is_done:
                    self._latest_runs[index] = seconds, thread
                else:
                    queues[0].appendleft((index, parts, seconds))
        except BaseException as error:
            self.failures.append(error)
        running_s = time.thread_time() - cpu_before_s + WAKING_S
        share = min(running_s / (time.perf_counter() - self._began), 1)
        self._core_shares[thread] += LATEST_WEIGHT * (share - self._core_shares[thread])


class _Helper:
    """A thread that works on the batches that it is given, until it is given None."""

    def __init__(self, number: int) -> None:
        self._inbox, self._working = SimpleQueue[_SharedJobs | None](), threading.Lock()
        self._is_busy = np.zeros(1, bool)
        threading.Thread(target=self._serve, args=[number], daemon=True).start()

    def give(self, batch: _SharedJobs | None) -> None:
        self._inbox.put(batch)
        self._is_busy[0] = True

    def wait(self, spin_ns: int) -> None:
        """Wait for the job that it has begun. If it has yet to wake, it will find none left."""
        if spin_ns and self._working.locked():
            spinning.await_helper(self._is_busy, spin_ns)
        with self._working:
            pass

    def _serve(self, number: int) -> None:
        while batch := self._inbox.get():
            with self._working:
                batch.work(number)
            spin_ns = batch.spin_ns
            # It refers to the caller's objects, which mustn't be kept alive from here.
            del batch
            if spin_ns and self._inbox.empty():
                spinning.await_work(self._is_busy, spin_ns)


def _dismiss(helpers: list[_Helper]) -> None:
    for helper in helpers:
        helper.give(None)


def _parts(job: Job, index: int) -> Iterator[None]:
    if isinstance(parts := job(index), GeneratorType):
        yield from parts


def _take(queues: list[deque[_Queued]]) -> _Queued | None:
    """Remove the next job from the first queue that has any."""
    for queue in queues:
        try:
            return queue.pop()
        except IndexError:
            continue
    return None
