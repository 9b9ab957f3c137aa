"""Map work to results on workers: keep them fed, replace those that die, and retry errors."""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, Self

import cloudpickle

from libero_rig._support.progress import progress
from libero_rig.errors import InputError, RigError
from libero_rig.execution.worker import Message, Parcel, Send
from libero_rig.policies.base import PolicyError

# An item is given up after this many errors with no progress between them.
TRIES = 3
# In a row, for each worker.
MAX_FAILED_STARTS = 5
# With no worker up for this long, something is stuck.
MAX_STARTUP_S = 3600.0


class Worker(Protocol):
    """The coordinator's hold on one worker."""

    def send(self, parcel: Parcel | None) -> None:
        """Give it a parcel, or with None tell it that there is no more work."""

    def stop(self, *, gently: bool = False) -> None:
        """End it at once, or with `gently` after it has had time to exit."""


class Backend(Protocol):
    """Where workers run."""

    def cores(self) -> int:
        """Return how many workers can run at full speed."""

    def launch(self, context: bytes, report: Send) -> Worker:
        """Start a worker with this pickled context. Its messages go to `report`."""


class Attempt(NamedTuple):
    """How one try of an item ended."""

    ticket: Any
    result: Any
    # Set if the policy or its server failed, or the worker died or hung.
    error: PolicyError | None
    # What the try passed to `send_note`, however it ended.
    notes: list[Any]
    # Whether the item is finished with: it has a result, or has had all of its tries.
    is_last: bool


def failures_after(failures: int, notes: Sequence[Any]) -> int:
    """Count one more error toward `TRIES`. A try that made progress begins the count anew."""
    return 1 if notes else failures + 1


@dataclass(eq=False)
class _Batch:
    function: bytes
    item_for: Callable[[Any], Any]
    group_of: Callable[[Any], Hashable] | None
    # Each ticket, with how many of its tries have failed with no progress.
    waiting: deque[tuple[Any, int]]
    running: int = 0
    ended: list[tuple["_Task", Any, PolicyError | None]] = field(default_factory=list)


class _Task(NamedTuple):
    batch: _Batch
    ticket: Any
    failures: int
    notes: list[Any]


@dataclass(eq=False)
class _Slot:
    worker: Worker = field(init=False)
    ready: bool = False
    # By the parcel's number, in the order sent, which is the order begun.
    tasks: dict[int, _Task] = field(default_factory=dict)


