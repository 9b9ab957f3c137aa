"""How hard it is for the arm to hold the hand at a pose."""

import math

import numpy as np

from libero_rig.policies.scripted.poses import HAND_DOWN, UP, Pose, angle_between, length

# The Panda's dimensions: base to shoulder, grip site to wrist, and the wrist's sideways offset.
SHOULDER_M, HAND_LENGTH_M, WRIST_OFFSET_M = 0.333, 0.204, 0.088
# With the wrist 0.72 m from the shoulder, the elbow snaps through straight and stays locked.
EASY_REACH_M = 0.64
# The last joint can't turn much further than this from its start.
MAX_TURN_RAD = math.radians(115)


def strain(hand: Pose, base_m: np.ndarray) -> float:
    angle = angle_between(hand.mat, HAND_DOWN)
    beyond_m = max(stretch_m(hand, base_m), stretch_m(hand.shifted(UP * 0.06), base_m))
    return 0.3 * angle + 10 * max(0.0, angle - MAX_TURN_RAD) + 20 * beyond_m + 2000 * beyond_m**2


def stretch_m(hand: Pose, base_m: np.ndarray) -> float:
    """How far beyond easy reach the wrist is."""
    reach = hand.backed_off(HAND_LENGTH_M).pos - base_m - UP * SHOULDER_M
    along_m = float(reach @ hand.mat[:, 2])
    across_m = length(reach - along_m * hand.mat[:, 2]) - WRIST_OFFSET_M
    return max(0.0, math.hypot(along_m, across_m) - EASY_REACH_M)
