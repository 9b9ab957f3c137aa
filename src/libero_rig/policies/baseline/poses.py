"""Absolute actions, as the numbers that a network predicts for them.

A pose is a position about an origin, then two columns of its rotation matrix, which unlike three
angles never jump. Each is scaled so that an error weighs as much as it does in a delta action.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from libero_rig.sim.controller import MAX_SHIFT_M, MAX_TURN_RAD

# The hand's orientation is reported, but the grip site's is commanded.
SITE_IN_HAND = Rotation.from_euler("z", -90, degrees=True)


def poses_of(deltas: np.ndarray, positions_m: np.ndarray, hand_quats: np.ndarray) -> np.ndarray:
    """Return the goal that each delta set from its hand's pose, about the world's origin."""
    deltas = deltas.clip(-1, 1)
    turns = Rotation.from_rotvec(deltas[:, 3:] * MAX_TURN_RAD)
    matrices = (turns * Rotation.from_quat(hand_quats) * SITE_IN_HAND).as_matrix() / MAX_TURN_RAD
    positions = positions_m / MAX_SHIFT_M + deltas[:, :3]
    return np.hstack([positions, matrices[..., 0], matrices[..., 1]])


def centre(poses: np.ndarray) -> tuple[float, float, float]:
    """Put the origin of these poses at their mean position, in place, and return it in metres."""
    mean = poses[..., :3].reshape(-1, 3).mean(axis=0, dtype=float)
    poses[..., :3] -= mean
    x_m, y_m, z_m = (mean * MAX_SHIFT_M).tolist()
    return x_m, y_m, z_m


def absolute_motions(poses: np.ndarray, origin_m: Sequence[float]) -> np.ndarray:
    """Return the world position and the nearest rotation vector of each predicted pose."""
    x, y = poses[:, 3:6] * MAX_TURN_RAD, poses[:, 6:] * MAX_TURN_RAD
    turns = Rotation.from_matrix(np.stack([x, y, np.cross(x, y)], axis=-1)).as_rotvec()
    return np.hstack([poses[:, :3] * MAX_SHIFT_M + origin_m, turns])
