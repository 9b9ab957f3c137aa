"""Drawing a frame on the CPU, and redrawing only what has moved since the camera's last."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from libero_rig.errors import InputError
from libero_rig.render import FAR_OVER_NEAR, CameraView, ImageSize, Segmentation, image_shape
from libero_rig.render.software import layout
from libero_rig.render.software.assets import load_assets
from libero_rig.render.software.backdrop import Backdrop
from libero_rig.render.software.framebuffer import NOTHING, Framebuffer
from libero_rig.render.software.frustum import screen_bounds
from libero_rig.render.software.layout import RenderPass, Window
from libero_rig.render.software.posing import PosedScene
from libero_rig.render.software.transforms import flag_moved
from libero_rig.render.software.triangles import SAMPLE_X_EIGHTHS, SAMPLE_Y_EIGHTHS
from libero_rig.suites import CAMERAS

# A camera's frame is forgotten after this many others: enough for the episodes in flight.
REMEMBERED_FRAMES = 64
REMEMBERED_BYTES = 32 * 2**20
# A backdrop takes about 32 bytes a pixel.
BACKDROP_PIXELS = 8 * 256**2


class _Framebuffers:
    """One set of buffers for each of the latest sizes, for whoever holds the lock."""

    def __init__(self) -> None:
        self.lock, self.of_size = threading.Lock(), lru_cache(len(CAMERAS))(Framebuffer)


class _ThreadsFramebuffers(_Framebuffers, threading.local):
    """Each thread finds buffers of its own here."""


@dataclass
class _Drawn:
    """The latest frame of a camera at one pose."""

    seen: RenderPass
    frame: np.ndarray
    backdrop: Backdrop | None = None
    # How many frames the renderer had drawn by then.
    number: int = 0


class SoftwareRenderer:
    """Draws frames on the CPU, as MuJoCo's OpenGL renderer would. Threads may share one."""

    _most_frames = REMEMBERED_FRAMES

    def __init__(self, buffers: _Framebuffers | None = None) -> None:
        # By default one set of buffers serves all threads: a worker has one core anyway.
        self._buffers = buffers or _Framebuffers()
        self._drawn: OrderedDict[tuple, _Drawn] = OrderedDict()
        self._drawn_lock, self._frames = threading.Lock(), 0

    def draw(self, view: CameraView, size: ImageSize) -> np.ndarray:
        """Return an RGB frame, bottom row first."""
        scene = _pose(view, size)
        seen, whole = scene.direct(), scene.whole
        key = scene.assets, scene.lens, view.camera_pose.tobytes()
        with self._buffers.lock:
            with self._drawn_lock:
                drawn = self._drawn.pop(key, None)
            if drawn is None:
                drawn = _Drawn(seen, scene.new_frame())
                self._buffers.of_size(whole).draw(scene, seen, whole, drawn.frame)
            else:
                self._redraw(scene, seen, drawn)
            frame = drawn.frame[: scene.height, : scene.width].copy()
            self._remember(key, drawn)
        return frame

    def _redraw(self, scene: PosedScene, seen: RenderPass, drawn: _Drawn) -> None:
        """Bring a frame up to date where it can differ. A pixel depends on the state alone."""
        before, drawn.seen, whole = drawn.seen, seen, scene.whole
        flag_moved(before, seen, moved := np.empty_like(seen.is_drawn))
        if not moved.any():
            return
        buffers, behind = self._buffers.of_size(whole), NOTHING
        window = screen_bounds(before, moved, whole).union(screen_bounds(seen, moved, whole))
        if drawn.backdrop is None and self._has_room_for_backdrop(whole):
            drawn.backdrop = Backdrop(whole, seen)
        if drawn.backdrop is not None:
            seen, behind = drawn.backdrop.update(buffers, seen, moved), drawn.backdrop.samples
        if not window.is_empty:
            buffers.draw(scene, seen, window, drawn.frame, behind)

    def _has_room_for_backdrop(self, whole: Window) -> bool:
        with self._drawn_lock:
            held = sum(drawn.frame[..., 0].size for drawn in self._drawn.values() if drawn.backdrop)
        return held + whole.top * whole.right <= BACKDROP_PIXELS

    def _remember(self, key: tuple, drawn: _Drawn) -> None:
        most = max(min(self._most_frames, REMEMBERED_BYTES // drawn.frame.nbytes), 1)
        with self._drawn_lock:
            self._frames = drawn.number = self._frames + 1
            # Another thread may have drawn from the same pose meanwhile.
            self._drawn.pop(key, None)
            self._drawn[key] = drawn
            while next(iter(self._drawn.values())).number <= self._frames - most:
                self._drawn.popitem(last=False)

    def segment(
        self, view: CameraView, size: ImageSize, *, solid: bool = False, centred: bool = True
    ) -> Segmentation:
        """Return the body and the depth at each pixel; see `Renderer.segment`."""
        scene = _pose(view, size)
        parts, seen, lens = scene.assets.parts, scene.direct(), scene.lens
        is_drawn = seen.is_drawn & (parts["role"] != layout.SKY)
        if solid:
            is_drawn |= parts["role"] == layout.TRANSPARENT
        if centred:
            # Shifted so that each pixel's first sample falls on its centre.
            lens = lens._replace(
                centre_x_px=lens.centre_x_px + (SAMPLE_X_EIGHTHS & 7) / 8 - 0.5,
                centre_y_px=lens.centre_y_px + (SAMPLE_Y_EIGHTHS & 7) / 8 - 0.5,
            )
        seen = seen._replace(lens=lens, is_drawn=is_drawn)
        with self._buffers.lock:
            layer = self._buffers.of_size(scene.whole).rasterise_opaque(seen, scene.whole)
            # Slot 0, which holds no triangle, is the sky.
            slots = np.diff([0, layout.PACKET, *layer.part_end[: len(parts)]])
            body_of_slot = np.repeat(np.r_[-1, parts["body"]].astype(np.int16), slots)
            at_far = np.float32(1 / (lens.near_m * FAR_OVER_NEAR))
            inverse_depth = np.maximum(scene.unfolded(layer.inverse_depth[..., 0]), at_far)
            body = body_of_slot.take(scene.unfolded(layer.slot[..., 0]))
            return Segmentation(body, 1 / inverse_depth)


class EnvRenderer(SoftwareRenderer):
    """One environment's renderer, which draws while those of other threads do.

    It remembers only its own frames, which differ least from its next. A copy remembers none.
    Those that take turns share one set of buffers, which suits many threads on one core.
    """

    _most_frames = 2 * len(CAMERAS)
    _threads_buffers, _common_buffers = _ThreadsFramebuffers(), _Framebuffers()

    def __init__(self, *, takes_turns: bool = False) -> None:
        super().__init__(self._common_buffers if takes_turns else self._threads_buffers)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return EnvRenderer, ()


def _pose(view: CameraView, size: ImageSize) -> PosedScene:
    shape = image_shape(size)
    if max(shape) > layout.MAX_SIDE_PX:
        raise InputError(
            f"The renderer draws at most {layout.MAX_SIDE_PX} pixels a side. Lower `size`."
        )
    return PosedScene(load_assets(view.scene.suite, view.scene.task), view, *shape)
