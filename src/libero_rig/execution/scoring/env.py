"""The environment that a scored script is given. It runs in the script's simulator process."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from libero_rig.errors import InputError, RigError
from libero_rig.execution.player import NOTE_EVERY_S, Recording, Turn
from libero_rig.manifest import Manifest
from libero_rig.policies.fingerprint import MAX_ROWS, Question, agree
from libero_rig.policies.launcher.generators import acting_seed
from libero_rig.policies.play import Effort
from libero_rig.run.records import Record
from libero_rig.scripts.channel import ask
from libero_rig.scripts.env import ScriptEnv
from libero_rig.scripts.options import EnvOptions
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import CAMERAS, NOMINAL, NOMINAL_HZ, TaskId

# No script waits longer for the scene to settle. More motionless steps are its policy's own.
MAX_WAITING_STEPS = 50
# A script that has no cap is told that the episode is done, this long after its time is up.
MAX_STILL_STEPS = 3000


class Begun(NamedTuple):
    """The script has set a start, or with None some other state. The reply is an `Order`."""

    question: Question | None
    settings: Settings


class Order(NamedTuple):
    """What to make of the episode that the script has begun. With neither, it is skipped."""

    seed: int | None = None
    # The benchmark's episode, to be played and scored.
    turn: Turn | None = None
    # How many steps to show the nominal start for, to learn the script's answer to it.
    question_steps: int = 0


class Acted(NamedTuple):
    """The script is still stepping, and has taken these new actions in a scored episode."""

    question: Question | None
    actions: np.ndarray


class Ended(NamedTuple):
    """An episode or a question is over. With no result, the script left it early."""

    question: Question
    # The record of an episode, or the actions that answer a question.
    result: Record | np.ndarray | None
    absolute: bool = False
    # The steps in which the script waited, and those in which it acted.
    waited: int = 0
    steps: int = 0


class ScoredEnv(ScriptEnv):
    """Plays the episode that the coordinator orders for each start that the script sets."""

    def __init__(self, task: TaskId, options: EnvOptions, settings: Settings) -> None:
        if options.control_freq != NOMINAL_HZ:
            raise _fatal(
                f"The script asks for a control_freq of {options.control_freq}. Leave it at "
                f"{NOMINAL_HZ}: the benchmark sets each episode's rate."
            )
        sizes = {camera.name: max(camera.size) for camera in options.cameras()}
        size = max(sizes.values(), default=settings.image_size)
        cameras = tuple(filter(sizes.__contains__, CAMERAS))
        settings = replace(settings, cameras=cameras, image_size=size)
        super().__init__(task, options, settings=settings)
        self._noted_at = 0.0
        self._forget()

    @property
    def success(self) -> bool:
        return self._order.turn is not None and self.episode.success

    @property
    def done(self) -> bool:
        return self.success or self._steps_to_done <= 0

    def construct(self, random: np.random.RandomState) -> None:
        self._show(0)

    def reset(self, random: np.random.RandomState) -> None:
        # The manifest places everything, once the script has set a start.
        self._leave()
        self._show(0)

    def set_init_state(self, state: np.ndarray) -> None:
        self._leave()
        start = self.start_of(state)
        question = None if start is None else Question(*self.task, start)
        self._order = order = ask(Begun(question, self.settings))
        self._question = question if order.turn or order.question_steps else None
        self._replied = time.perf_counter()
        if order.turn:
            try:
                self._recording = Recording(order.turn.spec, self.rig)
            except RigError as error:
                raise _fatal(str(error)) from error
            self.episode = self._recording.episode
            self._steps_to_done = self.episode.max_steps + MAX_STILL_STEPS
        else:
            self._show(start or 0)
            self._steps_to_done = order.question_steps or 1
        # So that a script samples as its policy would under `run`.
        self.script_seed = None if order.seed is None else acting_seed(order.seed)

    def step(self, action: np.ndarray, absolute: bool) -> None:
        self._policy_s += time.perf_counter() - self._replied
        if self._is_waiting(action, absolute):
            self._waiting.append(action)
            # How long a scored script waited may show only from where it leaves the episode.
            undecided = self.episode.max_steps if self._order.turn else 0
            if len(self._waiting) > MAX_WAITING_STEPS + undecided:
                self._stand_still()
        else:
            if len(self._waiting) > MAX_WAITING_STEPS:
                self._stand_still()
            self._take(action, absolute)
        if time.monotonic() > self._noted_at + NOTE_EVERY_S:
            self._note()
        self._replied = time.perf_counter()

    def sample_sensors(self) -> None:
        """The benchmark's episode has one observation for each step."""

    def forward(self) -> None:
        """Nothing but a step changes the benchmark's episode."""

    def close(self) -> None:
        self._leave()

    def forked(self) -> None:
        self._forget()

    def _show(self, start: int) -> None:
        self.begin(Manifest().spec(EpisodeKey(*self.task, NOMINAL, 0, start), self.settings))

    def _forget(self) -> None:
        self._order, self._question, self._steps_to_done = Order(), None, 1
        self._waiting, self._answer = list[np.ndarray](), list[np.ndarray]()
        self._has_acted = self._is_resampled = self._is_absolute = False
        self._noted_steps, self._policy_s, self._replied = 0, 0.0, time.perf_counter()

    def _is_waiting(self, action: np.ndarray, absolute: bool) -> bool:
        """The episode comes settled, so the script's own steps for that take no time."""
        is_motionless = not (absolute or action[:6].any()) and action[6] <= 0
        is_alike = not self._waiting or action[6] == self._waiting[0][6]
        return bool(is_motionless and is_alike and not self._has_acted)

    def _stand_still(self, steps: int | None = None) -> None:
        """Take the motionless steps that were the policy's, by default all past the usual wait."""
        waiting, self._waiting = self._waiting, []
        for action in waiting[-steps if steps else self.settings.settle_steps :]:
            self._take(action, absolute=False)

    def _take(self, action: np.ndarray, absolute: bool) -> None:
        self._has_acted, self._is_absolute = True, absolute
        self._steps_to_done -= 1
        if self._question and self._order.turn:
            self._play(self._order.turn, action)
        elif self._question:
            self._answer.append(action)
            if self.done:
                self._end(np.array(self._answer[:MAX_ROWS]))

    def _play(self, turn: Turn, action: np.ndarray) -> None:
        episode, absolute = self.episode, turn.spec.settings.absolute
        if self._is_absolute != absolute:
            raise _fatal("The script mixes deltas and poses. Keep use_delta as it is once it acts.")
        # A retry is no second chance.
        for taken in turn.earlier[episode.steps : episode.steps + 1]:
            self._is_resampled |= not agree(action[None], taken[None], absolute=absolute)
            action = taken
        episode.step(action)
        self._recording.after_step()
        if episode.done:
            effort = Effort(episode.steps, self._policy_s, self._is_resampled)
            self._end(self._recording.record(effort))

    def _note(self) -> None:
        turn, new = self._order.turn, list[np.ndarray]()
        if turn and self._question:
            new = self.episode.actions[max(self._noted_steps, len(turn.earlier)) :]
            self._noted_steps = self.episode.steps
        ask(Acted(self._question, np.array(new).reshape(-1, 7)))
        self._noted_at = time.monotonic()

    def _end(self, result: Record | np.ndarray | None) -> None:
        question, self._question = self._question, None
        assert question is not None
        ask(Ended(question, result, self._is_absolute, len(self._waiting), self.episode.steps))

    def _leave(self) -> None:
        if self._question and not self._has_acted:
            allowed, waited = self.episode.max_steps, len(self._waiting)
            # A policy may never move. It has shown that if the script went through a whole episode.
            if waited >= min(allowed + self.settings.settle_steps, max(allowed, MAX_WAITING_STEPS)):
                self._stand_still(allowed)
        if self._question:
            self._note()
            self._end(np.array(self._answer[:MAX_ROWS]) if self._answer else None)
        self._forget()


def _fatal(message: str) -> RigError:
    """A script may swallow what it is raised, so the coordinator hears of it first."""
    ask(error := InputError(message))
    return error
