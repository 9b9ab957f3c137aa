"""From a row's samples to its fragments, one for each triangle in each pixel, and back."""

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.compositing import Canvas, is_empty, paint
from libero_rig.render.software.lanes import WIDTH, Index
from libero_rig.render.software.layout import BLOCK_SIDE, MAX_SIDE_PX, SAMPLES, Window
from libero_rig.render.software.memory import append_flagged, load, load_samples, store

_MAX_COLUMNS = MAX_SIDE_PX * BLOCK_SIDE
MAX_FRAGMENTS = _MAX_COLUMNS * SAMPLES + WIDTH
# One row's fragments: those of the pixels' first samples, and then the rest.
FRAGMENTS = np.dtype(
    [
        ("slot", "i4", MAX_FRAGMENTS),
        ("column", "i4", MAX_FRAGMENTS),
        # Of each of the rest, its sample's number times _MAX_COLUMNS, plus its column.
        ("later_sample", "i4", MAX_FRAGMENTS),
        # Shading fills these.
        ("record_start", "i4", MAX_FRAGMENTS),
        ("light", "f4", (3, MAX_FRAGMENTS)),
        ("colour", "i4", MAX_FRAGMENTS),
        # The colours of the rest again, each at its `later_sample`.
        ("later_colour", "i4", MAX_FRAGMENTS),
    ]
)


@inline_kernel
def queue_fragments(window: Window, slots: np.ndarray, fragments: Struct) -> tuple[int, int]:
    """Queue a row's first samples, then each sample whose triangle is new to its pixel.

    Runs of sixteen empty pixels are left out. Return the count of first samples, and of all.
    """
    firsts = laters = 0
    for column in range(window.left, window.right, WIDTH):
        a, b, c, d = samples = load_samples(slots, column * SAMPLES)
        if is_empty(samples):
            continue
        store(fragments.slot, firsts, a)
        store(fragments.column, firsts, lanes.numbers() + column)
        firsts += WIDTH
        if lanes.mask((b != a) | (c != a) | (d != a)):
            is_new = b != a, (c != a) & (c != b), (d != a) & (d != b) & (d != c)
            for sample in range(1, SAMPLES):
                first, flags = sample * _MAX_COLUMNS + column, lanes.mask(is_new[sample - 1])
                laters = append_flagged(fragments.later_sample, laters, first, flags)
    for index in range(laters):
        sample, column = _later_sample(fragments, index)
        at = np.uint32(firsts + index)
        fragments.slot[at], fragments.column[at] = slots[column, sample], column
    store(fragments.slot, firsts + laters, lanes.ints(0))
    return firsts, firsts + laters


@inline_kernel
def _later_sample(fragments: Struct, index: int) -> tuple[Index, Index]:
    """Return the sample's number and the column of one of the fragments after the first ones."""
    return divmod(np.uint32(fragments.later_sample[index]), np.uint32(_MAX_COLUMNS))


@inline_kernel
def spread_colours(
    window: Window,
    slots: np.ndarray,
    row: int,
    fragments: Struct,
    firsts: int,
    queued: int,
    canvas: Canvas,
) -> None:
    """Paint each sample of a row in its fragment's colour."""
    later, at = fragments.later_colour, 0
    for index in range(queued - firsts):
        colour = fragments.colour[np.uint32(firsts + index)]
        later[np.uint32(fragments.later_sample[index])] = colour
    for column in range(window.left, window.right, WIDTH):
        a, b, c, d = samples = load_samples(slots, column * SAMPLES)
        of_a = of_b = of_c = of_d = load(fragments.colour, at)
        at += 0 if is_empty(samples) else WIDTH
        if lanes.mask((b != a) | (c != a) | (d != a)):
            of_b = lanes.where(b == a, of_a, load(later, _MAX_COLUMNS + column))
            of_c = lanes.where(c == b, of_b, load(later, 2 * _MAX_COLUMNS + column))
            of_c = lanes.where(c == a, of_a, of_c)
            of_d = lanes.where(d == c, of_c, load(later, 3 * _MAX_COLUMNS + column))
            of_d = lanes.where(d == a, of_a, lanes.where(d == b, of_b, of_d))
        paint(canvas, row, column, samples, (of_a, of_b, of_c, of_d))
