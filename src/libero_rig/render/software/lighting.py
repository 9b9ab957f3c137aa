"""Lighting the corners of the triangles that show, as fixed-function OpenGL does."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, unchecked_kernel
from libero_rig._support.spinning import await_python, leave_python
from libero_rig.render.software import lanes, layout, memory
from libero_rig.render.software.geometry import Vectors, by_corner, to_eye
from libero_rig.render.software.illumination import LIT_TOGETHER, corner_colour, illuminate
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import PACKET, ROW_FLOATS, SAMPLES, Layer, RenderPass, Window
from libero_rig.render.software.memory import (
    append_flagged,
    load,
    load_rows,
    load_three,
    store,
    store_three,
)
from libero_rig.sim.algebra import cross, subtract, transform


class LitTriangles(NamedTuple):
    """What shading needs of each triangle that shows: a row, whose fields `layout` names."""

    # Row 0 stands for no triangle.
    records: np.ndarray
    record_of_slot: np.ndarray
    # Scratch: where the mesh's rows begin; one `CORNERS`; and WEIGHT_PLANES and TEXCOORDS, by
    # corner, axis and triangle.
    row_starts: np.ndarray
    corners: np.ndarray
    columns: np.ndarray


@unchecked_kernel
def light_triangles(seen: RenderPass, window: Window, layer: Layer, lit: LitTriangles) -> None:
    """Fill `lit` for the triangles that `layer` shows within `window`."""
    leave_python()
    _mark_showing(window, layer, layer.part_end[len(seen.parts) - 1], lit)
    records, first_slot = 1, PACKET
    for index in range(len(seen.parts)):
        listed = _list_marked(layer, lit, first_slot, layer.part_end[index], records)
        for first in range(0, listed, LIT_TOGETHER):
            count = (min(listed - first, LIT_TOGETHER) + WIDTH - 1) & -WIDTH
            for at in range(0, count, WIDTH):
                _prefetch_rows(
                    seen.parts[index], lit.row_starts[first + at + LIT_TOGETHER : listed]
                )
                _load_triangles(seen, index, lit.row_starts[first + at :], lit, at)
            illuminate(seen, seen.parts[index], lit.corners[0], 3 * count)
            for at in range(0, count, WIDTH):
                _store_records(seen, index, lit, at, records + first + at)
        records, first_slot = records + listed, layer.part_end[index]
    lit.record_of_slot[0] = 0
    await_python()


@inline_kernel
def _mark_showing(window: Window, layer: Layer, slots_used: int, lit: LitTriangles) -> None:
    for at in range(0, slots_used, WIDTH):
        store(lit.record_of_slot, at, lanes.ints(0))
    for row in range(window.bottom, window.top):
        for column in range(window.left, window.right, WIDTH):
            at = (row * layer.slot.shape[1] + column) * SAMPLES
            first = layer.slot.flat[at]
            differs = lanes.ints(0)
            for block in range(SAMPLES):
                differs |= load(layer.slot, at + block * WIDTH) - first
            if lanes.mask(differs != 0):
                for sample in range(WIDTH * SAMPLES):
                    lit.record_of_slot[np.uint32(layer.slot.flat[at + sample])] = 1
            else:
                lit.record_of_slot[first] = 1


@inline_kernel
def _list_marked(
    layer: Layer, lit: LitTriangles, first_slot: int, end_slot: int, first_record: int
) -> int:
    """Give each marked slot a record, list where its mesh's row begins, and return the count."""
    listed, starts = 0, lit.row_starts
    for at in range(first_slot, end_slot, WIDTH):
        listed = append_flagged(starts, listed, at, lanes.mask(load(lit.record_of_slot, at) != 0))
    for at in range(listed):
        slot = np.uint32(starts[at])
        lit.record_of_slot[slot] = first_record + at
        starts[at] = (layer.packet[slot // PACKET] * PACKET + slot % PACKET) * ROW_FLOATS
    store(starts, listed, lanes.ints(0))
    return listed


@inline_kernel
def _prefetch_rows(part: Struct, starts: np.ndarray) -> None:
    for start in starts[:WIDTH]:
        memory.prefetch(part.rows, start)
        memory.prefetch(part.rows, start + WIDTH)


@inline_kernel
def _load_triangles(
    seen: RenderPass, index: int, starts: np.ndarray, lit: LitTriangles, at: int
) -> None:
    """Put sixteen triangles' corners in the eye's frame, and set aside their other fields."""
    part, pose, corners = seen.parts[index], seen.poses[index], lit.corners[0]
    row = load_rows(part.rows, starts, 0) + load_rows(part.rows, starts, WIDTH)
    (p, q, r), normals = by_corner(row[layout.POSITIONS]), by_corner(row[layout.NORMALS])
    a, _, _ = points = to_eye(pose, p), to_eye(pose, q), to_eye(pose, r)
    for corner in range(3):
        store_three(corners.point, 3 * at + corner * WIDTH, points[corner])
        store_three(corners.normal, 3 * at + corner * WIDTH, transform(pose, normals[corner]))
    # From the stored corners, whose differences lose nothing to the pose's rounding.
    ab, ac = transform(pose, subtract(q, p)), transform(pose, subtract(r, p))
    planes = (
        _pixel_plane(seen, cross(ab, ac)),
        _pixel_plane(seen, cross(ac, a)),
        _pixel_plane(seen, cross(a, ab)),
    )
    texcoords = by_corner(row[layout.TEXCOORDS])
    for corner in range(3):
        store_three(lit.columns[0, corner], at, planes[corner])
        store_three(lit.columns[1, corner], at, texcoords[corner])


@inline_kernel
def _store_records(seen: RenderPass, index: int, lit: LitTriangles, at: int, first: int) -> None:
    part, corners = seen.parts[index], lit.corners[0]
    colours = (
        *corner_colour(seen, part, corners, 3 * at),
        *corner_colour(seen, part, corners, 3 * at + WIDTH),
        *corner_colour(seen, part, corners, 3 * at + 2 * WIDTH),
    )
    textured_part = lanes.floats(index if part.texture else -1)
    padding = textured_part, textured_part, textured_part, textured_part
    record = (
        *_field(lit.columns[0], at),
        *colours,
        *_field(lit.columns[1], at),
        textured_part,
        *padding,
    )
    memory.store_rows(lit.records, first * ROW_FLOATS, ROW_FLOATS, record[:WIDTH])
    memory.store_rows(lit.records, first * ROW_FLOATS + WIDTH, ROW_FLOATS, record[WIDTH:])


@inline_kernel
def _field(columns: np.ndarray, at: int) -> tuple[Lanes, ...]:
    return load_three(columns[0], at) + load_three(columns[1], at) + load_three(columns[2], at)


@inline_kernel
def _pixel_plane(seen: RenderPass, normal: Vectors) -> Vectors:
    """Return the normal's product with the ray through (x, y), as coefficients of x, y and 1."""
    return normal[0], normal[1], normal[2] * -seen.lens.focal_px
