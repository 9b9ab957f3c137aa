"""The buffers for frames of one size, and the order in which the kernels fill them."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from libero_rig.render.software import layout
from libero_rig.render.software.assets import RenderAssets
from libero_rig.render.software.compositing import Canvas, blend, has_tie, resolve, stencil
from libero_rig.render.software.culling import RasterScratch, rasterise
from libero_rig.render.software.fragments import FRAGMENTS
from libero_rig.render.software.frustum import screen_bounds
from libero_rig.render.software.illumination import CORNERS, LIT_TOGETHER
from libero_rig.render.software.layout import (
    BLOCK,
    MAX_PACKETS,
    MAX_SLOTS,
    NO_PART,
    SAMPLES,
    Layer,
    RenderPass,
    Window,
)
from libero_rig.render.software.lighting import LitTriangles, light_triangles
from libero_rig.render.software.occlusion import PLANES
from libero_rig.render.software.posing import PosedScene
from libero_rig.render.software.raster import QUEUED_BLOCKS
from libero_rig.render.software.shading import SHADED_TOGETHER, ShadingScratch, shade
from libero_rig.render.software.texturing import LOOKUP
from libero_rig.render.software.triangles import PROJECTED

# The wine rack's two strips are the most transparent surfaces that line up in any scene.
TRANSPARENT_LAYERS = 2
# A clip holds an inverse depth for each sample, past which nothing is drawn. This one has none.
NO_CLIP = np.zeros((0, 0, 0), np.float32)
NOWHERE = Window(0, 0, 0, 0)
_NO_FRAME = np.zeros((0, 0, 0), np.uint8)


class Samples(NamedTuple):
    """The depth and the colour of each sample of a frame."""

    inverse_depth: np.ndarray
    colours: np.ndarray

    @classmethod
    def covering(cls, whole: Window) -> "Samples":
        """Return room for the samples of a whole frame."""
        return cls(_by_pixel(whole, "f4"), _by_sample(whole))


# Infinitely far, and black.
NOTHING = Samples(NO_CLIP, np.zeros((0, 0, 0), np.int32))


class Framebuffer:
    """Holds the depth, triangle and colour of every sample, for frames of one size."""

    def __init__(self, whole: Window) -> None:
        def layer() -> Layer:
            numbers = _aligned(MAX_PACKETS, "i4"), _aligned(layout.MAX_PARTS, "i8")
            return Layer(_by_pixel(whole, "f4"), _by_pixel(whole, "i4"), *numbers)

        self._opaque, self._reflected = layer(), layer()
        self._transparent = [layer() for _ in range(TRANSPARENT_LAYERS)]
        self._mirror_clip = _by_pixel(whole, "f4")
        self._colours, self._reflection, self._tints = (_by_sample(whole) for _ in range(3))
        self._lit = LitTriangles(
            records=_aligned((MAX_SLOTS, layout.ROW_FLOATS), "f4"),
            record_of_slot=_aligned(MAX_SLOTS, "i4"),
            row_starts=_aligned(MAX_SLOTS, "i4"),
            corners=_aligned(1, CORNERS),
            columns=_aligned((2, 3, 3, LIT_TOGETHER), "f4"),
        )
        self._shading = ShadingScratch(_aligned(1, FRAGMENTS), _aligned(SHADED_TOGETHER, LOOKUP))
        self._scratch = RasterScratch(
            packets=_aligned(MAX_PACKETS, "i4"),
            batch=_aligned(1, PROJECTED),
            queue=_aligned(whole.top * whole.right // BLOCK + 2 * QUEUED_BLOCKS, "i4"),
            hidden_space=_aligned((PLANES, 4), "f4"),
        )

    def rasterise_opaque(self, seen: RenderPass, window: Window) -> Layer:
        """Rasterise the opaque parts, and return the nearest triangle at each sample."""
        self._rasterise(seen, window, self._opaque)
        return self._opaque

    def draw_opaque(self, seen: RenderPass, window: Window, into: Samples) -> None:
        """Draw the opaque parts alone, into samples that the caller keeps."""
        layer = self._opaque._replace(inverse_depth=into.inverse_depth)
        self._rasterise(seen, window, layer)
        self._shade(seen, window, layer, _keeping(window, into.colours))

    def draw(
        self,
        scene: PosedScene,
        seen: RenderPass,
        window: Window,
        frame: np.ndarray,
        behind: Samples = NOTHING,
    ) -> None:
        """Draw opaque parts, the mirror and transparent parts into a window of `frame`.

        `behind` holds the opaque parts that `seen` leaves out.
        """
        self._rasterise(seen, window, self._opaque, far_clip=behind.inverse_depth)
        if behind is not NOTHING and has_tie(window, self._opaque, behind.inverse_depth):
            # The later of the two parts shows, and `behind` doesn't say which that is.
            self.draw(scene, scene.direct(), window, frame)
            return
        assets, mirrored = scene.assets, NOWHERE
        if assets.mirror != NO_PART:
            bounds = screen_bounds(seen, assets.alone[assets.mirror], window)
            if not bounds.is_empty:
                mirrored = stencil(bounds, self._opaque, assets.mirror, self._mirror_clip)
        covered = _covered(assets, seen, window)
        kept = reduce(Window.union, covered.values(), mirrored)
        canvas = Canvas(self._colours, kept, frame, behind.colours)
        self._shade(seen, window, self._opaque, canvas)
        if not mirrored.is_empty:
            self._add_reflection(assets, scene.mirrored(), mirrored)
        self._add_transparent(assets, seen, covered, self._opaque, NO_CLIP, self._colours)
        if not kept.is_empty:
            resolve(canvas)

    def _add_reflection(self, assets: RenderAssets, seen: RenderPass, window: Window) -> None:
        self._rasterise(seen, window, self._reflected, self._mirror_clip)
        self._shade(seen, window, self._reflected, _keeping(window, self._reflection))
        covered = _covered(assets, seen, window)
        self._add_transparent(
            assets, seen, covered, self._reflected, self._mirror_clip, self._reflection
        )
        blend(window, self._reflected, self._reflection, 1.0, self._colours, 1.0)

    def _add_transparent(
        self,
        assets: RenderAssets,
        seen: RenderPass,
        covered: dict[int, Window],
        opaque: Layer,
        clip: np.ndarray,
        colours: np.ndarray,
    ) -> None:
        for part, window in covered.items():
            alone = seen._replace(is_drawn=assets.alone[part])
            # Peel the layers from the front, then blend them from the back.
            near_clips = [clip, *(layer.inverse_depth for layer in self._transparent)]
            for layer, in_front in zip(self._transparent, near_clips, strict=False):
                self._rasterise(alone, window, layer, in_front, opaque.inverse_depth)
            # MuJoCo draws what is transparent twice.
            kept = (1 - float(seen.parts["alpha"][part])) ** 2
            for layer in reversed(self._transparent):
                self._shade(alone, window, layer, _keeping(window, self._tints))
                blend(window, layer, self._tints, 1 - kept, colours, kept)

    def _rasterise(
        self,
        seen: RenderPass,
        window: Window,
        layer: Layer,
        near_clip: np.ndarray = NO_CLIP,
        far_clip: np.ndarray = NO_CLIP,
    ) -> None:
        rasterise(seen, window, layer, near_clip, far_clip, self._scratch)

    def _shade(self, seen: RenderPass, window: Window, layer: Layer, canvas: Canvas) -> None:
        light_triangles(seen, window, layer, self._lit)
        shade(seen, window, layer, self._lit, self._shading, canvas)


def _covered(assets: RenderAssets, seen: RenderPass, window: Window) -> dict[int, Window]:
    """Return, for each transparent part that may show within a window, where it may."""
    bounds = {part: screen_bounds(seen, assets.alone[part], window) for part in assets.transparent}
    return {part: covered for part, covered in bounds.items() if not covered.is_empty}


def _keeping(window: Window, samples: np.ndarray) -> Canvas:
    """Return a canvas that keeps every sample of a window, over black."""
    return Canvas(samples, window, _NO_FRAME, NOTHING.colours)


def _by_pixel(whole: Window, dtype: str) -> np.ndarray:
    # Padded, or all rows of a width such as 256 would contend for the same cache sets.
    return _aligned((whole.top, whole.right + 5 * BLOCK, SAMPLES), dtype)


def _by_sample(whole: Window) -> np.ndarray:
    return _aligned((whole.top, SAMPLES, whole.right), "i4")


def _aligned(shape: int | tuple[int, ...], dtype: str | np.dtype) -> np.ndarray:
    """Return an array of zeros that begins on a cache line."""
    length = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(length + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:length].view(dtype).reshape(shape)
