"""One demonstration, performed by the witness or replayed from its actions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from libero_rig._support.physics import mujoco
from libero_rig.effect import require_effect
from libero_rig.episode import Episode
from libero_rig.policies.base import TaskInfo
from libero_rig.policies.scripted import ScriptedPolicy
from libero_rig.replies import ReplyQueue
from libero_rig.spec import EpisodeSpec
from libero_rig.tasks.scene import load_scene

# The share of the witness's chunks that are disturbed.
DISTURBED_SHARE = 0.5
# A still hand is disturbed as if it moved at this share of the top speed.
RESTING_SPEED = 0.25
# A full turn command goes much further than a full shift.
NOISE_SCALE = np.array([1, 1, 1, 0.4, 0.4, 0.4, 0])


def shifted(spec: EpisodeSpec, x_m: float, y_m: float) -> EpisodeSpec:
    """Return the episode with every object and fixture moved alike, so that none meets another."""
    model, state = load_scene(*spec.key.task_id).model, np.array(spec.state)
    loose = 1 + model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    state[loose] += x_m
    state[loose + 1] += y_m
    fixtures = {name: (p[0] + x_m, p[1] + y_m, *p[2:]) for name, p in spec.fixtures.items()}
    return replace(spec, state=state, fixtures=fixtures)


class DemoStep(NamedTuple):
    """What was so before an action, then the action. Images are drawn only if they are read."""

    state: np.ndarray
    observation: Mapping[str, Any]
    action: np.ndarray
    # The action before it was disturbed.
    intended: np.ndarray


class Demo(NamedTuple):
    """An episode that reached its goal, step by step."""

    spec: EpisodeSpec
    steps: list[DemoStep]
    # Observations are to be stored for one step in this many.
    every: int = 1


def perform(spec: EpisodeSpec, noise: float) -> Demo | None:
    """Return the witness's demonstration, if it succeeds. `noise` pushes the arm off its course."""
    require_effect(spec)
    episode = Episode(spec)
    steps: list[DemoStep] = []
    scene, rng = episode.rig.scene, np.random.default_rng([spec.noise_seed, 1])
    witness = ScriptedPolicy(witness=True).begin(
        TaskInfo(scene.suite, scene.instruction, episode=episode)
    )

    sent_queue, intended_queue = ReplyQueue(episode), ReplyQueue(episode)

    def play_chunk() -> None:
        chunk = np.asarray(witness.act(episode.observe()))
        sent, _ = sent_queue.actions_for((chunk + noise * _disturbance(chunk, rng)).clip(-1, 1))
        intended, _ = intended_queue.actions_for(chunk)
        steps.extend(take_all(episode, sent, intended))

    while not episode.done:
        play_chunk()
    if episode.success:
        # Once more, so that letting go is in the data; what is let go may bounce before it rests.
        play_chunk()
        while not episode.done:
            play_chunk()
    return Demo(spec, steps) if episode.success else None


def replay(spec: EpisodeSpec, actions: np.ndarray, intended: np.ndarray) -> Demo | None:
    """Return the demonstration that these actions make, if the goal holds after the last."""
    require_effect(spec)
    episode = Episode(spec)
    steps = take_all(episode, actions, intended)
    return Demo(spec, steps) if episode.success else None


def take_all(episode: Episode, actions: np.ndarray, intended: np.ndarray) -> list[DemoStep]:
    """Run each of the actions, whether or not the goal holds on the way, and return the steps."""
    return [_take(episode, *pair) for pair in zip(actions, intended, strict=True)]


def flat_state(episode: Episode) -> np.ndarray:
    """Return the episode's time, qpos and qvel, as LIBERO stores a state."""
    data = episode.rig.data
    return np.hstack([data.time, data.qpos, data.qvel])


def _take(episode: Episode, action: np.ndarray, intended: np.ndarray) -> DemoStep:
    step = DemoStep(flat_state(episode), episode.observe(), action, intended)
    episode.step(action)
    return step


def _disturbance(chunk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one offset for a whole chunk, since independent ones would mostly cancel."""
    speed = RESTING_SPEED + np.abs(chunk[:, :3]).max(axis=1).mean()
    return (rng.random() < DISTURBED_SHARE) * rng.normal(0, speed * NOISE_SCALE)
