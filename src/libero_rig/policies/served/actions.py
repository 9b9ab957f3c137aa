"""From a model's reply to LIBERO's actions."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np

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


class ReplyError(ValueError):
    """A reply that isn't what the protocol and the profile describe."""


def find_actions(reply: Any, keys: tuple[str, ...]) -> np.ndarray:
    """The reply's array, or its arrays under `keys` joined as columns."""
    if not keys:
        return decode_array(reply)
    for key in keys:
        if not isinstance(reply, dict) or key not in reply:
            held = f"only {list(reply)}" if isinstance(reply, dict) else f"just {reply!r:.80}"
            raise ReplyError(f"no {key!r}, {held}")
    return np.concatenate([np.atleast_1d(decode_array(reply[key])) for key in keys], axis=-1)


def decode_array(value: Any) -> np.ndarray:
    """Plain lists, or any of the servers' encodings of an array. Nothing is ever unpickled."""
    if isinstance(value, dict):
        array = _decode_map(
            {k.decode() if isinstance(k, bytes) else k: v for k, v in value.items()}
        )
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        array = np.array([decode_array(row) for row in value])
    elif isinstance(value, list | np.ndarray):
        # As objects first: one long string among many numbers would widen them all.
        array = np.asarray(value, dtype=getattr(value, "dtype", object))
        if array.dtype == object and all(type(item) in (int, float) for item in array.flat):
            array = array.astype(float)
    else:
        raise ReplyError(f"{value!r:.80} in place of an array")
    if array.dtype.kind not in "fiu":
        raise ReplyError("an array that isn't rows of numbers")
    return array


def _decode_map(fields: dict[str, Any]) -> np.ndarray:
    if "as_npy" in fields:
        # Read by hand, since np.load would allocate whatever the header claims.
        file = io.BytesIO(fields["as_npy"])
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if fortran else "C")
    if "__numpy__" in fields:
        data = base64.b64decode(fields["__numpy__"])
    elif "__ndarray__" in fields or "nd" in fields:
        data = fields["data"]
    else:
        raise ReplyError(f"a map of {list(fields)} in place of an array")
    return np.frombuffer(data, fields.get("dtype") or fields["type"]).reshape(fields["shape"])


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
