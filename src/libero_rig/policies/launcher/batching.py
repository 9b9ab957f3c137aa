"""Gather calls from many threads into batches."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

# A batch with room waits for each further call for this share of the time that the last one took.
# Otherwise the first of several calls that are made together would take a batch to itself.
GATHERING_SHARE = 0.02
# What a batch is taken to last until one has run.
USUAL_BATCH_S = 0.5


class Batcher:
    """Gathers calls from many threads, for the one thread that is in `run`."""

    def __init__(self, run_batch: Callable[[list[Any]], Any], size: int) -> None:
        self._run_batch, self._size = run_batch, size
        # CPython's SimpleQueue can wait for ever on a timeout of a few microseconds.
        self._waiting: queue.Queue[Any] = queue.Queue()

    def __call__(self, item: Any) -> Any:
        """Wait for the batch that takes this item, and return the item's own result."""
        future: Future[Any] = Future()
        self._waiting.put((item, future))
        return future.result()

    def run(self) -> None:
        """Answer batches until `stop` is called."""
        stopped, batch_s = False, USUAL_BATCH_S
        while not stopped:
            batch = [self._waiting.get()]
            with contextlib.suppress(queue.Empty):
                while len(batch) < self._size and batch[-1]:
                    batch.append(self._waiting.get(timeout=GATHERING_SHARE * batch_s))
            stopped, began = None in batch, time.monotonic()
            if calls := [call for call in batch if call]:
                self._answer(*map(list, zip(*calls)))
            batch_s = time.monotonic() - began

    def stop(self) -> None:
        """Make `run` return once it has answered the calls that are waiting."""
        self._waiting.put(None)

    def _answer(self, items: list[Any], futures: list[Future[Any]]) -> None:
        try:
            results = list(self._run_batch(items))
            if len(results) != len(items):
                raise ValueError(f"{len(results)} replies to a batch of {len(items)}")
        except (Exception, SystemExit) as error:
            for future in futures:
                future.set_exception(error)
        else:
            for index, future in enumerate(futures):
                future.set_result(results[index])
