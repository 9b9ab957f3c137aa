"""The built-in policy `baseline`: a small network that sees what a served model would."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from libero_rig._support.text import digest_of
from libero_rig.errors import InputError, require_index, require_name
from libero_rig.policies.base import Actor, Policy, PolicySpec, TaskInfo
from libero_rig.policies.baseline import network
from libero_rig.policies.baseline.weights import Weights, load_weights

SHIPPED = Path(__file__).parents[2] / "data" / "baseline.npz"
# The witness, whose demonstrations it learns from, looks again after as many.
USUAL_STEPS = 5
# Below this chance of a change, the network is taken to be sure of the gripper's command.
SURE = 0.03


@dataclass(frozen=True)
class BaselinePolicy(Policy):
    """A trained network. It holds the weights themselves, so that workers need no file."""

    name: str
    digest: str
    weights: Weights
    # How many actions of each predicted chunk are run.
    steps: int = USUAL_STEPS

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, str]) -> Self:
        """Load the shipped weights, or with `weights=FILE` the user's, named after that file.

        With `steps=N`, it runs that many actions for each query.
        """
        for key in arguments:
            require_name("argument of baseline", key, ["weights", "steps"])
        path = Path(arguments.get("weights", SHIPPED)).expanduser()
        weights, text = load_weights(path), str(arguments.get("steps", USUAL_STEPS))
        allowed = range(1, weights.card.architecture.layout.chunk_steps + 1)
        steps = require_index("count of steps", int(text) if text.isdecimal() else text, allowed)
        name = path.stem if steps == USUAL_STEPS else f"{path.stem}-{steps}-steps"
        return cls(name, digest_of(path.read_bytes(), 64), weights, steps)

    @property
    def spec(self) -> PolicySpec:
        card, steps = self.weights.card, {} if self.steps == USUAL_STEPS else {"steps": self.steps}
        return PolicySpec(
            name=self.name,
            identity={"weights": self.digest, **steps},
            notes={"training": card.training},
            suites=card.suites,
            absolute=card.origin_m is not None,
            cameras=card.cameras,
            image_size=card.image_size,
            is_built_in=True,
        )

    def begin(self, task: TaskInfo) -> Actor:
        if task.instruction not in self.weights.card.instructions:
            raise InputError(
                f"{self.name} was not trained to {task.instruction!r}. "
                "Choose the tasks that it was trained on with `task`."
            )
        return _Baseline(self, task.instruction)


class _Baseline(Actor):
    def __init__(self, policy: BaselinePolicy, instruction: str) -> None:
        (self._card, self._parameters), self._steps = policy.weights, policy.steps
        self._instruction = np.array([self._card.instructions.index(instruction)])
        self._gripper = _Gripper()

    def act(self, observation: Mapping[str, Any]) -> np.ndarray:
        card = self._card
        inputs = {"instruction": self._instruction, "arm": network.arm_features(observation)[None]}
        for camera in card.cameras:
            frame = network.downsample(observation[f"{camera}_image"])
            inputs[camera] = frame[None].astype(np.float32)
        prediction = card.architecture.forward(self._parameters, network.NUMPY, inputs)
        motions, grips = prediction.motions[0, : self._steps], prediction.grips[0, : self._steps]
        # Only the gripper command's sign counts, so "stay as you are" has to be exactly 0.
        grips = grips.clip(-1, 1).round() if grips.shape[1] == 1 else self._gripper.choose(grips)
        if card.origin_m is None:
            return np.column_stack([motions.clip(-1, 1), grips])
        # Imported here, so that a network of deltas loads no SciPy.
        from libero_rig.policies.baseline.poses import absolute_motions

        return np.column_stack([absolute_motions(motions, card.origin_m), grips])


class _Gripper:
    """Turns scores into commands. A chance of one in five must not mean never, so chances add up.

    The command changes at the query by which sampling would more likely than not have changed it.
    """

    def __init__(self) -> None:
        self._command, self._unchanged = 0, 1.0

    def choose(self, scores: np.ndarray) -> np.ndarray:
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        commands, kept = chances.argmax(axis=1), chances[0, self._command]
        is_hesitating = (commands == self._command).all() and kept < 1 - SURE
        self._unchanged = self._unchanged * kept if is_hesitating else 1.0
        if self._unchanged < 0.5:
            commands[:], self._unchanged = chances[0].argsort()[-2], 1.0
        self._command = commands[-1]
        return commands - 1
