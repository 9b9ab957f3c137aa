"""Lighting the corners of the triangles that show, as fixed-function OpenGL does."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel, kernel
from libero_rig.render.software import lanes, layout, memory
from libero_rig.render.software.geometry import Vectors, by_corner, normalise, power, to_eye
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import PACKET, ROW_FLOATS, SAMPLES, Layer, RenderPass, Window
from libero_rig.render.software.memory import append_flagged, load, load_rows, store
from libero_rig.sim.algebra import cross, dot, subtract, transform


class LitTriangles(NamedTuple):
    """What shading needs of each triangle that shows: a row, whose fields `layout` names."""

    # Row 0 stands for no triangle.
    records: np.ndarray
    record_of_slot: np.ndarray
    # Scratch.
    row_starts: np.ndarray


@kernel
def light_triangles(seen: RenderPass, window: Window, layer: Layer, lit: LitTriangles) -> None:
    """Fill `lit` for the triangles that `layer` shows within `window`."""
    _mark_showing(window, layer, layer.part_end[len(seen.parts) - 1], lit)
    records, first_slot = 1, PACKET
    for index in range(len(seen.parts)):
        listed = _list_marked(layer, lit, first_slot, layer.part_end[index], records)
        for at in range(0, listed, WIDTH):
            for ahead in range(at + WIDTH, min(at + 2 * WIDTH, listed)):
                memory.prefetch(seen.parts[index].rows, lit.row_starts[ahead])
                memory.prefetch(seen.parts[index].rows, lit.row_starts[ahead] + WIDTH)
            _light_batch(seen, index, lit.row_starts[at:], lit.records, records + at)
        records, first_slot = records + listed, layer.part_end[index]
    lit.record_of_slot[0] = 0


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
        listed = append_flagged(starts, listed, at, load(lit.record_of_slot, at) != 0)
    for at in range(listed):
        slot = np.uint32(starts[at])
        lit.record_of_slot[slot] = first_record + at
        starts[at] = (layer.packet[slot // PACKET] * PACKET + slot % PACKET) * ROW_FLOATS
    store(starts, listed, lanes.ints(0))
    return listed


@inline_kernel
def _light_batch(
    seen: RenderPass, index: int, starts: np.ndarray, records: np.ndarray, first: int
) -> None:
    part, pose = seen.parts[index], seen.poses[index]
    row = load_rows(part.rows, starts, 0) + load_rows(part.rows, starts, WIDTH)
    (p, q, r), normals = by_corner(row[layout.POSITIONS]), by_corner(row[layout.NORMALS])
    a, b, c = to_eye(pose, p), to_eye(pose, q), to_eye(pose, r)
    # From the stored corners, whose differences lose nothing to the pose's rounding.
    ab, ac = transform(pose, subtract(q, p)), transform(pose, subtract(r, p))
    weight_planes = (
        *_pixel_plane(seen, cross(ab, ac)),
        *_pixel_plane(seen, cross(ac, a)),
        *_pixel_plane(seen, cross(a, ab)),
    )
    colours = (
        *_colour(seen, part, a, transform(pose, normals[0])),
        *_colour(seen, part, b, transform(pose, normals[1])),
        *_colour(seen, part, c, transform(pose, normals[2])),
    )
    textured_part = lanes.floats(index if part.texture else -1)
    record = (*weight_planes, *colours, *row[layout.TEXCOORDS], textured_part, *row[layout.PADDING])
    memory.store_rows(records, first * ROW_FLOATS, ROW_FLOATS, record[:WIDTH])
    memory.store_rows(records, first * ROW_FLOATS + WIDTH, ROW_FLOATS, record[WIDTH:])


@inline_kernel
def _pixel_plane(seen: RenderPass, normal: Vectors) -> Vectors:
    """Return the normal's product with the ray through (x, y), as coefficients of x, y and 1."""
    return normal[0], normal[1], normal[2] * -seen.lens.focal_px


@inline_kernel
def _colour(seen: RenderPass, part: Struct, point: Vectors, normal: Vectors) -> Vectors:
    normal, from_eye = normalise(normal), normalise(point)
    diffuse, specular = lanes.floats(part.emission), lanes.floats(0.0)
    for light in seen.lights:
        to_light, strength = _incidence(light, point)
        if lanes.mask(strength > 0):
            facing = dot(normal, to_light)
            diffuse += strength * (light.ambient + light.diffuse * max(facing, 0.0))
            if part.specular > 0:
                halfway = normalise(subtract(to_light, from_eye))
                gloss = power(dot(normal, halfway), part.shininess)
                specular += lanes.where(facing > 0, strength * light.specular * gloss, 0.0)
    shine, diffuse = specular * part.specular, diffuse * seen.tint
    return (
        min(diffuse * part.colour[0] + shine, 1.0),
        min(diffuse * part.colour[1] + shine, 1.0),
        min(diffuse * part.colour[2] + shine, 1.0),
    )


@inline_kernel
def _incidence(light: Struct, point: Vectors) -> tuple[Vectors, Lanes]:
    """Return the direction to a light, and the share of it that reaches the point."""
    zero = lanes.floats(0.0)
    backward = zero - light.direction[0], zero - light.direction[1], zero - light.direction[2]
    if not light.is_spot:
        return backward, zero + 1.0
    position = zero + light.position[0], zero + light.position[1], zero + light.position[2]
    to_light = normalise(subtract(position, point))
    on_axis = dot(to_light, backward)
    return to_light, lanes.where(on_axis >= light.cos_cutoff, power(on_axis, light.exponent), 0.0)
