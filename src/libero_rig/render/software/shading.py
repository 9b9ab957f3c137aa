"""Colouring samples: once for each triangle in a pixel, at the pixel's centre.

A row's fragments go through one short step after another, so that the CPU waits for many triangles'
records, many quotients or many texels at once.
"""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, unchecked_kernel
from libero_rig._support.spinning import await_python, leave_python
from libero_rig.render.software import lanes, layout, memory
from libero_rig.render.software.compositing import Canvas
from libero_rig.render.software.fragments import queue_fragments, spread_colours
from libero_rig.render.software.geometry import Corners, Vectors, by_corner, pixel_at
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import ROW_FLOATS, Layer, RenderPass, Window
from libero_rig.render.software.lighting import LitTriangles
from libero_rig.render.software.memory import broadcast_row, load, load_rows, store
from libero_rig.render.software.texturing import (
    choose_levels,
    fetch_texels,
    filter_texels,
    locate_texels,
)
from libero_rig.sim.algebra import add, scale, subtract

WHITE = 0xFFFFFF
# So many fragments' look-ups fit the nearest cache.
SHADED_TOGETHER = 16 * WIDTH
# Of a triangle's second and third corners at a pixel.
Barycentric = tuple[Lanes, Lanes]


class ShadingScratch(NamedTuple):
    """Shading's memory: one `FRAGMENTS`, and a `LOOKUP` for each of SHADED_TOGETHER fragments."""

    fragments: np.ndarray
    lookups: np.ndarray


@unchecked_kernel
def shade(
    seen: RenderPass,
    window: Window,
    layer: Layer,
    lit: LitTriangles,
    scratch: ShadingScratch,
    canvas: Canvas,
) -> None:
    """Paint on a canvas what `layer` shows within `window`."""
    leave_python()
    fragments, lookups = scratch.fragments[0], scratch.lookups
    for row in range(window.bottom, window.top):
        if canvas.behind.size:
            _prefetch_row(canvas.behind[row], window)
        firsts, queued = queue_fragments(window, layer.slot[row], fragments)
        for at in range(0, queued, WIDTH):
            _find_records(lit, fragments, at)
        for first in range(0, queued, SHADED_TOGETHER):
            located = 0
            for at in range(first, min(first + SHADED_TOGETHER, queued), WIDTH):
                located = _interpolate_fragments(seen, lit, fragments, at, row, lookups, located)
            _texture(seen, lookups[:located], fragments)
        for at in range(0, queued, WIDTH):
            _modulate(fragments, at)
        spread_colours(window, layer.slot[row], row, fragments, firsts, queued, canvas)
    await_python()


@inline_kernel
def _prefetch_row(colours: np.ndarray, window: Window) -> None:
    for sample in range(layout.SAMPLES):
        for column in range(window.left, window.right, WIDTH):
            memory.prefetch(colours[sample], column)


@inline_kernel
def _is_one_triangle(slots: Lanes) -> bool:
    return lanes.mask(slots != lanes.lane(slots, 0)) == 0


@inline_kernel
def _find_records(lit: LitTriangles, fragments: Struct, first: int) -> None:
    """Note where sixteen fragments' records begin, and start to fetch them."""
    if not _is_one_triangle(load(fragments.slot, first)):
        for lane in range(WIDTH):
            at = np.uint32(first + lane)
            start = lit.record_of_slot[np.uint32(fragments.slot[at])] * ROW_FLOATS
            memory.prefetch(lit.records, start)
            memory.prefetch(lit.records, start + WIDTH)
            fragments.record_start[at] = start


@inline_kernel
def _records(lit: LitTriangles, fragments: Struct, at: int) -> tuple[Lanes, ...]:
    if _is_one_triangle(load(fragments.slot, at)):
        start = lit.record_of_slot[fragments.slot[at]] * ROW_FLOATS
        return broadcast_row(lit.records, start) + broadcast_row(lit.records, start + WIDTH)
    starts = fragments.record_start[at:]
    return load_rows(lit.records, starts, 0) + load_rows(lit.records, starts, WIDTH)


