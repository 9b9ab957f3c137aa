"""Projecting packets of triangles onto the image, and dropping those that cover no sample."""

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Corners, Vectors
from libero_rig.render.software.lanes import Lanes
from libero_rig.render.software.layout import BLOCK_SIDE, PACKET, SAMPLES, Pinhole, Window
from libero_rig.render.software.memory import append_flagged, load_three, store
from libero_rig.sim.algebra import cross, dot, scale, subtract

# The standard pattern, in eighths of a pixel, a digit for each sample from the right.
SAMPLE_X_EIGHTHS, SAMPLE_Y_EIGHTHS = 0x5173, 0x7531
SUBPIXELS = 256
# Packets are projected this many at a time, and then filled.
BATCH_PACKETS = 8
# The near plane can cut each packet in two. One more keeps the fields in different cache sets.
BATCH_TRIANGLES = (2 * BATCH_PACKETS + 1) * PACKET

# A batch of projected triangles. Each field's last index is the triangle's place in the batch.
PROJECTED = np.dtype(
    [
        # Of each corner, in pixels.
        ("x", "f4", (3, BATCH_TRIANGLES)),
        ("y", "f4", (3, BATCH_TRIANGLES)),
        # Inverse depth at pixel (0, 0), and its slopes along x and y.
        ("depth_plane", "f4", (3, BATCH_TRIANGLES)),
        # The box of blocks that holds its samples: its first block as a `block_code`, and its size.
        ("first_code", "i4", BATCH_TRIANGLES),
        ("blocks", "i4", BATCH_TRIANGLES),
        ("rows", "i4", BATCH_TRIANGLES),
        # The places of the triangles to fill, in order.
        ("wanted", "i4", BATCH_TRIANGLES),
        # For each packet, a bit for each triangle that may show, as far as is known.
        ("may_show", "i4", 2 * BATCH_PACKETS),
    ]
)


@inline_kernel
def block_code(place: Lanes, block: Lanes, row: Lanes) -> Lanes:
    """Return one word for a triangle's place in the batch, and a block's number and row."""
    return place + (block << 10) + (row << 21)


@inline_kernel
def decode_block(code: int) -> tuple[int, int, int]:
    """Return what `block_code` was given."""
    return code & 1023, code >> 10 & 2047, code >> 21 & 2047


@inline_kernel
def project_packet(lens: Pinhole, corners: Corners, batch: Struct, place: int) -> None:
    """Put a packet's corners in the batch, in pixels."""
    for corner in range(3):
        x, y, _ = project(lens, corners[corner])
        store(batch.x[corner], place, _snap(x))
        store(batch.y[corner], place, _snap(y))


@inline_kernel
def list_wanted(pixels: Window, batch: Struct, places: int) -> int:
    """List the batch's triangles that face the eye and may cover a sample, and count them."""
    # In short loops, since in a long one each operation would wait for the one before.
    for place in range(0, places, PACKET):
        (x0, x1, x2), (y0, y1, y2) = xs, ys = load_three(batch.x, place), load_three(batch.y, place)
        first_block, blocks, in_columns = _blocks(xs, pixels.left, pixels.right)
        first_row, rows, in_rows = _blocks(ys, pixels.bottom, pixels.top)
        store(batch.first_code, place, block_code(lanes.numbers() + place, first_block, first_row))
        store(batch.blocks, place, blocks)
        store(batch.rows, place, rows)
        faces_eye = (x1 - x0) * (y2 - y0) > (x2 - x0) * (y1 - y0)
        batch.may_show[place // PACKET] &= lanes.mask(in_columns & in_rows & faces_eye)
    for place in range(0, places, PACKET):
        xs, ys = load_three(batch.x, place), load_three(batch.y, place)
        batch.may_show[place // PACKET] &= lanes.mask(_may_cover(xs, ys))
    wanted = 0
    for place in range(0, places, PACKET):
        wanted = append_flagged(batch.wanted, wanted, place, batch.may_show[place // PACKET])
    return wanted


@inline_kernel
def project(lens: Pinhole, corner: Vectors) -> Vectors:
    """Return a point's pixel coordinates and its inverse depth."""
    inverse_depth = -1.0 / corner[2]
    x, y, _ = scale(corner, inverse_depth * lens.focal_px)
    return x + lens.centre_x_px, y + lens.centre_y_px, inverse_depth


@inline_kernel
def sample_offset(sample: Lanes) -> tuple[Lanes, Lanes]:
    """Return where in its pixel the sample of this number lies."""
    x, y = (SAMPLE_X_EIGHTHS >> (4 * sample)) & 7, (SAMPLE_Y_EIGHTHS >> (4 * sample)) & 7
    return x * 0.125, y * 0.125


@inline_kernel
def inset(dx: Vectors, dy: Vectors) -> Lanes:
    """Return a number that is negative if a sample is outside, given the corners relative to it.

    It is a number and not three flags, since flags are slow to combine without AVX-512.
    """
    # Two triangles on an edge subtract the same two products, so no sample slips between them.
    first = dx[0] * dy[1] - dx[1] * dy[0]
    second = dx[1] * dy[2] - dx[2] * dy[1]
    return min(min(first, second), dx[2] * dy[0] - dx[0] * dy[2])


@inline_kernel
def _snap(position_px: Lanes) -> Lanes:
    return lanes.rint(position_px * SUBPIXELS) * (1 / SUBPIXELS)


@inline_kernel
def _extremes(values: Vectors) -> tuple[Lanes, Lanes]:
    a, b, c = values
    return min(a, min(b, c)), max(a, max(b, c))


@inline_kernel
def _blocks(corners_px: Vectors, first_px: int, end_px: int) -> Vectors:
    """Return the first block with a sample between the corners, how many have, and if any has."""
    # Along either axis, samples stand at 1/8 pixel and then every 1/4.
    low, high = _extremes(corners_px)
    lowest = max(lanes.ceil(low * 4 - 0.5), 4.0 * first_px)
    highest = min(lanes.floor(high * 4 - 0.5), 4.0 * end_px - 1)
    first, last = (
        lanes.ints(lowest * (0.25 / BLOCK_SIDE)),
        lanes.ints(highest * (0.25 / BLOCK_SIDE)),
    )
    return first, last - first + 1, lowest <= highest


@inline_kernel
def depth_plane(lens: Pinhole, corners: Corners) -> Vectors:
    """Return inverse depth at pixel (0, 0) and its slopes."""
    a, b, c = corners
    normal = cross(subtract(b, a), subtract(c, a))
    x, y, z = scale(normal, 1.0 / (dot(normal, a) * lens.focal_px))
    return z * -lens.focal_px - x * lens.centre_x_px - y * lens.centre_y_px, x, y


@inline_kernel
def _may_cover(xs: Vectors, ys: Vectors) -> Lanes:
    """Flag the triangles that may cover a sample. Many are so small that they fall between."""
    (left, right), (bottom, top) = _extremes(xs), _extremes(ys)
    best = max(right - left, top - bottom) - 1.0
    for sample in range(SAMPLES):
        offset_x, offset_y = sample_offset(sample)
        x, y = lanes.ceil(left - offset_x) + offset_x, lanes.ceil(bottom - offset_y) + offset_y
        dx, dy = (xs[0] - x, xs[1] - x, xs[2] - x), (ys[0] - y, ys[1] - y, ys[2] - y)
        best = max(inset(dx, dy), best)
    return best >= 0
