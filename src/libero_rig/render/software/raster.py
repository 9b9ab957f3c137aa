"""Filling the samples that triangles cover, by OpenGL's rules for four samples a pixel.

Most triangles cover a few samples. Loops over their rows and columns would end where the CPU can't
foresee, so their blocks are queued and then filled in one long loop. Wide ones skip the queue.
"""

import inspect
from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Vectors, pixel_at
from libero_rig.render.software.lanes import WIDTH, Index, Lanes
from libero_rig.render.software.layout import BLOCK, BLOCK_SIDE, MAX_SIDE_PX, SAMPLES, Layer, Window
from libero_rig.render.software.memory import load, store
from libero_rig.render.software.triangles import block_code, decode_block, inset, sample_offset

# The queue is emptied when it is this long, which fits the nearest cache.
QUEUED_BLOCKS = 512
# From this width, a triangle's rows are long enough to be loops of their own.
WIDE_BLOCKS = 24
# For a box of each width, what its blocks add to the first one's code.
_UP, _ACROSS = np.divmod(np.arange(WIDTH), np.arange(WIDTH + 1).clip(1)[:, None])
_BOX_CODES = inspect.unwrap(block_code)(0, _ACROSS, _UP).astype(np.int32)
# Where each block begins along either axis. Reading it is quicker than converting a number.
_BLOCK_STARTS_PX = np.arange(0, MAX_SIDE_PX, BLOCK_SIDE, dtype=np.float32)

# A projected triangle's xs, its ys, its depth plane and its slot.
_Triangle = tuple[Vectors, Vectors, Vectors, int]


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
    target: RasterTarget, batch: Struct, wanted: int, first_slot: int, queue: np.ndarray
) -> None:
    """Fill the batch's first `wanted` triangles, in order: of two equally near, the later shows."""
    queued = 0
    for index in range(wanted):
        place = np.uint32(batch.wanted[index])
        is_wide = batch.blocks[place] >= WIDE_BLOCKS and not target.near_clip.size
        if batch.blocks[place] * batch.rows[place] <= WIDTH:
            queued = _queue_box(batch, place, queue, queued)
        elif not is_wide:
            queued = _queue_spans(batch, place, queue, queued)
        if is_wide or queued >= QUEUED_BLOCKS or index == wanted - 1:
            _fill_blocks(target, batch, first_slot, queue[:queued])
            queued = 0
        if is_wide:
            _fill_spans(target, batch, first_slot, place)


@inline_kernel
def _fill_spans(target: RasterTarget, batch: Struct, first_slot: int, place: Index) -> None:
    """Fill, row by row, the blocks that lie between a wide triangle's edges."""
    _, first_block, first_row = decode_block(batch.first_code[place])
    end_row, triangle = first_row + batch.rows[place], _triangle(batch, first_slot, place)
    for row in range(first_row, end_row, WIDTH):
        firsts, counts = _spans(batch, place, first_block, row)
        for up in range(min(WIDTH, end_row - row)):
            first, count = lanes.lane(firsts, up), lanes.lane(counts, up)
            for block in range(first, first + count):
                _fill_block(target, triangle, np.uint32(block), np.uint32(row + up), False)


@inline_kernel
def _queue_box(batch: Struct, place: Index, queue: np.ndarray, queued: int) -> int:
    """Queue all the blocks of a triangle's box, which are sixteen at most."""
    across = np.uint32(batch.blocks[place])
    store(queue, queued, load(_BOX_CODES[across], 0) + batch.first_code[place])
    return queued + batch.blocks[place] * batch.rows[place]


@inline_kernel
def _queue_spans(batch: Struct, place: Index, queue: np.ndarray, queued: int) -> int:
    """Queue, row by row, the blocks that lie between a larger triangle's edges."""
    _, first_block, first_row = decode_block(batch.first_code[place])
    end_row = first_row + batch.rows[place]
    for row in range(first_row, end_row, WIDTH):
        firsts, counts = _spans(batch, place, first_block, row)
        codes = block_code(np.intp(place), firsts, lanes.numbers() + row)
        for up in range(min(WIDTH, end_row - row)):
            code, count = lanes.lane(codes, up), lanes.lane(counts, up)
            for at in range(0, max(count, 1), WIDTH):
                store(queue, queued + at, block_code(0, lanes.numbers() + at, 0) + code)
            queued += count
    return queued


