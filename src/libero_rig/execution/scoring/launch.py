"""One launch of a script, which a thread watches from its start to its end."""

import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from libero_rig._support.text import listing
from libero_rig.execution.scoring.contents import OpenedFiles
from libero_rig.execution.scoring.env import Acted, Begun, Ended, Order, ScoredEnv
from libero_rig.execution.scoring.output import Output, complaint_in
from libero_rig.execution.scoring.script import Script, Told
from libero_rig.policies.base import PolicyError
from libero_rig.policies.fingerprint import Contents, Question
from libero_rig.scripts.launch import RunningScript
from libero_rig.spec import Settings

POLL_S = 0.02
# A script that has played all that is wanted of it may take this long to write its videos and end.
MAX_ENDING_S = 60.0


class Launch(ABC):
    """Runs the command once. Subclasses say what becomes of the episodes that it begins.

    Their hooks are called one at a time, from several threads.
    """

    def __init__(
        self, script: Script, told: Told, log: Path | None = None, heading: str = ""
    ) -> None:
        self.script, self.told = script, told
        self.should_stop = False
        # The script's exit status, or None if we ended it.
        self.status: int | None = None
        # The episodes that it has begun and not ended, and whether it fell silent for too long.
        self.under_way: set[Question] = set()
        self.is_stalled = False
        # What it printed as it ended.
        self.last_lines: list[str] = []
        self._output = Output(log, heading, script.secrets())
        self._lock, self._heard_at = threading.Lock(), 0.0
        # The suites in which it has begun an episode.
        self._suites: set[str] = set()
        self._opened_env = False

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether nothing more is wanted of the script, once the episodes under way are over."""

    @abstractmethod
    def order_for(self, question: Question, settings: Settings) -> Order:
        """Return what to make of an episode of the launch's suite that is not under way."""

    @abstractmethod
    def on_ended(self, message: Ended) -> None:
        """Take the result of an episode that was ordered."""

    def on_acted(self, message: Acted) -> None:  # noqa: B027
        """Take the new actions of an episode that is under way."""

    def on_moved_on(self, question: Question | None) -> None:  # noqa: B027
        """Hear that the script begins an episode, or with None that it is of no start or gone."""

    def run(self, settings: Settings, timeout_s: float, written: set[Path]) -> None:
        """Run the script until it ends, is no longer needed, or takes no step for too long."""
        self._timeout_s = timeout_s
        with tempfile.TemporaryDirectory(prefix="libero-rig-") as folder, self._output as output:
            self._files = OpenedFiles(Path(folder, "opened"), written)
            variables = {"PYTHONUNBUFFERED": "1"} | self.told.variables | self._files.variables
            command = self.script.command(self.told)
            make_env = partial(ScoredEnv, settings=settings)
            with RunningScript(command, make_env, variables, output.inlet, self._hear) as running:
                while not self._is_over(running.wait):
                    output.wait(POLL_S)
            self._opened_env = running.opened_env
            output.drain(to_the_end=True)
            # What a simulator that was killed left unsaid.
            for question in sorted(self.under_way):
                self._hear(0, Ended(question, None))
            self._read_files()
            self.on_moved_on(None)
            self.new_lines()

    def contents(self) -> Contents:
        """Return the digests of the script's arguments, and of its files as they were last read."""
        return self._files.contents(self.told.suite, self.script.arguments(self.told.suite))

    def new_lines(self) -> list[str]:
        """Return the last lines that the script has printed since the previous call."""
        lines = self._output.take_lines()
        self.last_lines = lines or self.last_lines
        return lines

    def error_without(self, wanted: str) -> PolicyError:
        """Return the error for a script that ended, and never began the `wanted` episodes."""
        suites = sorted(self._suites)
        if self.is_stalled:
            cause = f"The script took no step for {self._timeout_s:g} s (see `timeout_s`)."
        elif self.status:
            said = complaint_in(self.last_lines) or "".join(self.last_lines[-1:])
            cause = f"The script ended with status {self.status}. It printed: {said or 'nothing'}"
        elif self.told.suite in suites:
            cause = (
                f"The script ended without beginning {wanted}. Choose `task` and `starts` that it "
                "plays, or give it {starts} as its number of trials."
            )
        elif suites:
            cause = (
                f"The script plays {listing(suites)}, and not {self.told.suite}. Name that as "
                "`suite`, or put {suite} in the command."
            )
        elif not self._opened_env:
            cause = (
                "The command opened no environment of ours. Check that it runs LIBERO, keeps "
                "PYTHONPATH, and starts Python without -E or -I."
            )
        else:
            cause = (
                "The script ended without giving one of LIBERO's initial states to set_init_state, "
                "which is how it names an episode. Use LIBERO's own tasks and states."
            )
        return self.error(self.script.placeholder_hint + cause)

    def error(self, cause: str) -> PolicyError:
        """Return an error that has the script's last lines as its traceback."""
        error = PolicyError(f"{cause.rstrip('.')}.", "\n".join(self.last_lines))
        error.__notes__ = [error.traceback] * bool(error.traceback)
        return error

    def _read_files(self) -> None:
        arguments = self.script.arguments(self.told.suite)
        self._files.update([self.script.words[0], *filter(None, arguments.values())])

    def _is_over(self, wait: Callable[[float], int | None]) -> bool:
        self.status = wait(0)
        # Loading a model has no time limit.
        silent_s = time.monotonic() - self._heard_at if self._heard_at else 0
        with self._lock:
            is_idle = self.is_complete and not self.under_way
        self.is_stalled = silent_s > self._timeout_s
        is_late = self.is_stalled or (is_idle and silent_s > MAX_ENDING_S)
        return self.status is not None or self.should_stop or is_late

    def _hear(self, _simulator: int, message: Any) -> Order | None:
        with self._lock:
            self._heard_at = time.monotonic()
            match message:
                case Begun(question, settings):
                    return self._begin(question, settings)
                case Acted():
                    self.on_acted(message)
                case Ended(question):
                    self.under_way.remove(question)
                    self._read_files()
                    self.on_ended(message)
                case Exception():
                    raise message
        return None

    def _begin(self, question: Question | None, settings: Settings) -> Order:
        self._suites.update([question.suite] if question else [])
        self.on_moved_on(question)
        self.should_stop |= self.is_complete and not self.under_way
        if not question or question in self.under_way or self.should_stop:
            return Order()
        order = self.order_for(question, settings)
        self.under_way.update([question] * bool(order.turn or order.question_steps))
        return order
