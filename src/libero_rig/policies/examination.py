"""Ask a policy about the first observations of a few nominal episodes, to learn which it is."""

import copy
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from libero_rig._support.computing import computing
from libero_rig.episode import Episode
from libero_rig.errors import InputError
from libero_rig.manifest import Manifest
from libero_rig.policies.base import Actor, Policy, PolicyError, TaskInfo, UnreachableError
from libero_rig.policies.fingerprint import (
    MAX_ANSWERS,
    MAX_QUESTIONS,
    MAX_ROWS,
    Answers,
    Contents,
    Question,
    agree,
    depend_on_order,
    differ,
    repeats,
)
from libero_rig.policies.launcher.generators import LOADING_SEED
from libero_rig.policies.play import episode_seed, query
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import NOMINAL, TaskId

# A policy that is the same and doesn't sample is asked this many times in all.
FEW = 4
# Any other is asked at least this many times.
MORE_QUERIES = 24
# The queries that tell sampling from memory, for a policy that doesn't repeat itself.
MEMORY_QUERIES = 60
# A queue of equal actions shows only when it runs out, and gives them in no time until then.
MAX_QUEUE, QUEUE_S = 128, 0.25
# A query that fails is asked again, unless failing takes long.
MAX_TRIES, FAILING_S = 6, 30.0


def questions_on(task: TaskId) -> list[Question]:
    """Return the questions that every run of this task has answers to."""
    return [Question(*task, start) for start in range(FEW)]


def question_seed(seed: int, question: Question, repeat: int = 0) -> int:
    """Return the seed of the question's episode in a run, and another for each repeat."""
    return (episode_seed(seed, *question) + repeat * 1_000_003) % 2**31


class Visit(NamedTuple):
    """What to find out from a policy, or from one of a suite's servers."""

    suite: str
    server: int
    settings: Settings
    seed: int
    # With any, a Python policy is examined on these for its contents and for memory.
    tasks: Sequence[TaskId]
    # What the policy is known to answer. With none, its answers are taken down.
    known: Answers

    @property
    def all_tasks(self) -> list[TaskId]:
        """The tasks whose scenes it needs."""
        return list(dict.fromkeys([*self.tasks, *(question.task_id for question in self.known)]))


class VisitResult(NamedTuple):
    """What a visit found."""

    contents: Contents | None
    answers: Answers
    differs: bool


