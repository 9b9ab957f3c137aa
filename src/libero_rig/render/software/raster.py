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
from libero_rig.render.software.triangles import BLOCK, inset, sample_offset

# Of a triangle with more blocks in its box, only those between its edges are queued.
MOST_BOX_BLOCKS = 32
# The queue is emptied when it is this long, which fits the nearest cache.
QUEUED_BLOCKS = 512


class BlockQueue(NamedTuple):
    """The blocks to fill. There must be room for a whole frame's, and twice QUEUED_BLOCKS more."""

    # Its triangle's place in the batch, its first pixel and its first sample's index.
    place: np.ndarray
    x: np.ndarray
    y: np.ndarray
    at: np.ndarray


class RasterTarget(NamedTuple):
    """Where triangles are drawn: over `layer`, and only behind `near_clip` unless it is empty."""

    layer: Layer
    near_clip: np.ndarray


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
    target: RasterTarget, batch: Struct, wanted: int, first_slot: int, queue: BlockQueue
) -> None:
    """Fill the batch's first `wanted` triangles, in order: of two equally near, the later shows."""
    queued, width = 0, target.layer.slot.shape[1]
    for index in range(wanted):
        place = np.uint32(batch.wanted[index])
        if batch.blocks[place] * batch.rows[place] <= MOST_BOX_BLOCKS:
            queued = _queue_box(batch, place, width, queue, queued)
        else:
            queued = _queue_spans(batch, place, width, queue, queued)
        if queued >= QUEUED_BLOCKS or index == wanted - 1:
            for block in range(queued):
                _fill_block(target, batch, first_slot, queue, block)
            queued = 0


@inline_kernel
def _put(queue: BlockQueue, index: int, place: int, block: Lanes, row: Lanes, width: int) -> None:
    store(queue.place, index, lanes.ints(place))
    store(queue.x, index, lanes.floats(block * BLOCK))
    store(queue.y, index, lanes.floats(row))
    store(queue.at, index, (row * width + block * BLOCK) * SAMPLES)


@inline_kernel
def _queue_box(batch: Struct, place: int, width: int, queue: BlockQueue, queued: int) -> int:
    across, count = batch.blocks[place], batch.blocks[place] * batch.rows[place]
    for first in range(0, count, WIDTH):
        number = lanes.numbers() + first
        up = lanes.ints(lanes.floats(number) / across)
        block, row = batch.first_block[place] + number - up * across, batch.first_row[place] + up
        _put(queue, queued + first, place, block, row, width)
    return queued + count


@inline_kernel
def _queue_spans(batch: Struct, place: int, width: int, queue: BlockQueue, queued: int) -> int:
    end_row = batch.first_row[place] + batch.rows[place]
    for first_row in range(batch.first_row[place], end_row, WIDTH):
        firsts, counts = _spans(batch, place, first_row)
        for up in range(min(WIDTH, end_row - first_row)):
            blocks, count = lanes.lane(firsts, up) + lanes.numbers(), lanes.lane(counts, up)
            for first in range(0, max(count, 1), WIDTH):
                _put(
                    queue, queued + first, place, blocks + first, lanes.ints(first_row + up), width
                )
            queued += count
    return queued


@inline_kernel
def _spans(batch: Struct, place: int, first_row: int) -> tuple[Lanes, Lanes]:
    """Return, for sixteen rows, the first block that may be inside a triangle, and how many may."""
    left = lanes.floats(batch.first_block[place] * BLOCK)
    right = left + (batch.blocks[place] * BLOCK - 0.5)
    first, last = left, right
    for start in range(3):
        # In double precision, since a corner that was cut can lie a million pixels away.
        x, y = np.float64(batch.x[start, place]), np.float64(batch.y[start, place])
        rise = batch.y[(start + 1) % 3, place] - y
        run = (batch.x[(start + 1) % 3, place] - x) / rise
        crossing = x + (first_row - y) * run + lanes.floats(lanes.numbers()) * run
        rises = lanes.floats(rise)
        first = max(lanes.where(rises < 0, crossing + min(run, 0.0) - 0.5, left), first)
        last = min(lanes.where(rises > 0, crossing + max(run, 0.0) + 0.5, right), last)
    first_block = lanes.ints(min(first, right) * (1 / BLOCK))
    last_block = lanes.ints(max(last, left) * (1 / BLOCK))
    return first_block, lanes.where(first <= last, last_block - first_block + 1, 0)


@inline_kernel
def _fill_block(
    target: RasterTarget, batch: Struct, first_slot: int, queue: BlockQueue, index: int
) -> None:
    layer, place, at = target.layer, np.uint32(queue.place[index]), queue.at[index]
    offset_x, offset_y = sample_offset(lanes.numbers() & 3)
    x, y = offset_x + (lanes.numbers() >> 2) + queue.x[index], offset_y + queue.y[index]
    (x0, x1, x2), (y0, y1, y2) = _three(batch.x, place), _three(batch.y, place)
    at_origin, slope_x, slope_y = _three(batch.depth_plane, place)
    is_outside = inset((x0 - x, x1 - x, x2 - x), (y0 - y, y1 - y, y2 - y)) < 0
    inverse_depth = lanes.where(is_outside, -1.0, max(at_origin + slope_y * y + slope_x * x, -1.0))
    if target.near_clip.size:
        is_behind = inverse_depth < load(target.near_clip, at)
        inverse_depth = lanes.where(is_behind, inverse_depth, -1.0)
    before = load(layer.inverse_depth, at)
    wins = inverse_depth >= before
    # Floats that are not negative are in the order of their bits.
    nearest = max(lanes.bits_of(inverse_depth), lanes.bits_of(before))
    store(layer.inverse_depth, at, lanes.from_bits(nearest))
    store(layer.slot, at, _grown(load(layer.slot, at), first_slot + np.intp(place), wins))


@inline_kernel
def _grown(before: Lanes, larger: Lanes, flags: Lanes) -> Lanes:
    """Take `larger` where flagged. `where` would be a masked store, which is slow to read back."""
    return max(lanes.where(flags, larger, 0), before)


@inline_kernel
def _three(field: np.ndarray, place: int) -> Vectors:
    return field[0, place], field[1, place], field[2, place]
