"""A launch in which a script plays the wanted episodes of one suite under one condition."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from libero_rig.errors import RigError
from libero_rig.execution.base_runner import CapError
from libero_rig.execution.executor import TRIES, Attempt, failures_after
from libero_rig.execution.player import Turn
from libero_rig.execution.scoring.env import Acted, Ended, Order
from libero_rig.execution.scoring.launch import Launch
from libero_rig.execution.scoring.output import complaint_in
from libero_rig.execution.scoring.script import Script, Told
from libero_rig.policies.base import PolicyError
from libero_rig.policies.fingerprint import Contents, Question, changed_contents
from libero_rig.policies.play import episode_seed
from libero_rig.run.records import Record
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import NOMINAL_HZ

# An environment that resets by itself sets a start, may step a little, and sets it again. Within
# this share of an episode nothing is known of the outcome, so that is no try.
FALSE_START_SHARE = 0.1


class Playing(Launch):
    """Scores each wanted start once, and skips every other episode that the script begins."""

    def __init__(
        self,
        script: Script,
        told: Told,
        log: Path,
        turns: Sequence[Turn],
        failures: Counter[EpisodeKey],
        report: Callable[[Attempt], None],
    ) -> None:
        """`failures` counts each episode's errors with no progress between them, over launches."""
        key = turns[0].spec.key
        condition = f"{key.axis} level {key.level} {key.variant}".strip()
        heading = f"{key.suite}, {condition}. Episodes wanted: {len(turns):,}. Others end at once."
        super().__init__(script, told, log, heading)
        self._turns = {
            Question(t.spec.key.suite, t.spec.key.task, t.spec.key.start): t for t in turns
        }
        self._failures, self._report = failures, report
        self._expected = msgspec.json.decode(turns[0].expected, type=Contents)
        # The episodes that have had a try in this launch.
        self.tried: set[EpisodeKey] = set()
        self._new_actions: dict[Question, list[np.ndarray]] = {}
        # Why the script left these shows only in what it prints and does next.
        self._left: list[Ended] = []

    @property
    def unfinished(self) -> list[EpisodeKey]:
        """The episodes that have no score, and tries to come."""
        return [turn.spec.key for turn in self._turns.values()]

    @property
    def is_complete(self) -> bool:
        return not self._turns

    def order_for(self, question: Question, settings: Settings) -> Order:
        if not (turn := self._turns.get(question)):
            return Order()
        self._new_actions[question] = []
        return Order(episode_seed(turn.seed, *question), turn)

    def on_acted(self, message: Acted) -> None:
        if message.question and len(message.actions):
            self._new_actions[message.question].append(message.actions)

    def on_ended(self, message: Ended) -> None:
        if change := changed_contents(self._expected, self.contents()):
            raise RigError(
                f"The script loaded another policy than the run began with: its {change}. "
                "Put the first one back, and run a copy that nothing changes."
            )
        if isinstance(message.result, Record):
            self._finish(message.question, message.result, None, is_last=True)
        else:
            self._left.append(message)

    def on_moved_on(self, question: Question | None) -> None:
        complaint, left, self._left = complaint_in(self.new_lines()), self._left, []
        for ended in left:
            is_brief = ended.steps <= FALSE_START_SHARE * self.told.max_steps
            if ended.question == question and is_brief and not complaint:
                continue
            turn, notes = self._turns[ended.question], self._new_actions[ended.question]
            self._turns[ended.question] = turn._replace(earlier=np.vstack([turn.earlier, *notes]))
            self._failures[turn.spec.key] = failures_after(self._failures[turn.spec.key], notes)
            error = self._why_left(ended, turn, complaint)
            is_last = isinstance(error, CapError) or self._failures[turn.spec.key] >= TRIES
            self._finish(ended.question, None, error, is_last)

    def _finish(
        self, question: Question, record: Record | None, error: PolicyError | None, is_last: bool
    ) -> None:
        key = self._turns[question].spec.key
        if is_last:
            del self._turns[question]
        self.tried.add(key)
        self._report(Attempt(key, record, error, self._new_actions.pop(question), is_last))

    def _why_left(self, ended: Ended, turn: Turn, complaint: str) -> PolicyError:
        if self.status or self.is_stalled:
            return self.error_without("an episode")
        needed, key = self.told.max_steps, turn.spec.key
        usual = round(turn.spec.settings.time_limit_s(key.suite) * NOMINAL_HZ)
        left = f"The script left an episode after {ended.steps} of its {needed} steps"
        cap = (
            f"a cap of {needed} steps after those in which it waits. Give it {{max_steps}} in the "
            "command, or have it read LIBERO_RIG_MAX_STEPS"
        )
        # Some scripts count their waiting steps in their cap.
        is_round = ended.steps > usual or ended.waited + ended.steps == usual
        if ended.steps == usual or (is_round and not complaint):
            return CapError(f"{left}, at its own step cap. Under {key.axis} it needs {cap}.")
        if complaint:
            return self.error(f"{left}, having swallowed an exception. It printed: {complaint}")
        return self.error(f"{left}. It swallowed an exception or reset by itself, or needs {cap}.")
