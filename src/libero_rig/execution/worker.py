"""What a worker does, here or on a Ray node: apply functions to the items that arrive."""

import faulthandler
import functools
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, NamedTuple

from libero_rig._support.computing import never_preempt, wait_for_lull
from libero_rig.errors import InputError, RigError
from libero_rig.policies.base import PolicyError

STDERR = 2
# Long enough for the item that was taken last to say that it is computing.
JOIN_AFTER_S = 0.002
LOOK_EVERY_S = 0.05


class Parcel(NamedTuple):
    """One item of work, as the coordinator sends it."""

    number: int
    # Both are pickled. The function is called with the worker's context and the item.
    function: bytes
    item: bytes
    # How many items this worker may run at once.
    threads: int
    # How long the item may go between two heartbeats.
    timeout_s: float | None


class Message(NamedTuple):
    """What the coordinator hears from a worker, or of it.

    The kinds are `ready`; `note`, `done`, `error` and `stalled`, which are about one parcel;
    `fatal`, with an exception that no other worker would avoid; and `died`, with the cause.
    """

    kind: str
    number: int = -1
    content: Any = None


Send = Callable[[Message], None]
# None says that there is no more work.
Inbox = SimpleQueue[Parcel | None]

# The parcel of each busy thread, where its messages go, and when it last had a heartbeat.
_busy: dict[int, tuple[Parcel, Send]] = {}
_heartbeats: dict[int, float] = {}
_timer_lock = threading.Lock()


def heartbeat() -> None:
    """Say that this thread's item is making progress. Its timeout counts from the first call."""
    if (thread := threading.get_ident()) not in _busy:
        return
    is_first = thread not in _heartbeats
    _heartbeats[thread] = time.monotonic()
    # Now, since the item may hang before the watching thread has looked at it.
    if is_first and _busy[thread][0].timeout_s:
        _set_last_resort()


def has_timeout() -> bool:
    """Say whether this worker will be killed if this thread's item stalls."""
    parcel, _ = _busy.get(threading.get_ident(), (None, None))
    return bool(parcel and parcel.timeout_s)


def send_note(note: Any) -> None:
    """Tell the coordinator of progress that must outlive this worker, should it die."""
    if found := _busy.get(threading.get_ident()):
        parcel, send = found
        send(Message("note", parcel.number, note))


def serve(context: bytes, inbox: Inbox, send: Send) -> None:
    """Work until told to stop, on this thread first: GPU libraries keep settings by thread.

    A further thread joins only when the core would otherwise idle. Each costs memory, and pushes
    the others' data out of the cache.
    """
    load, lock = functools.lru_cache(8)(pickle.loads), threading.Lock()
    load_context = functools.cache(lambda: pickle.loads(context))
    # Each thread that has been started, and each of those that has taken an item.
    started, working = {threading.current_thread()}, set[threading.Thread]()

    def join() -> None:
        never_preempt()
        time.sleep(JOIN_AFTER_S)
        # The last few need no lull, or the very last would run with nothing to fill its waits.
        # They still begin one by one: all settling at once, they would send no query meanwhile.
        while not wait_for_lull(LOOK_EVERY_S) and inbox.qsize() > len(working):
            pass
        work()

    def work() -> None:
        thread = threading.get_ident()
        while parcel := inbox.get():
            _busy[thread] = parcel, send
            try:
                with lock:
                    loaded = load_context()
                    working.add(threading.current_thread())
                    if len(working) == len(started) < parcel.threads:
                        started.add(spare := threading.Thread(target=join, daemon=True))
                        spare.start()
                if parcel.timeout_s:
                    _start_watching()
                result = load(parcel.function)(loaded, pickle.loads(parcel.item))
                send(Message("done", parcel.number, result))
            except PolicyError as error:
                send(Message("error", parcel.number, (str(error), error.traceback)))
            except BaseException as error:
                send(fatal(error))
            finally:
                _heartbeats.pop(thread, None)
                del _busy[thread]
        inbox.put(None)

    send(Message("ready"))
    work()


def fatal(error: BaseException) -> Message:
    """Return the message for an error, rebuilt as a plain class since not every one pickles."""
    if isinstance(error, RigError | OSError):
        plain = (InputError if isinstance(error, InputError) else RigError)(str(error))
        plain.__notes__ = getattr(error, "__notes__", [])
        return Message("fatal", content=plain)
    text = "".join(traceback.format_exception(error))
    return Message("fatal", content=RuntimeError(f"In a worker:\n{text}"))


@functools.cache
def _start_watching() -> None:
    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(0.25)
        for parcel, send, left_s in _time_left():
            if left_s < 0:
                send(Message("stalled", parcel.number))
        _set_last_resort()


def _time_left() -> Iterator[tuple[Parcel, Send, float]]:
    for thread, (parcel, send) in _busy.copy().items():
        if parcel.timeout_s and (last := _heartbeats.get(thread)):
            yield parcel, send, last + parcel.timeout_s - time.monotonic()


def _set_last_resort() -> None:
    # Code that hangs while it holds the GIL stops the watching thread too. Then this timer, which
    # is in C, runs out and ends the process.
    with _timer_lock:
        if limit_s := max((parcel.timeout_s or 0 for parcel, *_ in _time_left()), default=0):
            faulthandler.dump_traceback_later(limit_s + 5, exit=True, file=STDERR)
        else:
            faulthandler.cancel_dump_traceback_later()
