"""A recorded demonstration on another rig: drawn again from its states, or else replayed."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.physics import mujoco
from libero_rig.effect import require_effect
from libero_rig.episode import Episode
from libero_rig.faults import Fault
from libero_rig.learning.demos import Demo, DemoStep, flat_state, replay, take_all
from libero_rig.sim.controller import SUBSTEP_HZ
from libero_rig.sim.rig import IDLE
from libero_rig.spec import EpisodeSpec

# What a fault may override to change how the arm and the objects move.
MOTION_HOOKS = ("apply", "on_step", "on_action", "on_feedback", "steps_per_second", "reply_delay_s")


class Recorded(NamedTuple):
    """What a user's file holds of one demonstration."""

    spec: EpisodeSpec
    actions: np.ndarray
    # The actions before any noise that `collect` added.
    intended: np.ndarray
    # Time, qpos and qvel before each action.
    states: np.ndarray
    # Whether the first state is from before the scene settled, and so was never seen.
    begins_unsettled: bool = False


class RecordedEpisode(Episode):
    """An episode in which nothing is simulated after settling: it is put into given states."""

    # Where the next step leads.
    next_state: np.ndarray | None = None

    def show(self, state: np.ndarray) -> None:
        """Go to a state, and sample the sensors as they were on the step that led to it."""
        model, data = self.rig.model, self.rig.data
        data.time, (qpos, qvel) = state[0], np.split(state[1:], [model.nq])
        data.qpos, data.qvel = qpos, qvel
        # Stock's poses are two substeps older than its state, and its joint angles one.
        mujoco.mj_integratePos(model, data.qpos, qvel, -2 / SUBSTEP_HZ)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_integratePos(model, data.qpos, qvel, 1 / SUBSTEP_HZ)
        self.rig.advance(IDLE, absolute=False, substeps=0)
        data.qpos = qpos

    def _advance(
        self, action: np.ndarray, absolute: bool, substeps: int, errors: np.ndarray
    ) -> None:
        if self.next_state is None:
            super()._advance(action, absolute, substeps, errors)
        else:
            self.burner_lit = self.goal_checker.burner_is_lit()
            self.show(self.next_state)


def changes_motion(fault: Fault) -> bool:
    """Return whether the same actions may lead elsewhere under this fault."""
    return fault.camera is None and any(map(fault.overrides, MOTION_HOOKS))


def repeat(recorded: Recorded, is_same_motion: bool) -> Demo | None:
    """Return a recording's demonstration on the rig of its spec, or None if it fails there.

    If that rig moves as the recorded one did, it can't fail: the stored states are drawn again.
    """
    spec, actions, intended, states, _ = recorded
    if not is_same_motion or len(states) != len(actions):
        return replay(spec, actions, intended)
    # States give the sensors' samples only nearly. What was simulated here repeats exactly.
    require_effect(spec)
    for narrows in (True, False):
        if np.array_equal(flat_state(episode := Episode(spec, narrows=narrows)), states[0]):
            steps = take_all(episode, actions, intended)
            if np.array_equal([step.state for step in steps], states):
                return Demo(spec, steps)
    return redraw(recorded)


def redraw(recorded: Recorded) -> Demo:
    """Return the demonstration with the stored states, as the rig of its spec shows them."""
    episode, states, steps = RecordedEpisode(recorded.spec), recorded.states.copy(), []
    if recorded.begins_unsettled and not episode.flag:
        states[0] = flat_state(episode)
    else:
        # The stored states hold even if settling diverged here.
        episode.flag = None
        episode.show(states[0])
    for index, action in enumerate(recorded.actions):
        steps.append(DemoStep(states[index], episode.observe(), action, recorded.intended[index]))
        episode.next_state = states[min(index + 1, len(states) - 1)]
        episode.step(action)
    return Demo(recorded.spec, steps)
