"""Progress on stderr: a bar in a terminal, and a line now and then in a log or a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

# Work that is quicker than this leaves nothing in a log.
QUIET_S = 2.0
LOG_EVERY_S = 30.0

console = Console(
    stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True
)


@contextmanager
def status(message: str) -> Iterator[None]:
    """For work of unknown length."""
    if _can_redraw():
        with console.status(Text(message)):
            yield
    else:
        with _logging(lambda: message):
            yield


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Gives a function to call with each count of items done, one by default."""
    tally = _Tally(total, done)
    if not _can_redraw():
        with _logging(lambda: f"{label}: {tally}"):
            yield tally.advance
        return
    columns = (TextColumn(label, markup=False), BarColumn(), TextColumn("{task.fields[tally]}"))
    # Results that are bound for a file must not be drawn above the bar instead.
    above = sys.stdout.isatty()
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=above
    ) as bar:
        task = bar.add_task(label, total=total, completed=done, tally=tally)

        def advance(count: int = 1) -> None:
            tally.advance(count)
            bar.advance(task, count)

        yield advance


def _can_redraw() -> bool:
    return sys.stderr.isatty() and console.is_interactive


class _Tally:
    def __init__(self, total: int, done: int) -> None:
        self._total, self._done = total, done
        # The rate is taken from the first result on, which leaves out the time to start.
        self._first: tuple[float, int] | None = None

    def advance(self, count: int = 1) -> None:
        self._done += count
        if count and not self._first:
            self._first = (time.monotonic(), self._done)

    def __str__(self) -> str:
        text = f"{self._done:,} of {self._total:,}"
        if not self._first or self._done == self._first[1]:
            return text
        each_s = (time.monotonic() - self._first[0]) / (self._done - self._first[1])
        left = timedelta(seconds=round((self._total - self._done) * each_s))
        return f"{text}, {60 / each_s:,.1f} a minute, {left} left"


@contextmanager
def _logging(line: Callable[[], str]) -> Iterator[None]:
    finished = threading.Event()

    def log() -> None:
        pause_s = QUIET_S
        while not finished.wait(pause_s):
            console.print(line())
            pause_s = min(LOG_EVERY_S, 4 * pause_s)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
