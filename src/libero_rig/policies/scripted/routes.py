"""Free ways from one pose of the hand to another."""

import itertools
from collections.abc import Iterator

import numpy as np

from libero_rig.policies.scripted.boxes import clearance
from libero_rig.policies.scripted.poses import UP, Pose, between
from libero_rig.policies.scripted.servo import Move

# Kept from obstacles in open travel, which is fast and cuts its corners.
MARGIN_M = 0.025
SPACING_M = 0.03
RISES_M = (0.0, 0.03, 0.06, 0.1, 0.14, 0.19, 0.25)
# Steps out from under an overhang.
SIDESTEPS_M = [np.array([x, y, 0]) * 0.07 for x, y in ((0, 0), (-1, 0), (0, 1), (0, -1), (1, 0))]


def travel(
    start: Pose, end: Pose, grip: float, shape: np.ndarray, obstacles: np.ndarray
) -> Iterator[Move]:
    """Moves over or around the obstacles that lead up to `end`, for boxes that the hand carries."""
    for corner in _corners(start, end, shape, obstacles):
        yield Move(corner, grip)


def _corners(start: Pose, end: Pose, shape: np.ndarray, obstacles: np.ndarray) -> list[Pose]:
    def lack_m(a: Pose, b: Pose, wanted_m: float, give_up_m: float) -> float:
        worst_m = 0.0
        for pose in between(a, b, SPACING_M):
            worst_m = max(worst_m, wanted_m - clearance(shape, pose, obstacles, wanted_m))
            if worst_m >= give_up_m:
                break
        return worst_m

    # The way out and the way in need be no freer than their ends.
    leaving_m, arriving_m = (clearance(shape, at, obstacles, MARGIN_M) / 2 for at in (start, end))
    if not lack_m(start, end, 2 * min(max(leaving_m, 0.01), max(arriving_m, 0.01)), 1e-9):
        return []
    best, least_m = [], np.inf
    for sidestep, rise_m in itertools.product(SIDESTEPS_M, RISES_M):
        aside = start.shifted(sidestep)
        height_m = max(start.pos[2], end.pos[2]) + rise_m
        first, second = (at.shifted(UP * (height_m - at.pos[2])) for at in (aside, end))
        legs = [
            (start, aside, leaving_m),
            (aside, first, leaving_m),
            (first, second, MARGIN_M),
            (second, end, arriving_m),
        ]
        worst_m = 0.0
        for leg in legs:
            if worst_m < least_m:
                worst_m = max(worst_m, lack_m(*leg, least_m))
        # A longer way has to be clearly freer.
        if worst_m < least_m:
            best, least_m = [aside, first, second], worst_m - 0.003
        if least_m <= 0:
            break
    return best
