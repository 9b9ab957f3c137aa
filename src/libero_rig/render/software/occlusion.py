"""Culling what the table's top hides: the floor, the table's legs and the robot's mount."""

import math

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes, layout
from libero_rig.render.software.geometry import Vectors, to_eye
from libero_rig.render.software.lanes import Lanes
from libero_rig.render.software.layout import NO_PART, RenderPass
from libero_rig.sim.algebra import Triple, cross, dot, scale

# How far inside the hidden space a packet must be, which is far more than any rounding.
MARGIN_M = 0.02
# A part with more packets is no plain box, and one with a smaller top hides too little.
MOST_PACKETS, LEAST_AREA_M2 = 16, 0.25
# The hidden space lies inside so many planes: the top's own, and one through each of its edges.
PLANES = 5


def find_occluder(parts: np.ndarray, corners: list[np.ndarray]) -> int:
    """Return the part, not of the room, whose box has the largest top that it wholly fills."""
    areas = {NO_PART: LEAST_AREA_M2}
    is_plain = (parts["role"] == layout.OPAQUE) & (parts["packets"] <= MOST_PACKETS)
    for index in np.flatnonzero(is_plain & (parts["body"] != 0)).tolist():
        low, high = parts["box"][index]
        a, b, c = corners[index].reshape(-1, 3, 3, layout.PACKET).transpose(1, 0, 3, 2)
        is_on_top = np.min([a, b, c], axis=0)[..., 2] > high[2] - 1e-6
        area = np.cross(b - a, c - a)[is_on_top, 2].sum() / 2
        if math.isclose(area, np.prod((high - low)[:2]), rel_tol=1e-5):
            areas[index] = area
    return max(areas, key=areas.__getitem__)


@inline_kernel
def bound_hidden_space(seen: RenderPass, planes: np.ndarray) -> None:
    """Fill `planes`, each a unit normal that points inward and an offset, in the eye's frame."""
    _put(planes[0], (0.0, 0.0, 0.0), -math.inf)
    if seen.occluder == NO_PART or seen.is_mirrored:
        return
    part, pose, lens = seen.parts[seen.occluder], seen.poses[seen.occluder], seen.lens
    down = -float(pose[0, 2]), -float(pose[1, 2]), -float(pose[2, 2])
    eye_height_m = dot(down, _top_corner(part, pose, 0))
    # From any lower, the near plane might cut a hole in the top.
    to_corner_px = math.sqrt(lens.centre_x_px**2 + lens.centre_y_px**2 + lens.focal_px**2)
    if eye_height_m > MARGIN_M + lens.near_m * to_corner_px / lens.focal_px:
        _put(planes[0], down, -eye_height_m)
        for edge in range(4):
            inward = cross(_top_corner(part, pose, edge + 1), _top_corner(part, pose, edge))
            _put(planes[1 + edge], scale(inward, 1 / math.sqrt(dot(inward, inward))), 0.0)


@inline_kernel
def is_in_sight(planes: np.ndarray, centre: Vectors, radius: Lanes) -> Lanes:
    """Flag the spheres that are not wholly within the hidden space."""
    inside_m = lanes.floats(math.inf)
    for at in range(PLANES):
        normal = planes[at, 0], planes[at, 1], planes[at, 2]
        inside_m = min(dot(centre, normal) + planes[at, 3], inside_m)
    return inside_m < radius + MARGIN_M


@inline_kernel
def _top_corner(part: Struct, pose: np.ndarray, number: int) -> Triple:
    """Return a corner of a box's top in the eye's frame, counting anticlockwise from above."""
    return to_eye(
        pose, (part.box[(number + 1) >> 1 & 1, 0], part.box[number >> 1 & 1, 1], part.box[1, 2])
    )


@inline_kernel
def _put(plane: np.ndarray, normal: Triple, offset_m: float) -> None:
    plane[0], plane[1], plane[2] = normal
    plane[3] = offset_m
