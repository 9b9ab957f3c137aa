"""Trilinear texture look-ups, with the level of detail and the 8-bit weights that Mesa uses."""

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.geometry import Vectors, split_binary
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import MAX_MIP_LEVELS
from libero_rig.render.software.memory import (
    load,
    load_eight_bytes,
    load_texel_pairs,
    load_three,
    store,
)
from libero_rig.sim.algebra import add

RED_AND_BLUE, GREEN = 0xFF00FF, 0x00FF00

# Sixteen fragments' look-up in one texture. Each reads two mip levels, and two rows of each.
LOOKUP = np.dtype(
    [
        # Given: the texture coordinates, and their change from column to column and row to row.
        *((name, "f4", (3, WIDTH)) for name in ("here", "per_column", "per_row")),
        # The place in the picture, from 0 to 1, and the finer of the two levels.
        ("place", "f4", (2, WIDTH)),
        ("finer", "i4", WIDTH),
        # By level and row: where a pair of texels lies in the texture, and its bytes.
        ("offsets", "i4", (2, 2, WIDTH)),
        ("pairs", "i8", (2, 2, WIDTH)),
        # In 256ths: by level, of the right texels and the upper ones; and of the coarser level.
        ("weights", "i4", (2, 2, WIDTH)),
        ("blend", "i4", WIDTH),
        # All ones for the fragments that have another texture, or none.
        ("unwanted", "i4", WIDTH),
        # The texture's address, how many levels are read, where the fragments are queued, and
        # the number of their part.
        ("texture", "i8"),
        ("levels", "i8"),
        ("first_fragment", "i8"),
        ("part", "i8"),
        # To a whole number of cache lines.
        ("padding", "i8", 4),
    ]
)


@inline_kernel
def choose_levels(part: Struct, lookup: Struct) -> None:
    """Find a look-up's place in the picture, and the mip levels that suit its footprint."""
    here, per_column = load_three(lookup.here, 0), load_three(lookup.per_column, 0)
    per_row = load_three(lookup.per_row, 0)
    u, v = here[0], here[1]
    du_x, dv_x, du_y, dv_y = per_column[0], per_column[1], per_row[0], per_row[1]
    if part.is_cube:
        u, v = _on_cube_face(here, here)
        u_x, v_x = _on_cube_face(here, add(here, per_column))
        u_y, v_y = _on_cube_face(here, add(here, per_row))
        du_x, dv_x, du_y, dv_y = u_x - u, v_x - v, u_y - u, v_y - v
    else:
        u, v = u - lanes.floor(u), v - lanes.floor(v)
    # Also turns a sliver's NaN into a place inside the texture.
    store(lookup.place[0], 0, min(max(u, 0.0), 1.0))
    store(lookup.place[1], 0, min(max(v, 0.0), 1.0))
    width, height = part.texture_size[0], part.texture_size[1]
    du_x, du_y, dv_x, dv_y = du_x * width, du_y * width, dv_x * height, dv_y * height
    level = _level_of_detail(max(du_x * du_x + dv_x * dv_x, du_y * du_y + dv_y * dv_y))
    # The other lanes hold nonsense, which would fetch from all over the texture.
    level = lanes.where(load(lookup.unwanted, 0) == 0, level, MAX_MIP_LEVELS - 2.0)
    finer = lanes.ints(level)
    store(lookup.finer, 0, finer)
    store(lookup.blend, 0, lanes.ints((level - finer) * 256))


@inline_kernel
def locate_texels(part: Struct, lookup: Struct) -> None:
    """Find where a look-up's texels lie in its levels, and their weights."""
    u, v, finer = load(lookup.place[0], 0), load(lookup.place[1], 0), load(lookup.finer, 0)
    start = lanes.pick(load(part.level_offsets, 0), finer)
    end = _locate_in_level(part, finer, start, u, v, lookup.offsets[0], lookup.weights[0])
    lookup.texture, lookup.levels = part.texture, 1
    if lanes.mask(load(lookup.blend, 0) > 0):
        _locate_in_level(part, finer + 1, end, u, v, lookup.offsets[1], lookup.weights[1])
        lookup.levels = 2


