"""Which boxes and spheres a camera may see, and where."""

import math

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, unchecked_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Vectors, to_eye, unfold
from libero_rig.render.software.lanes import WIDTH, Lanes, mask
from libero_rig.render.software.layout import BLOCK_SIDE, Pinhole, RenderPass, Window
from libero_rig.render.software.triangles import project


@unchecked_kernel
def screen_bounds(seen: RenderPass, is_wanted: np.ndarray, window: Window) -> Window:
    """Return the part of `window` that the wanted parts might touch."""
    lens = seen.lens
    left, bottom, right, top = window.right, window.top, window.left, window.bottom
    for index in range(len(seen.parts)):
        if not is_wanted[index]:
            continue
        corners = box_corners(seen.parts[index], seen.poses[index])
        if not box_in_view(lens, unfold(window), corners):
            continue
        if mask(corners[2] > -lens.near_m):
            return window
        x, y, _ = project(lens, corners)
        for corner in range(8):
            x_px, y_px = int(lanes.lane(x, corner)), int(lanes.lane(y, corner))
            left = min(left, (x_px - 1) * BLOCK_SIDE & -WIDTH)
            right = max(right, ((x_px + 1) * BLOCK_SIDE | WIDTH - 1) + 1)
            bottom = min(bottom, (y_px - 1) // BLOCK_SIDE)
            top = max(top, (y_px + 1) // BLOCK_SIDE + 1)
    left, right = max(left, window.left), min(right, window.right)
    return Window(left, max(bottom, window.bottom), right, min(top, window.top))


@inline_kernel
def box_corners(part: Struct, pose: np.ndarray) -> Vectors:
    """Return the eight corners of a part's bounding box, twice over, in the eye's frame."""
    number, box = lanes.numbers(), part.box
    x = lanes.where(number & 1 == 0, box[0, 0], box[1, 0])
    y = lanes.where(number & 2 == 0, box[0, 1], box[1, 1])
    return to_eye(pose, (x, y, lanes.where(number & 4 == 0, box[0, 2], box[1, 2])))


@inline_kernel
def box_in_view(lens: Pinhole, pixels: Window, corners: Vectors) -> bool:
    """Return whether a box may show within a rectangle of pixels."""
    # The slack covers rounding and snapping.
    near, left, right, bottom, top = _inside_sides(lens, pixels, corners, lanes.floats(1e-3))
    return min(mask(near), mask(left), mask(right), mask(bottom), mask(top)) > 0


@inline_kernel
def spheres_in_view(lens: Pinhole, pixels: Window, centre: Vectors, radius: Lanes) -> Lanes:
    """Flag the spheres, given in the eye's frame, that may show within a rectangle of pixels."""
    near, left, right, bottom, top = _inside_sides(lens, pixels, centre, radius)
    return near & left & right & bottom & top


@inline_kernel
def _inside_sides(
    lens: Pinhole, pixels: Window, centre: Vectors, radius: Lanes
) -> tuple[Lanes, ...]:
    """Flag the spheres that reach past the near plane, and inside each of the rectangle's sides."""
    x, y, distance = centre[0], centre[1], 0.0 - centre[2]
    return (
        distance + radius > lens.near_m,
        _within(lens, x, distance, radius, lens.centre_x_px - pixels.left),
        _within(lens, 0.0 - x, distance, radius, pixels.right - lens.centre_x_px),
        _within(lens, y, distance, radius, lens.centre_y_px - pixels.bottom),
        _within(lens, 0.0 - y, distance, radius, pixels.top - lens.centre_y_px),
    )


@inline_kernel
def _within(
    lens: Pinhole, inward: Lanes, distance: Lanes, radius: Lanes, margin_px: float
) -> Lanes:
    """Flag the spheres that reach inside one side of the view, `margin_px` from its axis."""
    length = math.sqrt(lens.focal_px**2 + margin_px**2)
    return inward * lens.focal_px + distance * margin_px + radius * length > 0