class Executor:
    """Runs functions on workers, which start as work needs them and end with the `with` block.

    Each worker gets one copy of `context`, and each function is called with it and an item.
    """

    def __init__(self, backend: Backend, context: Any = None) -> None:
        self.backend = backend
        # The most processes, the most items under way over all of them, and the stall limit.
        self.workers, self.in_flight = 1, 1
        self.timeout_s: float | None = None
        self._context = _pickled(context)
        self._batches: list[_Batch] = []
        self._slots: list[_Slot] = []
        self._messages: SimpleQueue[tuple[_Slot, Message]] = SimpleQueue()
        self._numbers, self._failed_starts, self._last_death = itertools.count(), 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        idle = [s.worker for s in self._slots if s.ready and not (failure or s.tasks)]
        try:
            for worker in idle:
                worker.send(None)
            for worker in idle:
                worker.stop(gently=True)
        finally:
            self.drop_work()

    def drop_work(self) -> None:
        """End every worker at once, and forget all that was asked for. New work starts others."""
        while self._slots:
            self._slots.pop().worker.stop()
        for batch in self._batches:
            batch.waiting.clear()
            batch.running = 0

    def attempts(
        self,
        function: Callable[[Any, Any], Any],
        tickets: Iterable[Any],
        item_for: Callable[[Any], Any] = lambda ticket: ticket,
        group_of: Callable[[Any], Hashable] | None = None,
    ) -> Iterator[list[Attempt]]:
        """Yield the tries that have ended, as they end, until every ticket has had its last.

        `item_for` is called as each try is sent, after the earlier ones were yielded. The threads
        of a worker only ever hold tickets of one group. Work that is asked for while other work
        is under way goes first. The first list is empty, so that such work can be the very first.
        """
        batch = _Batch(_pickled(function), item_for, group_of, deque((t, 0) for t in tickets))
        self._batches.insert(0, batch)
        last_up = time.monotonic()
        try:
            yield []
            while batch.waiting or batch.running or batch.ended:
                self._advance(wait_s=0 if batch.ended else 1)
                if any(slot.ready for slot in self._slots):
                    last_up = time.monotonic()
                elif time.monotonic() - last_up > MAX_STARTUP_S:
                    raise RigError("No worker has started in an hour. Check the machines.")
                ended, batch.ended = batch.ended, []
                attempts, retries = [], []
                for task, result, error in ended:
                    failures = failures_after(task.failures, task.notes)
                    is_last = not error or failures == TRIES
                    attempts.append(Attempt(task.ticket, result, error, task.notes, is_last))
                    retries += [] if is_last else [(task.ticket, failures)]
                if attempts:
                    yield attempts
                batch.waiting.extend(retries)
        finally:
            self._batches.remove(batch)

    def map(
        self,
        function: Callable[[Any, Any], Any],
        tickets: Sequence[Any],
        item_for: Callable[[Any], Any],
        label: str,
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each ticket with its result as they finish, or raise if one fails every try."""
        with progress(label, len(tickets)) as advance:
            for attempt in itertools.chain.from_iterable(
                self.attempts(function, tickets, item_for)
            ):
                if attempt.is_last and attempt.error:
                    raise attempt.error
                if attempt.is_last:
                    advance()
                    yield attempt.ticket, attempt.result

    def call(self, function: Callable[[Any, Any], Any], item: Any = None) -> Any:
        """Return the result for one item, or raise the error of its last try."""
        *_, (attempt,) = self.attempts(function, [item])
        if attempt.error:
            raise attempt.error
        return attempt.result

    def last_death(self) -> str:
        """Return how the last worker to die did so, or nothing if none has."""
        self._advance(wait_s=0)
        return self._last_death

    def _advance(self, wait_s: float) -> None:
        self._feed()
        with contextlib.suppress(Empty):
            while True:
                slot, message = self._messages.get(timeout=wait_s)
                if slot in self._slots:
                    self._handle(slot, message)
                wait_s = 0
        self._feed()

    def _feed(self) -> None:
        wanted = sum(len(batch.waiting) + batch.running for batch in self._batches)
        while len(self._slots) < min(self.workers, self.in_flight, wanted):
            self._launch()
        # One spare item each keeps workers busy while the coordinator writes, until near the end.
        for batch, spare in itertools.product(self._batches, (0, 1)):
            reserve = spare * len(self._slots) * (batch is self._batches[-1])
            while len(batch.waiting) > reserve and (slot := self._with_room(batch, spare)):
                task, number = _Task(batch, *batch.waiting.popleft(), []), next(self._numbers)
                slot.tasks[number] = task
                batch.running += 1
                item, threads = _pickled(batch.item_for(task.ticket)), self._threads_of(slot)
                slot.worker.send(Parcel(number, batch.function, item, threads, self.timeout_s))

    def _launch(self) -> None:
        slot = _Slot()
        slot.worker = self.backend.launch(self._context, lambda m: self._messages.put((slot, m)))
        self._slots.append(slot)

    def _threads_of(self, slot: _Slot) -> int:
        return max(1, len(range(self._slots.index(slot), self.in_flight, self.workers)))

    def _with_room(self, batch: _Batch, spare: int) -> _Slot | None:
        def has_room(slot: _Slot, threads: int) -> bool:
            if not slot.ready or len(slot.tasks) >= threads + spare:
                return False
            if threads == 1 or not (slot.tasks and any(b.group_of for b in self._batches)):
                return True
            held, group_of = next(iter(slot.tasks.values())), batch.group_of
            if not group_of or held.batch is not batch:
                return False
            return group_of(held.ticket) == group_of(batch.waiting[0][0])

        shares = (len(range(i, self.in_flight, self.workers)) for i in itertools.count())
        free = (slot for slot, share in zip(self._slots, shares) if has_room(slot, share))  # noqa: B905
        return min(free, key=lambda slot: len(slot.tasks), default=None)

    def _handle(self, slot: _Slot, message: Message) -> None:
        kind, number, content = message
        match kind:
            case "ready":
                slot.ready, self._failed_starts = True, 0
            case "note":
                slot.tasks[number].notes.append(content)
            case "done":
                self._end(slot, number, content, None)
            case "error":
                self._end(slot, number, None, PolicyError(*content))
            case "stalled" if number in slot.tasks:
                cause = f"No step was taken for {self.timeout_s:g} s (see `timeout_s`)."
                self._drop(slot, [number], cause)
            case "died":
                self._drop(slot, list(slot.tasks)[: self._threads_of(slot)], content)
            case "fatal":
                raise content

    def _end(self, slot: _Slot, number: int, result: Any, error: PolicyError | None) -> None:
        task = slot.tasks.pop(number)
        task.batch.running -= 1
        task.batch.ended.append((task, result, error))

    def _drop(self, slot: _Slot, culprits: list[int], cause: str) -> None:
        slot.worker.stop()
        self._slots.remove(slot)
        self._last_death = cause
        self._failed_starts += not slot.ready
        if self._failed_starts >= MAX_FAILED_STARTS * self.workers:
            raise RigError(f"Workers die as they start. {cause} If memory is short, use fewer.")
        for number, task in reversed(list(slot.tasks.items())):
            if number in culprits or task.notes:
                self._end(slot, number, None, PolicyError(cause))
            else:
                task.batch.running -= 1
                task.batch.waiting.appendleft((task.ticket, task.failures))


def _pickled(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:  # Any object's own `__reduce__` may raise.
        raise InputError(
            f"Can't send the policy to the workers ({error}). "
            "Pass its class, or file.py:name, so that each worker builds its own."
        ) from error
