"""Combining layers of coloured samples into a frame."""

import numpy as np

from libero_rig._support.compiled import inline_kernel, kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.lanes import WIDTH, Lanes
from libero_rig.render.software.layout import BLOCK_SIDE, PACKET, SAMPLES, Layer, Window
from libero_rig.render.software.memory import load, load_samples, store, store_rgb
from libero_rig.render.software.texturing import GREEN, RED_AND_BLUE


@kernel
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


@kernel
def resolve(window: Window, colours: np.ndarray, frame: np.ndarray) -> None:
    """Average each pixel's samples into `frame`."""
    for row in range(window.bottom, window.top):
        for column in range(window.left, window.right, WIDTH):
            pixels = _mean(colours[row], column, RED_AND_BLUE) | _mean(colours[row], column, GREEN)
            lower = np.intp(frame[row * BLOCK_SIDE, column // BLOCK_SIDE].ctypes.data)
            store_rgb(lower, lower + frame.strides[0], pixels)


@inline_kernel
def _mean(colours: np.ndarray, column: int, channels: int) -> Lanes:
    total = lanes.ints(0x020202 & channels)
    for sample in range(SAMPLES):
        total += load(colours[sample], column) & channels
    return (total >> 2) & channels


@kernel
def has_tie(window: Window, layer: Layer, far_clip: np.ndarray) -> bool:
    """Return whether any triangle in `layer` is exactly as far as the clip behind it."""
    ties = 0
    for row in range(window.bottom, window.top):
        slots, drawn, clip = layer.slot[row], layer.inverse_depth[row], far_clip[row]
        for at in range(window.left * SAMPLES, window.right * SAMPLES, WIDTH):
            ties |= lanes.mask((load(slots, at) != 0) & (load(drawn, at) == load(clip, at)))
    return ties != 0


@kernel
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