@inline_kernel
def _spans(batch: Struct, place: Index, first_block: int, first_row: int) -> tuple[Lanes, Lanes]:
    """Return, for sixteen rows, the first block that may be inside a triangle, and how many may."""
    left = lanes.floats(first_block * BLOCK_SIDE)
    right = left + (batch.blocks[place] * BLOCK_SIDE - 0.5)
    first, last = left, right
    for start in range(3):
        # In double precision, since a corner that was cut can lie a million pixels away.
        x, y = np.float64(batch.x[start, place]), np.float64(batch.y[start, place])
        rise = batch.y[(start + 1) % 3, place] - y
        run = (batch.x[(start + 1) % 3, place] - x) / rise
        per_row = run * BLOCK_SIDE
        crossing = x + (first_row * BLOCK_SIDE - y) * run + lanes.floats(lanes.numbers()) * per_row
        rises = lanes.floats(rise)
        first = max(lanes.where(rises < 0, crossing + min(per_row, 0.0) - 0.5, left), first)
        last = min(lanes.where(rises > 0, crossing + max(per_row, 0.0) + 0.5, right), last)
    firsts = lanes.ints(min(first, right) * (1 / BLOCK_SIDE))
    lasts = lanes.ints(max(last, left) * (1 / BLOCK_SIDE))
    return firsts, lanes.where(first <= last, lasts - firsts + 1, 0)


@inline_kernel
def _fill_blocks(target: RasterTarget, batch: Struct, first_slot: int, codes: np.ndarray) -> None:
    # Written twice, so that the usual loop doesn't ask about the clip.
    if target.near_clip.size:
        for code in codes:
            place, block, row = decode_block(code)
            _fill_block(target, _triangle(batch, first_slot, place), block, row, True)
    else:
        for code in codes:
            place, block, row = decode_block(code)
            _fill_block(target, _triangle(batch, first_slot, place), block, row, False)


@inline_kernel
def _fill_block(
    target: RasterTarget, triangle: _Triangle, block: Index, row: Index, is_clipped: bool
) -> None:
    """Draw a triangle at those of one block's samples where it is the nearest so far."""
    layer = target.layer
    at = (row * layer.slot.shape[1] + block * BLOCK) * SAMPLES
    (across, up), offset = pixel_at(lanes.numbers() >> 2, 0), sample_offset(lanes.numbers() & 3)
    x, y = offset[0] + across + _BLOCK_STARTS_PX[block], offset[1] + up + _BLOCK_STARTS_PX[row]
    (x0, x1, x2), (y0, y1, y2), (at_origin, slope_x, slope_y), slot = triangle
    is_outside = inset((x0 - x, x1 - x, x2 - x), (y0 - y, y1 - y, y2 - y)) < 0
    # −1 never wins, and `max` puts it in place of a sliver's NaN.
    inverse_depth = lanes.where(is_outside, -1.0, max(at_origin + slope_y * y + slope_x * x, -1.0))
    if is_clipped:
        is_behind = inverse_depth < load(target.near_clip, at)
        inverse_depth = lanes.where(is_behind, inverse_depth, -1.0)
    before = load(layer.inverse_depth, at)
    wins = inverse_depth >= before
    # Floats that are not negative are in the order of their bits.
    nearest = max(lanes.bits_of(inverse_depth), lanes.bits_of(before))
    store(layer.inverse_depth, at, lanes.from_bits(nearest))
    earlier = load(layer.slot, at)
    if lanes.HAS_MASKED_STORES:
        store(layer.slot, at, lanes.where(wins, slot, earlier))
    else:
        # The same, since slots only grow. LLVM makes a masked store of the line above.
        store(layer.slot, at, max(lanes.where(wins, slot, 0), earlier))


@inline_kernel
def _triangle(batch: Struct, first_slot: int, place: Index) -> _Triangle:
    xs, ys = _three(batch.x, place), _three(batch.y, place)
    return xs, ys, _three(batch.depth_plane, place), first_slot + place


@inline_kernel
def _three(field: np.ndarray, place: Index) -> Vectors:
    return field[0, place], field[1, place], field[2, place]
