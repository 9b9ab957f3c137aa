"""What a worker does, here or on a Ray node: load a function, then apply it to what arrives."""

import faulthandler
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any, NamedTuple

from libero_rig.errors import InputError, RigError
from libero_rig.progress import stay_silent

STDERR = 2


class Assignment(NamedTuple):
    # A pickled function that returns the function to apply.
    loader: bytes
    threads: int
    # How long an item may go without a heartbeat.
    timeout_s: float | None


class Ready(NamedTuple):
    """The function is loaded."""


class Done(NamedTuple):
    ticket: Hashable
    result: Any


class Stalled(NamedTuple):
    ticket: Hashable


class Failed(NamedTuple):
    """Something that no other worker would do better at."""

    error: Exception


class Died(NamedTuple):
    """Said on the worker's behalf, by whatever watches it."""

    cause: str


Message = Ready | Done | Stalled | Failed | Died
# Holds pickled pairs of a ticket and an item, and None once there is no more work.
Inbox = SimpleQueue[bytes | None]

# For each busy thread, its ticket and when it last made progress.
_busy: dict[int, tuple[Hashable, float]] = {}


def heartbeat() -> None:
    """Say that this thread's item is making progress."""
    thread = threading.get_ident()
    if thread in _busy:
        _busy[thread] = (_busy[thread][0], time.monotonic())


def serve(assignment: Assignment, inbox: Inbox, send: Callable[[Message], None]) -> None:
    """The thread that loads also works, since GPU libraries keep settings for each thread."""
    stay_silent()
    try:
        function = pickle.loads(assignment.loader)()
    except Exception as error:
        send(failure(error))
        return
    send(Ready())
    if assignment.timeout_s:
        threading.Thread(target=_watch, args=(assignment.timeout_s, send), daemon=True).start()
    for _ in range(assignment.threads - 1):
        threading.Thread(target=_work, args=(function, inbox, send), daemon=True).start()
    _work(function, inbox, send)


def _work(function: Callable[[Any], Any], inbox: Inbox, send: Callable[[Message], None]) -> None:
    thread = threading.get_ident()
    while parcel := inbox.get():
        try:
            ticket, item = pickle.loads(parcel)
            _busy[thread] = (ticket, time.monotonic())
            send(Done(ticket, function(item)))
        except BaseException as error:
            send(failure(error))
        finally:
            _busy.pop(thread, None)
    inbox.put(None)


def failure(error: BaseException) -> Failed:
    # Rebuilt as a plain class, because not every exception survives pickling.
    if isinstance(error, RigError | OSError):
        return Failed((InputError if isinstance(error, InputError) else RigError)(str(error)))
    return Failed(RuntimeError(f"In a worker:\n{''.join(traceback.format_exception(error))}"))


def _watch(timeout_s: float, send: Callable[[Message], None]) -> None:
    pause_s = min(1.0, timeout_s / 4)
    while True:
        # Code that hangs while it holds the GIL stops this thread too. Then the timer, which is
        # in C, runs out and ends the process.
        faulthandler.dump_traceback_later(timeout_s + 5 * pause_s, exit=True, file=STDERR)
        time.sleep(pause_s)
        for ticket, last_progress in list(_busy.values()):
            if time.monotonic() - last_progress > timeout_s:
                send(Stalled(ticket))
