"""Keep workers fed, and replace those that die."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

import cloudpickle

from libero_rig.errors import InputError, RigError, require_count
from libero_rig.progress import progress
from libero_rig.run.local import ThisMachine
from libero_rig.run.worker import Assignment, Died, Done, Failed, Message, Ready, Stalled

# In a row, for each worker.
MAX_FAILED_STARTS = 5
# With no worker up for this long, something is stuck; a first download fits many times over.
MAX_STARTUP_S = 3600.0

Item = TypeVar("Item")
Result = TypeVar("Result")


class Link(Protocol):
    """The coordinator's hold on one worker."""

    def send(self, parcel: bytes | None) -> None: ...
    def stop(self, *, gently: bool = False) -> None: ...


class Machines(Protocol):
    def cores(self) -> int: ...
    def launch(self, assignment: Assignment, report: Callable[[Message], None]) -> Link: ...


class Lost(NamedTuple):
    """An item that was under way when its worker died or hung."""

    ticket: Hashable
    cause: str


@dataclass(frozen=True)
class Work:
    # Called once in each worker; it returns the function to apply to items.
    load: Callable[[], Callable[[Any], Any]]
    item_for: Callable[[Any], Any]
    timeout_s: float | None = None
    # If given, the threads of one worker only ever hold tickets of one group.
    group_of: Callable[[Any], Hashable] | None = None


@dataclass(eq=False)
class _Worker:
    threads: int
    link: Link = field(init=False)
    ready: bool = False
    # In the order sent, which is the order begun.
    tickets: list[Hashable] = field(default_factory=list)


class Pool:
    """Works through `waiting`, to which the caller may add, and leaves outcomes in `finished`."""

    def __init__(self, machines: Machines, work: Work, tickets: Iterable[Hashable]) -> None:
        self.waiting = deque(tickets)
        self.finished: list[Done | Lost] = []
        self._machines, self._work = machines, work
        self._loader = _pickled(work.load)
        self._workers: list[_Worker] = []
        self._messages: SimpleQueue[tuple[_Worker, Message]] = SimpleQueue()
        self._failed_starts = 0
        self._last_up = time.monotonic()

    @contextlib.contextmanager
    def started(self, workers: int, threads: int) -> Iterator[None]:
        """Share `threads` between `workers`. However the block ends, no worker outlives it."""
        try:
            for index in range(workers):
                self._launch(len(range(index, threads, workers)))
            yield
            ready = [worker.link for worker in self._workers if worker.ready]
            for link in ready:
                link.send(None)
            for link in ready:
                link.stop(gently=True)
        finally:
            for worker in self._workers:
                worker.link.stop()
            self.finished += [m for _, m in self._arrived(0) if isinstance(m, Done)]

    @property
    def busy(self) -> bool:
        return bool(self.waiting) or any(worker.tickets for worker in self._workers)

    def advance(self) -> None:
        """Hand out work, and wait up to a second for news."""
        self._feed()
        for worker, message in self._arrived(1):
            if worker in self._workers:
                self._handle(worker, message)
        self._feed()
        if any(worker.ready for worker in self._workers):
            self._last_up = time.monotonic()
        elif time.monotonic() - self._last_up > MAX_STARTUP_S:
            raise RigError("No worker has started in an hour. Check the policy and the machines.")

    def _arrived(self, wait_s: float) -> Iterator[tuple[_Worker, Message]]:
        with contextlib.suppress(Empty):
            yield self._messages.get(timeout=wait_s)
            while True:
                yield self._messages.get_nowait()

    def _launch(self, threads: int) -> None:
        worker = _Worker(threads)
        assignment = Assignment(self._loader, threads, self._work.timeout_s)
        worker.link = self._machines.launch(assignment, lambda m: self._messages.put((worker, m)))
        self._workers.append(worker)

    def _feed(self) -> None:
        # One spare item each keeps workers busy while the coordinator writes, until near the end.
        for spare in (0, 1):
            reserve = spare * len(self._workers)
            for worker in self._workers:
                while len(self.waiting) > reserve and self._has_room(worker, spare):
                    ticket = self.waiting.popleft()
                    worker.tickets.append(ticket)
                    worker.link.send(_pickled((ticket, self._work.item_for(ticket))))

    def _has_room(self, worker: _Worker, spare: int) -> bool:
        group_of = self._work.group_of
        if not worker.ready or len(worker.tickets) >= worker.threads + spare:
            return False
        if group_of and worker.threads > 1 and worker.tickets:
            return group_of(worker.tickets[0]) == group_of(self.waiting[0])
        return True

    def _handle(self, worker: _Worker, message: Message) -> None:
        match message:
            case Ready():
                worker.ready, self._failed_starts = True, 0
            case Done(ticket, _):
                self.finished.append(message)
                worker.tickets.remove(ticket)
            case Stalled(ticket) if ticket in worker.tickets:
                cause = f"No step was taken for {self._work.timeout_s:g} s (see --timeout)."
                self._replace(worker, [ticket], cause)
            case Died(cause):
                self._replace(worker, worker.tickets[: worker.threads], cause)
            case Failed(error):
                raise error

    def _replace(self, worker: _Worker, lost: Sequence[Hashable], cause: str) -> None:
        worker.link.stop()
        self._failed_starts += not worker.ready
        if self._failed_starts >= MAX_FAILED_STARTS * len(self._workers):
            raise RigError(
                f"Workers die as they start. {cause} If memory is short, use fewer --workers."
            )
        self._workers.remove(worker)
        self.finished += [Lost(ticket, cause) for ticket in lost]
        self.waiting.extendleft(t for t in reversed(worker.tickets) if t not in lost)
        self._launch(worker.threads)


def in_parallel(
    function: Callable[[Any], Result],
    tickets: Sequence[Hashable],
    item_for: Callable[[Any], Any],
    *,
    workers: int | None = None,
    label: str = "Working",
) -> Iterator[tuple[Any, Result]]:
    """Each ticket with `function` of its item, as they finish. An item gets two tries."""
    machine = ThisMachine()
    workers = min(require_count("workers", workers) or machine.cores(), len(tickets))
    pool = Pool(machine, Work(lambda: function, item_for), tickets)
    tried = set()
    with progress(label, len(tickets)) as advance, pool.started(workers, workers):
        while pool.busy:
            pool.advance()
            while pool.finished:
                outcome = pool.finished.pop()
                if isinstance(outcome, Done):
                    advance()
                    yield outcome.ticket, outcome.result
                elif outcome.ticket in tried:
                    raise RigError(f"{outcome.cause} If memory is short, use fewer --workers.")
                else:
                    tried.add(outcome.ticket)
                    pool.waiting.append(outcome.ticket)


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    label: str = "Working",
) -> list[Result]:
    """`map` in worker processes, with a progress bar."""
    items = list(items)
    indices = range(len(items))
    results = dict(in_parallel(function, indices, items.__getitem__, workers=workers, label=label))
    return [results[index] for index in indices]


def _pickled(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:  # Any object's own `__reduce__` may raise.
        raise InputError(
            f"Can't send the policy to the workers ({error}). "
            "Pass its class, or file.py:name, so that each worker builds its own."
        ) from error
