"""Tells whether any of a worker's episodes is computing, or all of them wait for their servers."""

import contextlib
import threading
from collections.abc import Iterator

_threads: set[int] = set()
_changed = threading.Condition()


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Count this thread as keeping the worker's core busy, except while it is `waiting`."""
    with _changed:
        _threads.add(threading.get_ident())
    try:
        yield
    finally:
        _stop()


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Say that this thread needs no core for now."""
    was_computing = _stop()
    try:
        yield
    finally:
        if was_computing:
            with _changed:
                _threads.add(threading.get_ident())


def wait_for_lull(timeout_s: float) -> bool:
    """Wait until no thread is computing, and return whether that came in time."""
    with _changed:
        return _changed.wait_for(lambda: not _threads, timeout_s)


def _stop() -> bool:
    """Stop counting this thread, and return whether it was counted."""
    with _changed:
        was_computing = threading.get_ident() in _threads
        _threads.discard(threading.get_ident())
        if not _threads:
            _changed.notify_all()
    return was_computing
