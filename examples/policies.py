"""The three kinds of Python policy. Each only lowers the hand; put your model in its place.

libero-rig check examples/policies.py:reach --arg speed=0.5
"""

import numpy as np


def reach(observation, speed=0.3):
    """A function returns the next (n, 7) actions, which are all run before it is called again."""
    return np.tile([0, 0, -speed, 0, 0, 0, -1], (5, 1))


class Smoothed:
    """A class may remember. It is built once for each worker, and reset for each episode."""

    def __init__(self, inertia=0.5):
        self.inertia = inertia

    def reset(self):
        self.last = np.zeros(7)

    def act(self, observation):
        self.last = self.inertia * self.last + (1 - self.inertia) * reach(observation)[0]
        return self.last


class Batched:
    """A class with `act_batch` is built once, and is given the waiting episodes together."""

    batch_size = 16
    cameras = ("agentview",)
    image_size = 128

    def act_batch(self, observations):
        return [reach(observation) for observation in observations]
