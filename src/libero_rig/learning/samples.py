"""Collected demonstrations, as the network's inputs and targets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import msgspec
import numpy as np

from libero_rig.episode import ACTION_SIZE
from libero_rig.errors import InputError
from libero_rig.learning.layout import (
    FRAME_KEYS,
    READINGS,
    demo_files,
    demo_names,
    numbers_of,
    reading,
    require_frames,
    rows_of,
    text_attribute,
)
from libero_rig.policies.baseline import poses
from libero_rig.policies.baseline.network import FRAME_PX, arm_features, downsample
from libero_rig.policies.baseline.weights import ModelCard
from libero_rig.suites import KNOWN_SUITES, SCENE_CAMERA

# A hint is in this unit, which makes it about as large as an action.
HINT_UNIT_M = 0.1
# The hand has settled on its grasp this many steps after the gripper is told to close.
SETTLING_STEPS = 5
# Episodes are won or lost in the steps just before that, so those are drawn more often.
CRITICAL_STEPS, CRITICAL_REPEATS = 25, 3
# Within `robot_states`, which has every step.
HAND_POSITION, HAND_QUAT = slice(2, 5), slice(5, 9)
ROBOT_STATE_SIZE = 9


class TrainingSet(NamedTuple):
    """The rows to learn from, and the card of the model that they will train."""

    card: ModelCard
    # One row for each stored observation: the network's inputs, each field of its prediction, and
    # `repeats`, which is how much more often than usual the row is to be drawn.
    columns: dict[str, np.ndarray]


class _Problem(msgspec.Struct):
    language_instruction: str


class _FileSummary(NamedTuple):
    path: Path
    suite: str
    instruction: str
    image_size: int
    # Observations are of one step in this many.
    every: int
    demos: int
    samples: int


def load_samples(
    paths: Sequence[Path],
    cameras: Sequence[str],
    *,
    reads_state: bool = True,
    absolute: bool = False,
) -> TrainingSet:
    """Read the demonstrations in these files and folders, for a network with these inputs.

    With `absolute`, it is to predict the poses that the actions commanded.
    """
    files = [found for path in demo_files(paths) if (found := _summary(path))]
    if not files:
        raise InputError("These files hold no demonstration. Collect more.")
    sizes = sorted({file.image_size for file in files})
    if len(sizes) > 1 or sizes[0] % FRAME_PX:
        raise InputError(
            f"The frames are {' and '.join(map(str, sizes))} pixels wide. "
            f"Collect with one `image_size`, which is a multiple of {FRAME_PX}."
        )
    instructions = tuple(sorted({file.instruction for file in files}))
    total, filled = sum(file.samples for file in files), 0
    suites = tuple(suite for suite in KNOWN_SUITES if any(file.suite == suite for file in files))
    training = {"demonstrations": sum(file.demos for file in files), "samples": total}
    card = ModelCard(suites, instructions, tuple(cameras), sizes[0], training)
    columns: dict[str, np.ndarray] = {}
    for file in files:
        with reading(file.path) as data:
            for name in demo_names(data):
                rows = _rows(data[name], file, card, absolute)
                count = len(rows["arm"])
                rows["instruction"] = np.full(count, instructions.index(file.instruction))
                for key, values in rows.items():
                    if key not in columns:
                        columns[key] = np.empty((total, *values.shape[1:]), values.dtype)
                    columns[key][filled : filled + count] = values
                filled += count
    origin_m = poses.centre(columns["motions"]) if absolute else None
    card = msgspec.structs.replace(card, reads_state=reads_state, origin_m=origin_m)
    return TrainingSet(card, columns)


def _summary(path: Path) -> _FileSummary | None:
    with reading(path) as data:
        if "obs_every" not in data.attrs:
            raise InputError(
                f"{path} lacks the arm's velocities. "
                "Pass it through `libero-rig collect --replay` first."
            )
        frames = [data[name]["obs"][FRAME_KEYS[SCENE_CAMERA]] for name in demo_names(data)]
        if not frames:
            return None
        suite, every = text_attribute(data, "suite"), int(data.attrs["obs_every"])
        if suite not in KNOWN_SUITES or every < 1:
            raise ValueError("its attribute suite or obs_every is wrong")
        problem = msgspec.json.decode(data.attrs["problem_info"], type=_Problem)
        side, samples = frames[0].shape[1], sum(map(rows_of, frames))
        instruction = problem.language_instruction
        return _FileSummary(path, suite, instruction, side, every, len(frames), samples)


def _rows(
    demo: h5py.Group, file: _FileSummary, card: ModelCard, absolute: bool
) -> dict[str, np.ndarray]:
    steps, seen = rows_of(demo["intended_actions"]), demo["obs"]
    observed = np.arange(0, steps, file.every)
    count, side = len(seen[FRAME_KEYS[SCENE_CAMERA]]), file.image_size
    if count != len(observed):
        raise ValueError(f"{demo.name} has {count:,} observations of {steps:,} steps")
    readings = {name: numbers_of(seen[key], count, size) for name, (key, size) in READINGS.items()}
    frames = {c: require_frames(seen[FRAME_KEYS[c]], count, side)[()] for c in card.cameras}
    actions = numbers_of(demo["intended_actions"], steps, ACTION_SIZE)
    states = numbers_of(demo["robot_states"], steps, ROBOT_STATE_SIZE)
    motions, grips = actions[:, :-1], np.sign(actions[:, -1]).astype(int)
    positions_m, settled = states[:, HAND_POSITION], _next_grip(grips)[observed]
    hints = (positions_m[settled] - positions_m[observed]) / HINT_UNIT_M
    if absolute:
        motions = poses.poses_of(motions, positions_m, states[:, HAND_QUAT])
    # Past the end, the last action is held.
    ahead = (observed[:, None] + np.arange(card.architecture.layout.chunk_steps)).clip(0, steps - 1)
    return {
        "arm": arm_features(readings),
        "motions": motions[ahead].astype(np.float32),
        "grips": grips[ahead] + 1,
        "hints": hints.astype(np.float32),
        "repeats": np.where(settled - observed <= CRITICAL_STEPS, CRITICAL_REPEATS, 1),
        **{camera: downsample(pixels) for camera, pixels in frames.items()},
    }


def _next_grip(grips: np.ndarray) -> np.ndarray:
    """Return for each step the next at which the hand has just opened or closed, or the last."""
    flips = np.flatnonzero(np.diff(grips > 0)) + SETTLING_STEPS
    ends = np.append(flips, len(grips)).clip(0, len(grips) - 1)
    return ends[np.searchsorted(ends, np.arange(len(grips)))]
