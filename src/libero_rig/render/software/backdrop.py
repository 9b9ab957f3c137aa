"""What a fixed camera keeps between frames, so that only the parts that move are drawn again."""

import numpy as np

from libero_rig.render.software.framebuffer import Framebuffer, Samples
from libero_rig.render.software.frustum import screen_bounds
from libero_rig.render.software.layout import RenderPass, Window

# A part joins the backdrop once it has stood still for this many frames in which others moved.
STILL_FRAMES = 3


class Backdrop:
    """The samples of the opaque parts that stand still."""

    def __init__(self, whole: Window, seen: RenderPass) -> None:
        self.samples, self._whole = Samples.covering(whole), whole
        self._still_frames = np.full(len(seen.parts), STILL_FRAMES)
        # What `samples` show, or None before they are first drawn.
        self._held: RenderPass | None = None

    def update(self, buffers: Framebuffer, seen: RenderPass, moved: np.ndarray) -> RenderPass:
        """Drop the parts that moved and add those that rest. Return the pass for all others."""
        self._still_frames += 1
        self._still_frames[moved] = 0
        is_held = seen.is_drawn & (self._still_frames >= STILL_FRAMES)
        before = self._held
        if before is None or (is_held != before.is_drawn).any():
            self._held = held = seen._replace(is_drawn=is_held)
            window = self._whole
            if before is not None:
                left = screen_bounds(before, before.is_drawn & ~is_held, window)
                window = left.union(screen_bounds(held, is_held & ~before.is_drawn, window))
            buffers.draw_opaque(held, window, self.samples)
        return seen._replace(is_drawn=seen.is_drawn & ~is_held)
