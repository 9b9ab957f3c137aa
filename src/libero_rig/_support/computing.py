"""A worker's episodes take turns on its core, each from one wait for its policy to the next.

If they shared the core evenly, they would push one another's data out of its cache. They would also
reach their next queries together, so that the core and the server would take turns to idle.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

_core = threading.Lock()
# The thread that has the core, and those that queue for it.
_threads: set[int] = set()
_changed = threading.Condition()


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Have the worker's core to this thread alone, except while it is `waiting`."""
    is_outermost = _take_core()
    try:
        yield
    finally:
        if is_outermost:
            _leave_core()


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Leave the core to the others. Whatever may block for long must be inside this."""
    was_computing = _leave_core()
    try:
        yield
    finally:
        if was_computing:
            _take_core()


def wait_for_lull(timeout_s: float) -> bool:
    """Wait until no thread wants the core, and return whether that came in time."""
    with _changed:
        return _changed.wait_for(lambda: not _threads, timeout_s)


def never_preempt() -> None:
    """Keep this thread from interrupting the one that computes, each time that a reply comes."""
    # Only Linux has this, and a sandbox may refuse it.
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _take_core() -> bool:
    """Wait for the core, or return False if this thread has it already."""
    if (thread := threading.get_ident()) in _threads:
        return False
    try:
        _threads.add(thread)
        return _core.acquire()
    except KeyboardInterrupt:
        _threads.discard(thread)
        raise


def _leave_core() -> bool:
    """Give up the core, or return False if this thread doesn't have it."""
    if (thread := threading.get_ident()) not in _threads:
        return False
    with _changed:
        _threads.remove(thread)
        _core.release()
        if not _threads:
            _changed.notify_all()
    return True