@inline_kernel
def fetch_texels(lookup: Struct) -> None:
    """Read the texels that a look-up has located. Plain loads beat a gather instruction."""
    texture = lookup.texture
    for level in range(lookup.levels):
        offsets, pairs = lookup.offsets[level], lookup.pairs[level]
        for row in range(2):
            for lane in range(WIDTH):
                pairs[row, lane] = load_eight_bytes(texture + offsets[row, lane])


@inline_kernel
def filter_texels(lookup: Struct) -> Lanes:
    """Return the packed RGB of a look-up that has been fetched, and white where it is unwanted."""
    colour = _bilinear(lookup.pairs[0], lookup.weights[0])
    if lookup.levels == 2:
        colour = _mix(colour, _bilinear(lookup.pairs[1], lookup.weights[1]), load(lookup.blend, 0))
    return colour | load(lookup.unwanted, 0)


@inline_kernel
def _level_of_detail(squared_texels_per_pixel: Lanes) -> Lanes:
    # A logarithm that is straight between powers of two.
    exponent, rest = split_binary(max(squared_texels_per_pixel, 1.0))
    return min((exponent + rest) * 0.5, MAX_MIP_LEVELS - 2.0)


@inline_kernel
def _on_cube_face(chooser: Vectors, direction: Vectors) -> tuple[Lanes, Lanes]:
    """Return where `direction` meets the face that `chooser` points at. All faces are alike."""
    size_x, size_y = lanes.fabs(chooser[0]), lanes.fabs(chooser[1])
    on_z = lanes.fabs(chooser[2]) >= max(size_x, size_y)
    on_x = (size_x > size_y) & lanes.negate(on_z)
    on_y = lanes.negate(on_x | on_z)
    x, y, z = direction
    signed = 0.5 / lanes.where(on_z, z, lanes.where(on_x, x, y))
    unsigned = lanes.fabs(signed)
    u = lanes.where(on_x, 0.0 - z * signed, x * lanes.where(on_y, unsigned, signed))
    v = lanes.where(on_y, z * signed, 0.0 - y * unsigned)
    return u + 0.5, v + 0.5


@inline_kernel
def _locate_in_level(
    part: Struct,
    level: Lanes,
    start: Lanes,
    u: Lanes,
    v: Lanes,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> Lanes:
    """Fill one level's offsets and weights, given where it begins, and return where it ends."""
    width, height = max(part.texture_size[0] >> level, 1), max(part.texture_size[1] >> level, 1)
    # In 256ths of a texel, from the centre of the border's.
    x, y = lanes.ints(u * (width << 8) + 128.5), lanes.ints(v * (height << 8) + 128.5)
    row_bytes = (width + 2) * 3
    lower = start + (y >> 8) * row_bytes + (x >> 8) * 3
    store(offsets[0], 0, lower)
    store(offsets[1], 0, lower + row_bytes)
    store(weights[0], 0, x & 255)
    store(weights[1], 0, y & 255)
    return start + (height + 2) * row_bytes


@inline_kernel
def _bilinear(pairs: np.ndarray, weights: np.ndarray) -> Lanes:
    lower, upper = load_texel_pairs(pairs[0]), load_texel_pairs(pairs[1])
    right, up = load(weights[0], 0), load(weights[1], 0)
    return _mix(_mix(lower[0], lower[1], right), _mix(upper[0], upper[1], right), up)


@inline_kernel
def _mix(a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
    """Return the packed RGB that lies `weight` 256ths of the way from `a` to `b`."""
    rest = 256 - weight
    red_and_blue = (a & RED_AND_BLUE) * rest + (b & RED_AND_BLUE) * weight + 0x800080
    green = (a & GREEN) * rest + (b & GREEN) * weight + 0x8000
    return ((red_and_blue >> 8) & RED_AND_BLUE) | ((green >> 8) & GREEN)
