"""From a model's reply to LIBERO's actions."""

from collections.abc import Callable

import numpy as np

from libero_rig.policies.served.arrays import ReplyError
from libero_rig.policies.served.profile import Actions
from libero_rig.sim.rotations import rotation_vector

# To LIBERO's command, in which -1 opens and +1 closes.
GRIPPERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": lambda value: value,
    "binary": lambda value: np.where(value < 0, -1.0, 1.0),
    "one_opens": lambda value: -np.sign(2 * value - 1),
    "one_closes": lambda value: np.where(value > 0.5, 1.0, -1.0),
}
POSE_COLUMNS = {"axis_angle": 6, "rot6d": 9}


def take_rows(array: np.ndarray, meaning: Actions, steps: int | None) -> np.ndarray:
    """The rows to run, in the model's own terms."""
    rows, columns = np.array(array, dtype=float, ndmin=2), POSE_COLUMNS[meaning.rotation] + 1
    wide_enough = rows.shape[-1] >= columns if meaning.padded else rows.shape[-1] == columns
    if rows.ndim != 2 or not wide_enough or len(rows) < (steps or 1):
        raise ReplyError(
            f"actions of shape {array.shape}, where {steps or 1} or more rows of {columns} are due"
        )
    return rows[:steps, :columns]


def to_commands(rows: np.ndarray, meaning: Actions) -> np.ndarray:
    """(n, 7) actions. A row that isn't finite becomes NaN, which fails the episode."""
    with np.errstate(all="ignore"):
        turns = _from_rot6d(rows[:, 3:9]) if meaning.rotation == "rot6d" else rows[:, 3:6]
        commands = np.column_stack([rows[:, :3], turns, GRIPPERS[meaning.gripper](rows[:, -1])])
    commands[~np.isfinite(rows).all(axis=1)] = np.nan
    return commands


def _from_rot6d(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on a matrix's first two columns; NaN where they span no plane."""
    first = columns[:, :3] / np.linalg.norm(columns[:, :3], axis=1, keepdims=True)
    second = columns[:, 3:] - (first * columns[:, 3:]).sum(axis=1, keepdims=True) * first
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    third = np.cross(first, second)
    matrices, turns = np.stack([first, second, third], axis=-1), np.full(first.shape, np.nan)
    for row in np.flatnonzero(np.linalg.norm(third, axis=1) > 0.5):
        turns[row] = rotation_vector(matrices[row])
    return turns
