"""Draws the frames of one observation at the same time, when a core is idle."""

import threading
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from libero_rig._support.host import usable_cores
from libero_rig._support.threads import Job, Threads, run_in_turn

# By key, a function that draws each of an observation's images.
LazyImages = dict[str, Callable[[], np.ndarray]]
# The caller's and one more, for the two cameras.
THREADS = 2
# While no core is idle, one batch in this many looks for one.
RETRY_EVERY = 40


class SpareThreads:
    """Shares jobs with a helper only while that takes no core from anything else."""

    def __init__(self, count: int) -> None:
        self._threads, self._in_use, self._batches = Threads(count), threading.Lock(), 0

    def __reduce__(self) -> tuple[Callable[[], "SpareThreads"], tuple[()]]:
        return spare_threads, ()

    def run(self, job: Job, count: int) -> None:
        """Call `job` with each index below `count`. Any thread may call this."""
        self._batches += 1
        is_worth_trying = self._threads.have_own_cores or self._batches % RETRY_EVERY == 0
        if not (is_worth_trying and self._in_use.acquire(blocking=False)):
            run_in_turn(job, count)
            return
        try:
            self._threads.run(job, count)
        finally:
            self._in_use.release()


@cache
def spare_threads() -> SpareThreads:
    """Return the one `SpareThreads` that all of this process's environments use."""
    return SpareThreads(min(THREADS, usable_cores()))


class ReadAhead:
    """Learns which of an environment's frames are read together, and draws those at once.

    They are the frames that were read of both the last two observations of which any was. So when
    a reader gives one up, it has been drawn once in vain.
    """

    def __init__(self) -> None:
        self._earlier, self._latest = set[str](), set[str]()

    def lazily(self, draws: LazyImages) -> LazyImages:
        """Return functions that give what those of one observation do."""
        was_read, ready = set[str](), dict[str, np.ndarray]()
        return {key: partial(self._read, draws, was_read, ready, key) for key in draws}

    def _read(
        self, draws: LazyImages, was_read: set[str], ready: dict[str, np.ndarray], key: str
    ) -> np.ndarray:
        if not was_read:
            expected = sorted(self._earlier & self._latest)
            self._earlier, self._latest = self._latest, was_read

            def draw(index: int) -> None:
                ready[expected[index]] = draws[expected[index]]()

            if key in expected and len(expected) > 1:
                spare_threads().run(draw, len(expected))
        was_read.add(key)
        return ready.pop(key) if key in ready else draws[key]()