@inline_kernel
def _interpolate_fragments(
    seen: RenderPass,
    lit: LitTriangles,
    fragments: Struct,
    at: int,
    row: int,
    lookups: np.ndarray,
    located: int,
) -> int:
    """Find the light at sixteen fragments, add a look-up for each texture, and return the count."""
    record, (x_px, y_px) = _records(lit, fragments, at), pixel_at(load(fragments.column, at), row)
    x, y = x_px + (0.5 - seen.lens.centre_x_px), y_px + (0.5 - seen.lens.centre_y_px)
    total, second, third = planes = by_corner(record[layout.WEIGHT_PLANES])
    colours, texcoords = by_corner(record[layout.COLOURS]), by_corner(record[layout.TEXCOORDS])
    per_total = 1.0 / _at(total, x, y)
    weights = _at(second, x, y) * per_total, _at(third, x, y) * per_total
    memory.store_three(fragments.light, at, add(colours[0], _interpolate(colours, weights)))
    store(fragments.colour, at, lanes.ints(WHITE))

    parts = lanes.where(load(fragments.slot, at) != 0, lanes.ints(record[layout.TEXTURED_PART]), -1)
    remaining = lanes.mask(parts >= 0)
    if remaining:
        here = add(texcoords[0], _interpolate(texcoords, weights))
        per_column = _interpolate(texcoords, _derivatives(planes, weights, per_total, 0))
        per_row = _interpolate(texcoords, _derivatives(planes, weights, per_total, 1))
        while remaining:
            part, lookup = lanes.lane(parts, lanes.first(remaining)), lookups[located]
            memory.store_three(lookup.here, 0, here)
            memory.store_three(lookup.per_column, 0, per_column)
            memory.store_three(lookup.per_row, 0, per_row)
            store(lookup.unwanted, 0, lanes.where(parts == part, 0, -1))
            lookup.first_fragment, lookup.part = at, part
            remaining &= ~lanes.mask(parts == part)
            located += 1
    return located


@inline_kernel
def _at(plane: Vectors, x: Lanes, y: Lanes) -> Lanes:
    return plane[0] * x + plane[1] * y + plane[2]


@inline_kernel
def _interpolate(corners: Corners, weights: Barycentric) -> Vectors:
    """Return the change from the first corner's value, for these weights of the other two."""
    to_second, to_third = subtract(corners[1], corners[0]), subtract(corners[2], corners[0])
    return add(scale(to_second, weights[0]), scale(to_third, weights[1]))


@inline_kernel
def _derivatives(planes: Corners, weights: Barycentric, per_total: Lanes, axis: int) -> Barycentric:
    """Return the weights' derivatives along the image's x (0) or y (1)."""
    total, second, third = planes[0][axis], planes[1][axis], planes[2][axis]
    return (second - weights[0] * total) * per_total, (third - weights[1] * total) * per_total


@inline_kernel
def _texture(seen: RenderPass, lookups: np.ndarray, fragments: Struct) -> None:
    """Carry out look-ups, and give their fragments the colours that they find."""
    for lookup in lookups:
        choose_levels(seen.parts[lookup.part], lookup)
    for lookup in lookups:
        locate_texels(seen.parts[lookup.part], lookup)
    for lookup in lookups:
        fetch_texels(lookup)
    for lookup in lookups:
        at = lookup.first_fragment
        store(fragments.colour, at, load(fragments.colour, at) & filter_texels(lookup))


@inline_kernel
def _modulate(fragments: Struct, at: int) -> None:
    """Multiply sixteen fragments' colours by their light."""
    unlit, packed = load(fragments.colour, at), lanes.ints(0)
    for channel in range(3):
        level = load(fragments.light[channel], at) * ((unlit >> 8 * channel) & 255)
        # A pixel's centre can lie outside its triangle, where the light runs past 0 or 1.
        packed |= lanes.ints(min(max(level, 0.0), 255.0) + 0.5) << 8 * channel
    store(fragments.colour, at, packed)
