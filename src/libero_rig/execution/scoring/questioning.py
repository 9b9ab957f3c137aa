"""A launch that shows a script the first frames of a few episodes, to learn which policy it is."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from libero_rig.execution.scoring.env import Ended, Order
from libero_rig.execution.scoring.launch import Launch
from libero_rig.execution.scoring.output import complaint_in
from libero_rig.execution.scoring.script import Script, Told
from libero_rig.policies.examination import FEW, question_seed
from libero_rig.policies.fingerprint import MAX_QUESTIONS, MAX_ROWS, Question
from libero_rig.spec import Settings


class Questioning(Launch):
    """Shows the script a still scene in its first episodes, and takes down what it does."""

    def __init__(
        self, script: Script, told: Told, seed: int, repeat: int, sought: Collection[Question]
    ) -> None:
        """Each `repeat` draws other samples. It goes on until it has met some `sought`."""
        super().__init__(script, told)
        self.answers: dict[Question, np.ndarray] = {}
        self.settings: Settings | None = None
        self._seed, self._repeat, self._sought = seed, repeat, set(sought)
        self._asked: set[Question] = set()
        # With neither filter nor placeholder, the suite is whichever the script plays.
        self._takes_any_suite = not (script.suites or script.takes_suite)

    @property
    def is_complete(self) -> bool:
        has_met = len(self._asked & self._sought) >= min(FEW, len(self._sought))
        return len(self._asked) >= MAX_QUESTIONS and has_met

    def order_for(self, question: Question, settings: Settings) -> Order:
        if self._takes_any_suite and not self._asked:
            self.told = self.told._replace(suite=question.suite)
        if question.suite != self.told.suite or question in self._asked:
            return Order()
        self._asked.add(question)
        self.settings = self.settings or settings
        # A generator that we can't seed is then at another place in each repeat, as in a new run.
        steps = MAX_ROWS * (1 + self._repeat % 3)
        return Order(question_seed(self._seed, question, self._repeat), question_steps=steps)

    def on_ended(self, message: Ended) -> None:
        if isinstance(message.result, np.ndarray) and self.settings:
            self.answers[message.question] = message.result
            self.settings = replace(self.settings, absolute=message.absolute)

    def require_answers(self) -> None:
        """Raise `PolicyError` if the script took no action."""
        if self.answers:
            return
        if self._asked and not (self.status or self.is_stalled):
            said = complaint_in(self.last_lines)
            raise self.error("The script took no action." + f" It printed: {said}" * bool(said))
        raise self.error_without("an episode")
