"""Vectors of three `Lanes`, and the functions that need more than an operator."""

import numpy as np

from libero_rig._support.compiled import inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.lanes import Lanes
from libero_rig.render.software.layout import BLOCK_SIDE, Window
from libero_rig.render.software.memory import load
from libero_rig.sim.algebra import add, dot, scale, transform

Vectors = tuple[Lanes, Lanes, Lanes]
Corners = tuple[Vectors, Vectors, Vectors]


@inline_kernel
def unfold(window: Window) -> Window:
    """Return the rectangle of the image's own pixels that a window of a buffer holds."""
    left, bottom, right, top = window
    return Window(left // BLOCK_SIDE, bottom * BLOCK_SIDE, right // BLOCK_SIDE, top * BLOCK_SIDE)


@inline_kernel
def pixel_at(column: Lanes, row: int) -> tuple[Lanes, Lanes]:
    """Return the image's column and row of a pixel of a buffer."""
    return (column >> 2 << 1) + (column & 1), (column >> 1 & 1) + row * BLOCK_SIDE


@inline_kernel
def load_vectors(address: int, index: int) -> Vectors:
    """Load sixteen vectors that are stored as their xs, then their ys, then their zs."""
    return load(address, index), load(address, index + 16), load(address, index + 32)


@inline_kernel
def by_corner(field: tuple[Lanes, ...]) -> Corners:
    """Split a row's field of nine floats into the three corners' vectors."""
    return field[0:3], field[3:6], field[6:9]


@inline_kernel
def to_eye(pose: np.ndarray, point: Vectors) -> Vectors:
    """Move a part's point into the eye's frame, given the part's 3 × 4 pose there."""
    return add(transform(pose, point), (pose[0, 3], pose[1, 3], pose[2, 3]))


@inline_kernel
def normalise(v: Vectors) -> Vectors:
    """Scale vectors to unit length. Zero stays zero."""
    return scale(v, 1.0 / lanes.sqrt(max(dot(v, v), 1e-30)))


@inline_kernel
def split_binary(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the binary exponent of a positive number, and its mantissa less one."""
    bits = lanes.bits_of(x)
    return lanes.floats((bits >> 23) - 127), lanes.from_bits((bits & 0x7FFFFF) | 0x3F800000) - 1.0


@inline_kernel
def log2(x: Lanes) -> Lanes:
    """Return the binary logarithm of a number, or of 1e-30 if that is larger."""
    # Doubling first by √2 centres the mantissa on 1, where the series for atanh is short.
    whole, rest = split_binary(max(x, 1e-30) * 1.41421356)
    ratio = (rest - 0.41421356) / (rest + 2.41421356)
    squared = ratio * ratio
    return whole + ratio * (2.88539008 + squared * (0.96179669 + squared * 0.57707802))


@inline_kernel
def exp2(x: Lanes) -> Lanes:
    """Undo `log2`. Together they raise a cosine to a power up to 128, to within 1e-3."""
    wanted = max(x, -100.0)
    nearest = lanes.rint(wanted)
    f = wanted - nearest
    series = 1.0 + f * (0.69314718 + f * (0.24022651 + f * (0.05550411 + f * 0.00961813)))
    return series * lanes.from_bits((lanes.ints(nearest) + 127) << 23)
