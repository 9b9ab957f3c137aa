"""The light that falls on corners, as in fixed-function OpenGL.

Each step is a short loop over many corners. In one long loop, every operation would wait for the
root or the quotient before it.
"""

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Vectors, exp2, log2, normalise
from libero_rig.render.software.lanes import WIDTH
from libero_rig.render.software.layout import RenderPass
from libero_rig.render.software.memory import load, load_three, store, store_three
from libero_rig.sim.algebra import dot, subtract

# So many triangles' corners are lit together.
LIT_TOGETHER = 4 * WIDTH
_CORNERS = 3 * LIT_TOGETHER
CORNERS = np.dtype(
    [
        # Given, in the eye's frame.
        *((name, "f4", (3, _CORNERS)) for name in ("point", "normal")),
        # Unit vectors, the second for one light at a time.
        *((name, "f4", (3, _CORNERS)) for name in ("from_eye", "to_light")),
        # For that light: the share that arrives; and a cosine, whose power fades it or a highlight.
        *((name, "f4", _CORNERS) for name in ("strength", "cosine", "power")),
        # Summed over the lights.
        *((name, "f4", _CORNERS) for name in ("diffuse", "specular")),
    ]
)


@inline_kernel
def illuminate(seen: RenderPass, part: Struct, corners: Struct, count: int) -> None:
    """Sum the light at the first `count` corners, whose points and normals are given."""
    for at in range(0, count, WIDTH):
        store_three(corners.normal, at, normalise(load_three(corners.normal, at)))
        store_three(corners.from_eye, at, normalise(load_three(corners.point, at)))
        store(corners.diffuse, at, lanes.floats(part.emission))
        store(corners.specular, at, lanes.floats(0.0))
    for light in seen.lights:
        if not light.is_spot:
            for at in range(0, count, WIDTH):
                store_three(corners.to_light, at, _backward(light))
                store(corners.strength, at, lanes.floats(1.0))
        elif _aim_spot(light, corners, count):
            _fade_spot(light, corners, count)
        else:
            # LIBERO's second spotlight misses the whole table.
            continue
        _add_diffuse(light, corners, count)
        if part.specular > 0:
            _add_specular(part.shininess, corners, count)


@inline_kernel
def corner_colour(seen: RenderPass, part: Struct, corners: Struct, at: int) -> Vectors:
    """Return the red, green and blue of sixteen corners that have been illuminated."""
    shine = load(corners.specular, at) * part.specular
    diffuse = load(corners.diffuse, at) * seen.tint
    return (
        min(diffuse * part.colour[0] + shine, 1.0),
        min(diffuse * part.colour[1] + shine, 1.0),
        min(diffuse * part.colour[2] + shine, 1.0),
    )


@inline_kernel
def _in_lanes(vector: np.ndarray) -> Vectors:
    return lanes.floats(vector[0]), lanes.floats(vector[1]), lanes.floats(vector[2])


@inline_kernel
def _backward(light: Struct) -> Vectors:
    return subtract((0.0, 0.0, 0.0), _in_lanes(light.direction))


@inline_kernel
def _aim_spot(light: Struct, corners: Struct, count: int) -> bool:
    """Find each corner's way to a spotlight, and return whether any corner is within its cone."""
    position, backward, within = _in_lanes(light.position), _backward(light), 0
    for at in range(0, count, WIDTH):
        to_light = normalise(subtract(position, load_three(corners.point, at)))
        store_three(corners.to_light, at, to_light)
        on_axis = dot(to_light, backward)
        store(corners.cosine, at, on_axis)
        within |= lanes.mask(on_axis >= light.cos_cutoff)
    return within != 0


@inline_kernel
def _fade_spot(light: Struct, corners: Struct, count: int) -> None:
    """Find the share of an aimed spotlight that reaches each corner."""
    cos_cutoff = light.cos_cutoff
    _raise_cosines(corners, light.exponent, count)
    for at in range(0, count, WIDTH):
        is_within = load(corners.cosine, at) >= cos_cutoff
        store(corners.strength, at, lanes.where(is_within, load(corners.power, at), 0.0))


@inline_kernel
def _add_diffuse(light: Struct, corners: Struct, count: int) -> None:
    """Add a light's diffuse part, and leave as `strength` what it gives to a highlight."""
    ambient, diffuse, specular = light.ambient, light.diffuse, light.specular
    for at in range(0, count, WIDTH):
        facing = dot(load_three(corners.normal, at), load_three(corners.to_light, at))
        strength = load(corners.strength, at)
        added = strength * (ambient + diffuse * max(facing, 0.0))
        store(corners.diffuse, at, load(corners.diffuse, at) + added)
        store(corners.strength, at, lanes.where(facing > 0, strength * specular, 0.0))


@inline_kernel
def _add_specular(shininess: float, corners: Struct, count: int) -> None:
    for at in range(0, count, WIDTH):
        halfway = subtract(load_three(corners.to_light, at), load_three(corners.from_eye, at))
        store(corners.cosine, at, dot(load_three(corners.normal, at), normalise(halfway)))
    _raise_cosines(corners, shininess, count)
    for at in range(0, count, WIDTH):
        added = load(corners.strength, at) * load(corners.power, at)
        store(corners.specular, at, load(corners.specular, at) + added)


@inline_kernel
def _raise_cosines(corners: Struct, exponent: float, count: int) -> None:
    for at in range(0, count, WIDTH):
        store(corners.power, at, log2(load(corners.cosine, at)))
    for at in range(0, count, WIDTH):
        store(corners.power, at, exp2(load(corners.power, at) * exponent))
