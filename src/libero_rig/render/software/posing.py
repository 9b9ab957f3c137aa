"""From a camera's view to the passes that draw it: where each part and light is, for each eye."""

import math

import numpy as np

from libero_rig.render import CameraView
from libero_rig.render.software.assets import RenderAssets
from libero_rig.render.software.lanes import WIDTH
from libero_rig.render.software.layout import (
    BLOCK,
    BLOCK_SIDE,
    NO_PART,
    Pinhole,
    RenderPass,
    Window,
)
from libero_rig.render.software.transforms import pose_for_eye


class PosedScene:
    """A scene's parts, posed for one camera at one instant."""

    def __init__(self, assets: RenderAssets, view: CameraView, height: int, width: int) -> None:
        self.assets, self._view = assets, view
        self.height, self.width = height, width
        self.whole = Window(0, 0, -(-width * BLOCK_SIDE // WIDTH) * WIDTH, -(-height // BLOCK_SIDE))
        focal_px = height / 2 / math.tan(math.radians(view.fov_degrees) / 2)
        self.lens = Pinhole(focal_px, width / 2, height / 2, assets.near_m)

    def new_frame(self) -> np.ndarray:
        """Return room for an RGB image of all the buffers' pixels, which may exceed the frame."""
        return np.empty((self.whole.top * BLOCK_SIDE, self.whole.right // BLOCK_SIDE, 3), np.uint8)

    def unfolded(self, values: np.ndarray) -> np.ndarray:
        """Return as an image the values that a buffer holds for each of its pixels."""
        rows, blocks = self.whole.top, self.whole.right // BLOCK
        by_block = values[:, : self.whole.right].reshape(rows, blocks, BLOCK_SIDE, BLOCK_SIDE)
        return by_block.transpose(0, 2, 1, 3).reshape(rows * BLOCK_SIDE, -1)[
            : self.height, : self.width
        ]

    def direct(self) -> RenderPass:
        """Return the pass that draws what the camera sees directly."""
        return self._seen_in(NO_PART, tint=1.0)

    def mirrored(self) -> RenderPass:
        """Return the pass for the scene and its lights reflected in a box's top. It has no sky."""
        mirror = self.assets.mirror
        return self._seen_in(mirror, tint=float(self.assets.parts["reflectance"][mirror]))

    def _seen_in(self, mirror: int, tint: float) -> RenderPass:
        parts, lights, view = self.assets.parts, np.empty_like(self.assets.lights), self._view
        poses, is_drawn = np.empty((len(parts), 3, 4), np.float32), np.empty(len(parts), bool)
        seen = RenderPass(
            parts, poses, is_drawn, lights, self.lens, mirror != NO_PART, tint, self.assets.occluder
        )
        bodies = np.ascontiguousarray(view.body_poses, float)
        camera = np.ascontiguousarray(view.camera_pose, float)
        pose_for_eye(seen, self.assets.lights, bodies, camera, int(view.burner_lit), mirror)
        return seen
