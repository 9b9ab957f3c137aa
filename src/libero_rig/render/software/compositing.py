"""Combining layers of coloured samples into a frame."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import inline_kernel, unchecked_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import BLOCK_SIDE, PACKET, SAMPLES, Layer, Window
from libero_rig.render.software.memory import load, load_samples, load_three, store, store_rgb
from libero_rig.render.software.texturing import GREEN, RED_AND_BLUE

# The colours of sixteen pixels' first samples, of their seconds, and so on.
Colours = tuple[Lanes, ...]


class Canvas(NamedTuple):
    """Where shading's colours go. Those of samples are packed RGB, by row, sample and column."""

    # Within `kept`, samples wait here for what is to be blended over them.
    samples: np.ndarray
    kept: Window
    # Elsewhere they are averaged straight into this image.
    frame: np.ndarray
    # What a sample with no triangle shows. If it is empty, that is black.
    behind: np.ndarray


@inline_kernel
def paint(canvas: Canvas, row: int, column: int, slots: tuple[Lanes, ...], shaded: Colours) -> None:
    """Put sixteen pixels on a canvas, given each sample's triangle and that one's colour."""
    black, kept = (lanes.ints(0), lanes.ints(0), lanes.ints(0), lanes.ints(0)), canvas.kept
    behind = _colours(canvas.behind, row, column) if canvas.behind.size else black
    colours = (
        lanes.where(slots[0] != 0, shaded[0], behind[0]),
        lanes.where(slots[1] != 0, shaded[1], behind[1]),
        lanes.where(slots[2] != 0, shaded[2], behind[2]),
        lanes.where(slots[3] != 0, shaded[3], behind[3]),
    )
    if kept.bottom <= row < kept.top and kept.left <= column < kept.right:
        for sample in range(SAMPLES):
            store(canvas.samples[row, sample], column, colours[sample])
    else:
        _store_mean(canvas.frame, row, column, colours)


@unchecked_kernel
def blend(
    window: Window, layer: Layer, above: np.ndarray, share: float, below: np.ndarray, kept: float
) -> None:
    """Where `layer` has a triangle, set `below` to `share` of `above` plus `kept` of itself."""
    for row in range(window.bottom, window.top):
        for column in range(window.left, window.right, WIDTH):
            slots = load_samples(layer.slot, (row * layer.slot.shape[1] + column) * SAMPLES)
            for sample in range(SAMPLES):
                top, bottom = load(above[row, sample], column), load(below[row, sample], column)
                mixed = lanes.ints(0)
                for shift in (0, 8, 16):
                    level = ((top >> shift) & 255) * share + ((bottom >> shift) & 255) * kept
                    mixed |= lanes.ints(min(level + 0.5, 255.0)) << shift
                store(below[row, sample], column, lanes.where(slots[sample] != 0, mixed, bottom))


@unchecked_kernel
def resolve(canvas: Canvas) -> None:
    """Average the samples that a canvas has kept into its frame."""
    for row in range(canvas.kept.bottom, canvas.kept.top):
        for column in range(canvas.kept.left, canvas.kept.right, WIDTH):
            _store_mean(canvas.frame, row, column, _colours(canvas.samples, row, column))


@inline_kernel
def _colours(samples: np.ndarray, row: int, column: int) -> Colours:
    return (*load_three(samples[row], column), load(samples[row, 3], column))


@inline_kernel
def _store_mean(frame: np.ndarray, row: int, column: int, colours: Colours) -> None:
    lower = np.intp(frame[row * BLOCK_SIDE, column // BLOCK_SIDE].ctypes.data)
    store_rgb(lower, lower + frame.strides[0], _mean(colours, RED_AND_BLUE) | _mean(colours, GREEN))


@inline_kernel
def _mean(colours: Colours, channels: int) -> Lanes:
    total = lanes.ints(0x020202 & channels)
    for colour in colours:
        total += colour & channels
    return (total >> 2) & channels


@inline_kernel
def is_empty(slots: tuple[Lanes, ...]) -> bool:
    """Return whether no sample of sixteen pixels has a triangle."""
    return lanes.mask(slots[0] | slots[1] | slots[2] | slots[3] != 0) == 0


@unchecked_kernel
def has_tie(window: Window, layer: Layer, far_clip: np.ndarray) -> bool:
    """Return whether any triangle in `layer` is exactly as far as the clip behind it."""
    ties = 0
    for row in range(window.bottom, window.top):
        slots, drawn, clip = layer.slot[row], layer.inverse_depth[row], far_clip[row]
        for first in range(window.left * SAMPLES, window.right * SAMPLES, WIDTH * SAMPLES):
            if is_empty(load_samples(slots, first)):
                continue
            for at in range(first, first + WIDTH * SAMPLES, WIDTH):
                ties |= lanes.mask((load(slots, at) != 0) & (load(drawn, at) == load(clip, at)))
    return ties != 0


@unchecked_kernel
def stencil(window: Window, layer: Layer, part: int, near_clip: np.ndarray) -> Window:
    """Let `near_clip` pass only what is behind `part` where it shows, and return those bounds."""
    first_slot = layer.part_end[part - 1] if part else PACKET
    left, bottom, right, top = layer.slot.shape[1], layer.slot.shape[0], 0, 0
    for row in range(window.bottom, window.top):
        for column in range(window.left, window.right, WIDTH // SAMPLES):
            at = (row * layer.slot.shape[1] + column) * SAMPLES
            slots = load(layer.slot, at)
            shows = (slots >= first_slot) & (slots < layer.part_end[part])
            store(near_clip, at, lanes.where(shows, load(layer.inverse_depth, at), 0.0))
            if lanes.mask(shows):
                left, right = min(left, column & -WIDTH), max(right, (column & -WIDTH) + WIDTH)
                bottom, top = min(bottom, row), row + 1
    return Window(left, bottom, right, top)