class Examiner:
    """Puts questions to one loaded policy, each as an episode of a single query."""

    def __init__(
        self, policy: Policy, settings: Settings, seed: int, heartbeat: Callable[[], Any] = bool
    ) -> None:
        self._policy, self._settings, self._seed = policy, settings, seed
        self._heartbeat = heartbeat
        self._observations: dict[Question, dict[str, Any]] = {}
        # Every answer so far, apart from repeats under the same seed.
        self._answers: dict[Question, list[np.ndarray]] = {}
        self._at_once = min(policy.spec.batch_size, policy.spec.in_flight)

    def make(self, visit: Visit) -> VisitResult:
        """Make a visit. This raises `InputError` for a policy that remembers other episodes."""
        contents, tasks = None, list(visit.tasks)
        if tasks and self._policy.spec.is_python:
            contents = self._examine_python(tasks)
        if not visit.known:
            try:
                self._take_down(questions_on(tasks[0]))
            except PolicyError:
                self._take_down(self._answered(questions_on(tasks[0])))
        differs = bool(visit.known) and self._differs_from(visit.known)
        return VisitResult(contents, self._answers, differs)

    def _examine_python(self, tasks: list[TaskId]) -> Contents | None:
        """Return what the policy holds, once it has shown that it has no memory."""
        if self._at_once > 1 and self._repeats_itself_in_batches(_memory_questions(tasks)):
            with self._begin(Question(*tasks[0], 0), LOADING_SEED) as actor:
                return actor.contents()
        contents = self.warm_up(tasks)
        self._require_no_memory(self._answered(_memory_questions(tasks)))
        return contents

    def warm_up(self, tasks: list[TaskId]) -> Contents | None:
        """Make a first query, and return what the policy then holds, if it is a Python one.

        A policy may fail on some tasks or starts only. The task that it answered is left first.
        """
        began, tries = time.monotonic(), 0
        while True:
            question, tries = Question(*tasks[0], tries // len(tasks)), tries + 1
            try:
                with self._begin(question, LOADING_SEED) as actor:
                    self._query(actor, question)
                    return actor.contents()
            except PolicyError as error:
                if tries == FEW * len(tasks) or _is_hopeless(error, began):
                    raise
                tasks.append(tasks.pop(0))

    def _answered(self, questions: Sequence[Question]) -> list[Question]:
        """Return those of the questions that the policy answers, or raise if there are none."""
        began, answered = time.monotonic(), list[Question]()
        for question in questions:
            try:
                answered += self._sample([question], 1)
            except PolicyError as error:
                if not answered and (question == questions[-1] or _is_hopeless(error, began)):
                    raise
        return answered

    def _sample(self, questions: Sequence[Question], count: int) -> Answers:
        """Return `count` answers to each question, the first under its episode's own seed."""
        for question in questions:
            for repeat in range(len(self._answers.get(question, ())), count):
                answer = self._ask(question, repeat)
                self._answers.setdefault(question, []).append(answer)
        return {question: self._answers[question][:count] for question in questions}

    def _sample_in_batches(
        self, questions: Sequence[Question], count: int, tries: int = MAX_TRIES
    ) -> Answers:
        """Do as `_sample` does, but in no order, so that a server may answer a batch at a time."""
        given = self._answers
        wanted = [(q, repeat) for q in questions for repeat in range(len(given.get(q, ())), count)]
        if self._at_once > 1:
            for question in questions:
                self._observation(question)
            with ThreadPoolExecutor(self._at_once) as pool:
                answers = pool.map(lambda pair: self._ask(*pair, tries=tries), wanted)
                for (question, _), answer in zip(wanted, answers, strict=True):
                    given.setdefault(question, []).append(answer)
                    self._heartbeat()
        return self._sample(questions, count)

    def _take_down(self, questions: Sequence[Question]) -> None:
        """`merge` can ask nothing more, and two answers tell little of a policy that samples."""
        pairs = self._sample_in_batches(questions, 2).values()
        if not all(agree(*pair, absolute=self._settings.absolute) for pair in pairs):
            self._sample_in_batches(questions, MAX_ANSWERS)

    def _differs_from(self, known: Answers) -> bool:
        """Say whether the policy is shown not to be the one that gave these answers."""
        absolute, questions = self._settings.absolute, list(known)[:MAX_QUESTIONS]
        if repeats(known, self._sample_in_batches(questions[:FEW], 1), absolute=absolute):
            return False
        count = -(-MORE_QUERIES // len(questions))
        # A second, larger sample has to bear the first out. Only a refusal costs that much.
        counts = (max(count, 3), 4 * count)
        samples = (self._sample_in_batches(questions, n) for n in counts)
        return all(differ(known, sample, absolute=absolute) for sample in samples)

    def _require_no_memory(self, questions: list[Question]) -> None:
        """Raise if what the policy answers in one episode depends on the episodes before it."""
        first = {question: answer for question, (answer,) in self._sample(questions, 1).items()}
        is_constant = _same(*first.values())
        draw, began = random.Random(0), time.monotonic()
        # Not two in their first order, to which a queue that had just run out would answer alike.
        again = [questions[0], questions[-1]]
        asked, answers = questions + again, [*first.values(), *map(self._ask, again)]
        elsewhere = [q for q in questions if q.task_id != questions[0].task_id]
        while is_constant and len(asked) < MAX_QUEUE and time.monotonic() < began + QUEUE_S:
            asked.append(draw.choice(elsewhere or questions[1:] or questions))
            answers.append(self._ask(asked[-1]))
        if all(_same(first[q], answer) for q, answer in zip(asked, answers, strict=True)):
            return
        more = [draw.choice(questions) for _ in range(MEMORY_QUERIES)]
        if depend_on_order(asked + more, [*answers, *map(self._ask, more)]):
            raise InputError(
                "The policy's actions depend on its earlier episodes, as when it keeps a queue of "
                "actions in a global. Return the whole chunk, or make it a class whose reset() "
                "clears all that it remembers."
            )

    def _repeats_itself_in_batches(self, questions: Sequence[Question]) -> bool:
        """Say whether two batches in opposite orders show that only the observation counts.

        If not, they are forgotten: only a query that is alone draws its own random numbers.
        """
        with suppress(PolicyError):
            # A queue of whole batches may fail on one of another size, and be refilled for a retry.
            self._sample_in_batches(questions, 1, tries=1)
            pairs = self._sample_in_batches(questions[::-1], 2, tries=1).values()
            is_constant = _same(*(first for first, _ in pairs))
            if all(_same(*pair) for pair in pairs) and not is_constant:
                return True
        self._answers.clear()
        return False

    def needs_turns(self, task: TaskId) -> bool:
        """Say whether two episodes that are under way at once would disturb each other."""
        if len(answered := self._answered(questions_on(task))) < 2:
            return True
        one, other = answered[:2]
        alone = self._ask(one)
        if not _same(alone, self._ask(one)):
            return False
        with (
            self._begin(one, question_seed(self._seed, one)) as first,
            self._begin(other, question_seed(self._seed, other)) as second,
        ):
            self._query(second, other)
            if not _same(alone, self._query(first, one)):
                return True
        # Threads share the generators that a policy samples from.
        return not _same(alone, self._ask(one, 1))

    def _ask(self, question: Question, repeat: int = 0, *, tries: int = MAX_TRIES) -> np.ndarray:
        began, failures = time.monotonic(), 0
        while True:
            try:
                with self._begin(question, question_seed(self._seed, question, repeat)) as actor:
                    return self._query(actor, question)
            except PolicyError:
                failures += 1
                if failures == tries or time.monotonic() > began + FAILING_S:
                    raise

    def _query(self, actor: Actor, question: Question) -> np.ndarray:
        return query(actor, self._observation(question), self._policy.spec)[:MAX_ROWS]

    def _begin(self, question: Question, seed: int) -> closing[Actor]:
        instruction = self._observation(question)["instruction"]
        self._heartbeat()
        return closing(self._policy.begin(TaskInfo(question.suite, instruction, seed=seed)))

    def _observation(self, question: Question) -> dict[str, Any]:
        if question not in self._observations:
            suite, task, start = question
            spec = Manifest().spec(EpisodeKey(suite, task, NOMINAL, 0, start), self._settings)
            with computing():
                self._observations[question] = dict(Episode(spec).observe())
        # The policy may write on it.
        return copy.deepcopy(self._observations[question])


def _is_hopeless(error: PolicyError, began: float) -> bool:
    """Say whether another question would fare no better, or would take too long to fail."""
    return isinstance(error, UnreachableError) or time.monotonic() > began + FAILING_S


def _memory_questions(tasks: Sequence[TaskId]) -> list[Question]:
    return [*questions_on(tasks[0]), *(Question(*task, 0) for task in tasks[1:])]


def _same(first: np.ndarray, *others: np.ndarray) -> bool:
    return all(np.array_equal(first, other, equal_nan=True) for other in others)
