"""Find out which policy a script holds, from its arguments, its files and its actions."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from libero_rig._support.progress import status
from libero_rig.errors import InputError
from libero_rig.execution.asker import Asker, as_stored
from libero_rig.execution.plan import Plan
from libero_rig.execution.scoring.copies import Copies
from libero_rig.execution.scoring.questioning import Questioning
from libero_rig.execution.scoring.script import Script, Told
from libero_rig.policies.base import PolicySpec
from libero_rig.policies.fingerprint import (
    MAX_QUESTIONS,
    MIN_PAIRS,
    Answers,
    Contents,
    Question,
    changed_contents,
    differ,
    repeats,
)
from libero_rig.run.agreement import OTHER_ANSWERS, PolicyEvidence
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Answer, Fingerprint
from libero_rig.spec import EpisodeKey
from libero_rig.suites import NOMINAL_HZ, SUITES

# While a run lasts, its checks take no more than one part in this many of its time.
CHECK_SPACING = 20


class ScriptAsker(Asker):
    """Questions a script, which gives one answer to each question for each launch."""

    def __init__(self, script: Script, plan: Plan, copies: Copies) -> None:
        """Launch each copy once, which shows the script's suite, frames and kind of command."""
        self.script, self._plan, self._copies = script, plan, copies
        # The launches of the present examination, by suite and copy.
        self._made: dict[tuple[str, int], list[Questioning]] = {}
        self._spent_s = self._next_check_at = 0.0
        with status(f"Starting {script.name}"):
            first, *_ = self._launch((script.suites or SUITES)[0], copies.free)
        if not first.settings:
            raise first.error_without("an episode")
        if not (script.suites or script.takes_suite):
            self.script = replace(script, suites=[first.told.suite])
        self._contents, settings = first.contents(), first.settings
        self._spec = PolicySpec(
            script.name,
            identity={"script": True},
            suites=tuple(self.script.suites or SUITES),
            absolute=settings.absolute,
            cameras=settings.cameras,
            image_size=settings.image_size,
        )

    @property
    def spec(self) -> PolicySpec:
        return self._spec

    @property
    def is_free(self) -> bool:
        """A check waits for a copy that is between two launches, since a model may fill its GPU."""
        return bool(self._copies.free) and time.monotonic() > self._next_check_at

    def stated(self) -> Fingerprint:
        return Fingerprint(dict(self.spec.identity), *self._contents)

    def known_in(self, run: RunFolder) -> dict[str, Answers]:
        """A script reaches an episode only through all before it, so only its first are asked."""
        evidence = PolicyEvidence(run, rows=[])
        # Other files settle the matter without further launches.
        return {} if evidence.change_in(self.stated()) else evidence.answers()

    def examine(
        self, episodes: Sequence[EpisodeKey], known: Mapping[str, Answers]
    ) -> tuple[Fingerprint, bool]:
        found, answers, differs = Contents({}, {}), list[Answer](), False
        try:
            for suite in dict.fromkeys(key.suite for key in episodes):
                numbers = self._wait_for_copies()
                self._launch(suite, [n for n in numbers if (suite, n) not in self._made])
                differs = differs or self._differs_from(known.get(suite, {}), suite, numbers[0])
                contents, own = self._first_copys(suite, numbers)
                found = contents.with_rest_of(found)
                answers += as_stored(own)
        finally:
            self._end_examination()
        return Fingerprint(dict(self.spec.identity), *found, answers), differs

    def answers_differ(self, known: Mapping[str, Answers]) -> bool:
        numbers = self._wait_for_copies()
        try:
            for suite in known:
                self._launch(suite, numbers, known[suite])
            return any(self._differs_from(known[s], s, n) for s in known for n in numbers)
        finally:
            self._end_examination()

    def _first_copys(self, suite: str, numbers: list[int]) -> tuple[Contents, Answers]:
        """Return what the first copy holds and answers, or raise if another is not the same."""
        first, *others = numbers
        given = self._answers(suite, first, 1, ())
        answers = {question: given[question] for question in sorted(given)[:MAX_QUESTIONS]}
        contents = self._made[suite, first][0].contents()
        for number in others:
            change = changed_contents(contents, self._made[suite, number][0].contents())
            if change or self._differs_from(answers, suite, number):
                raise InputError(
                    f"Copy {number} of the script holds another policy than copy {first}: its "
                    f"{change or OTHER_ANSWERS}. Give them the same one, or each its own run."
                )
        return contents, answers

    def _differs_from(self, known: Answers, suite: str, number: int) -> bool:
        """Say whether this copy is shown not to be the policy that gave these answers."""
        if not known:
            return False
        first, absolute = self._answers(suite, number, 1, known), self.spec.absolute
        if repeats(known, first, absolute=absolute):
            return False
        # Enough launches to learn how it samples, and as many again to bear a refusal out.
        count = max(3, 1 + -(-MIN_PAIRS // len(first.keys() & known.keys() or known)))
        samples = (self._answers(suite, number, n, known) for n in (count, 2 * count))
        return all(differ(known, sample, absolute=absolute) for sample in samples)

    def _answers(
        self, suite: str, number: int, count: int, sought: Collection[Question]
    ) -> Answers:
        """Return this copy's answers in at least `count` launches."""
        while len(self._made.get((suite, number), ())) < count:
            self._launch(suite, [number], sought)
        answers: dict[Question, list[np.ndarray]] = {}
        for launch in self._made[suite, number]:
            launch.require_answers()
            for question, answer in launch.answers.items():
                answers.setdefault(question, []).append(answer)
        return answers

    def _launch(
        self, suite: str, numbers: list[int], sought: Collection[Question] = ()
    ) -> list[Questioning]:
        began, launches = time.monotonic(), []
        steps = max(1, round(self._plan.settings.time_limit_s(suite) * NOMINAL_HZ))
        for number in numbers:
            told = Told(suite, self.script.starts, steps, number)
            repeat = len(self._made.get((suite, number), ()))
            launches.append(Questioning(self.script, told, self._plan.seed, repeat, sought))
            self._copies.start(launches[-1])
        while any(map(self._copies.is_running, launches)):
            self._copies.wait()
        for launch in launches:
            self._made.setdefault((launch.told.suite, launch.told.worker), []).append(launch)
        self._spent_s += time.monotonic() - began
        return launches

    def _wait_for_copies(self) -> list[int]:
        while not self._copies.free:
            self._copies.wait()
        return self._copies.free

    def _end_examination(self) -> None:
        self._next_check_at = time.monotonic() + CHECK_SPACING * self._spent_s
        self._made, self._spent_s = {}, 0.0
