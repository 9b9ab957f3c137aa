"""Collected demonstrations, as the network's inputs and targets."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from libero_rig.errors import InputError
from libero_rig.learning.layout import FRAME_KEYS, READING_KEYS, demo_files, demo_names, reading
from libero_rig.policies.baseline.network import CHUNK_STEPS, FRAME_PX, arm_features, shrunk
from libero_rig.policies.baseline.weights import Card
from libero_rig.suites import SCENE_CAMERA, SUITES

# A hint is in this unit, which makes it about as large as an action.
HINT_UNIT_M = 0.1
# Within `robot_states`, which has every step.
HAND_POSITION = slice(2, 5)


class Samples(NamedTuple):
    card: Card
    # One row for each stored observation: `arm`, `instruction`, `target`, and each camera's frame.
    columns: dict[str, np.ndarray]


class _Contents(NamedTuple):
    path: Path
    suite: str
    instruction: str
    image_size: int
    demos: int
    samples: int


def load_samples(paths: Sequence[Path], cameras: Sequence[str]) -> Samples:
    files = [found for path in demo_files(paths) if (found := _contents(path))]
    if not files:
        raise InputError("These files hold no demonstration. Collect more.")
    sizes = sorted({file.image_size for file in files})
    if len(sizes) > 1 or sizes[0] % FRAME_PX:
        raise InputError(
            f"The frames are {' and '.join(map(str, sizes))} pixels wide. "
            f"Collect with one --image-size, which is a multiple of {FRAME_PX}."
        )
    instructions = tuple(sorted({file.instruction for file in files}))
    total, filled = sum(file.samples for file in files), 0
    columns: dict[str, np.ndarray] = {}
    for file in files:
        with reading(file.path) as data:
            for name in demo_names(data):
                rows = _rows(data[name], int(data.attrs["obs_every"]), cameras)
                count = len(rows["arm"])
                rows["instruction"] = np.full(count, instructions.index(file.instruction))
                for key, values in rows.items():
                    if key not in columns:
                        columns[key] = np.empty((total, *values.shape[1:]), values.dtype)
                    columns[key][filled : filled + count] = values
                filled += count
    suites = tuple(suite for suite in SUITES if any(file.suite == suite for file in files))
    training = {"demonstrations": sum(file.demos for file in files), "samples": total}
    return Samples(Card(suites, instructions, tuple(cameras), sizes[0], training), columns)


def _contents(path: Path) -> _Contents | None:
    with reading(path) as data:
        if "obs_every" not in data.attrs:
            raise InputError(
                f"{path} lacks the arm's velocities. "
                "Pass it through `libero-rig collect --replay` first."
            )
        shapes = [demo["obs"][FRAME_KEYS[SCENE_CAMERA]].shape for demo in data.values()]
        if not shapes:
            return None
        instruction = json.loads(data.attrs["problem_info"])["language_instruction"]
        samples = sum(shape[0] for shape in shapes)
        return _Contents(path, data.attrs["suite"], instruction, shapes[0][1], len(shapes), samples)


def _rows(demo: h5py.Group, every: int, cameras: Sequence[str]) -> dict[str, np.ndarray]:
    readings = {name: demo["obs"][key][()] for name, key in READING_KEYS.items()}
    actions = demo["intended_actions"][()]
    observed = np.arange(0, len(actions), every)
    # Past the end, the last action is held.
    chunks = actions.take(observed[:, None] + np.arange(CHUNK_STEPS), axis=0, mode="clip")
    positions = demo["robot_states"][:, HAND_POSITION]
    hints = _to_next_grip(positions, actions[:, -1])[observed] / HINT_UNIT_M
    return {
        "arm": arm_features(readings),
        "target": np.hstack([chunks.reshape(len(observed), -1), hints], dtype=np.float32),
        **{camera: shrunk(demo["obs"][FRAME_KEYS[camera]][()]) for camera in cameras},
    }


def _to_next_grip(positions: np.ndarray, grips: np.ndarray) -> np.ndarray:
    """At each step, the way to where the gripper's command next flips, or else to the end."""
    turns = np.flatnonzero(np.append(np.diff(grips > 0), True))
    return positions[turns[np.searchsorted(turns, np.arange(len(grips)))]] - positions
