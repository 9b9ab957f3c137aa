"""Policies built to have one property each."""

from dataclasses import dataclass, replace

import numpy as np

from libero_rig.policies.base import Actor, Policy
from libero_rig.policies.scripted import ScriptedPolicy, _Scripted
from libero_rig.sim.rig import Loop
from tests.stock import IDLE


@dataclass(frozen=True)
class Privileged(Policy):
    actor: type

    @property
    def spec(self):
        return replace(ScriptedPolicy().spec, name=self.actor.__name__)

    def begin(self, task_info):
        return self.actor(task_info)


class Dawdler(Actor):
    """Right at any rate, but it waits for more steps than a short episode has at 5 Hz."""

    def __init__(self, task_info):
        self.witness, self.waits = ScriptedPolicy(witness=True).begin(task_info), 40

    def act(self, observation):
        self.waits -= 1
        return IDLE if self.waits >= 0 else self.witness.act(observation)


class Blinkered(Actor):
    """Plans a command that is right for 0.2 s, and gives it four times over."""

    def __init__(self, task_info):
        self.planner = _Scripted(task_info.episode, Loop(hz=5), task_info.episode.rig.model)

    def act(self, observation):
        return np.repeat(self.planner.act(observation), 4, axis=0)


def by_sight(observation):
    return np.full(7, observation["agentview_image"].mean() / 255)


def by_state(observation):
    return np.concatenate([observation["robot0_eef_pos"], np.zeros(4)])
