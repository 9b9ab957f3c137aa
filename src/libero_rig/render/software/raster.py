"""Filling the samples that triangles cover, by OpenGL's rules for four samples a pixel.

Most triangles cover a few samples. Loops over their rows and columns would end where the CPU can't
foresee, so their blocks are queued and then filled in one long loop.
"""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Vectors
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import SAMPLES, Layer, Window
from libero_rig.render.software.memory import load, store
from libero_rig.render.software.triangles import BATCH_TRIANGLES, BLOCK, inset, sample_offset

# A triangle with more blocks in its box is filled row by row, and only between its edges.
MOST_QUEUED_BLOCKS = 64
_QUEUED = BATCH_TRIANGLES * MOST_QUEUED_BLOCKS + WIDTH
# For each block to fill, its triangle's place in the batch and its first pixel.
BLOCK_QUEUE = np.dtype(
    [("place", "i4", _QUEUED), ("column", "i4", _QUEUED), ("row", "i4", _QUEUED)]
)


class RasterTarget(NamedTuple):
    """Where triangles are drawn: over `layer`, and only behind `near_clip` unless it is empty."""

    layer: Layer
    near_clip: np.ndarray


class Triangle(NamedTuple):
    """One triangle of a batch; see `PROJECTED`."""

    x: Vectors
    y: Vectors
    depth_plane: Vectors
    slot: int


@inline_kernel
def clear(layer: Layer, window: Window, far_clip: np.ndarray) -> None:
    """Empty a window of a layer, so that only what is nearer than `far_clip` can be drawn."""
    for row in range(window.bottom, window.top):
        for at in range(window.left * SAMPLES, window.right * SAMPLES, WIDTH):
            farthest = load(far_clip[row], at) if far_clip.size else lanes.floats(0.0)
            store(layer.inverse_depth[row], at, farthest)
            store(layer.slot[row], at, lanes.ints(0))


@inline_kernel
def empty_bounds(layer: Layer, window: Window) -> Window:
    """Return the rows of a window in which some sample has no triangle."""
    bottom, top = window.top, window.bottom
    for row in range(window.bottom, window.top):
        lowest = lanes.ints(1)
        for at in range(window.left * SAMPLES, window.right * SAMPLES, WIDTH):
            lowest = min(load(layer.slot[row], at), lowest)
        if lanes.mask(lowest == 0):
            bottom, top = min(bottom, row), row + 1
    return Window(window.left, bottom, window.right, top)


@inline_kernel
def fill_batch(
    target: RasterTarget, batch: Struct, wanted: int, first_slot: int, queue: Struct
) -> None:
    """Fill the batch's first `wanted` triangles, in order: of two equally near, the later shows."""
    queued = 0
    for index in range(wanted):
        place = np.uint32(batch.wanted[index])
        if batch.blocks[place] * batch.rows[place] <= MOST_QUEUED_BLOCKS:
            queued = _queue_blocks(batch, place, queue, queued)
        else:
            _fill_queued(target, batch, first_slot, queue, queued)
            _fill_rows(target, batch, first_slot, place)
            queued = 0
    _fill_queued(target, batch, first_slot, queue, queued)


@inline_kernel
def _queue_blocks(batch: Struct, place: int, queue: Struct, queued: int) -> int:
    across, count = batch.blocks[place], batch.blocks[place] * batch.rows[place]
    for first in range(0, count, WIDTH):
        number = lanes.numbers() + first
        up = lanes.ints(lanes.floats(number) / across)
        store(
            queue.column, queued + first, (number - up * across + batch.first_block[place]) * BLOCK
        )
        store(queue.row, queued + first, up + batch.first_row[place])
        store(queue.place, queued + first, lanes.ints(place))
    return queued + count


@inline_kernel
def _fill_queued(
    target: RasterTarget, batch: Struct, first_slot: int, queue: Struct, queued: int
) -> None:
    for at in range(queued):
        triangle = _triangle(batch, first_slot, np.uint32(queue.place[at]))
        _fill_block(target, triangle, queue.column[at], queue.row[at])


@inline_kernel
def _fill_rows(target: RasterTarget, batch: Struct, first_slot: int, place: int) -> None:
    triangle, left = _triangle(batch, first_slot, place), batch.first_block[place] * BLOCK
    right = left + batch.blocks[place] * BLOCK - 1
    for row in range(batch.first_row[place], batch.first_row[place] + batch.rows[place]):
        first, last = _span(triangle, row, left, right)
        for column in range(first & -BLOCK, last + 1, BLOCK):
            _fill_block(target, triangle, column, row)


@inline_kernel
def _triangle(batch: Struct, first_slot: int, place: int) -> Triangle:
    x, y, plane = _three(batch.x, place), _three(batch.y, place), _three(batch.depth_plane, place)
    return Triangle(x, y, plane, first_slot + np.intp(place))


@inline_kernel
def _three(field: np.ndarray, place: int) -> Vectors:
    return field[0, place], field[1, place], field[2, place]


@inline_kernel
def _fill_block(target: RasterTarget, triangle: Triangle, column: int, row: int) -> None:
    (x0, x1, x2), (y0, y1, y2), (at_origin, slope_x, slope_y), slot = triangle
    offset_x, offset_y = sample_offset(lanes.numbers() & 3)
    x = offset_x + (lanes.numbers() >> 2) + lanes.floats(lanes.ints(column))
    y = offset_y + lanes.floats(lanes.ints(row))
    inverse_depth = at_origin + slope_y * y + slope_x * x
    layer = target.layer
    at = (row * layer.slot.shape[1] + column) * SAMPLES
    if target.near_clip.size:
        is_behind = inverse_depth < load(target.near_clip, at)
        inverse_depth = lanes.where(is_behind, inverse_depth, -1.0)
    inside = inset((x0 - x, x1 - x, x2 - x), (y0 - y, y1 - y, y2 - y))
    before = load(layer.inverse_depth, at)
    wins = min(inside, inverse_depth - before) >= 0
    # Floats that are not negative are in the order of their bits.
    nearest = _grown(lanes.bits_of(before), lanes.bits_of(inverse_depth), wins)
    store(layer.inverse_depth, at, lanes.from_bits(nearest))
    store(layer.slot, at, _grown(load(layer.slot, at), slot, wins))


@inline_kernel
def _grown(before: Lanes, larger: Lanes, flags: Lanes) -> Lanes:
    """Take `larger` where flagged. `where` would be a masked store, slow on AMD before Zen 4."""
    return max(lanes.where(flags, larger, 0), before)


@inline_kernel
def _span(triangle: Triangle, row: int, left: int, right: int) -> tuple[int, int]:
    """Return the first and last pixels of a row that may be inside the triangle."""
    first, last = float(left), float(right)
    for start, end in ((0, 1), (1, 2), (2, 0)):
        x, y = np.float64(triangle.x[start]), np.float64(triangle.y[start])
        rise = triangle.y[end] - y
        run = (triangle.x[end] - x) / rise
        below = x + (row - y) * run
        if rise < 0:
            first = max(first, below + min(run, 0.0) - 0.5)
        elif rise > 0:
            last = min(last, below + max(run, 0.0) + 0.5)
    return int(min(first, right + 4.0)), int(max(last, left - 4.0))
