"""The cameras. A frame is a function of a `CameraView` alone."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from libero_rig._support.cache import loaded_once
from libero_rig.errors import InputError, require_index, require_name
from libero_rig.suites import TaskId

if TYPE_CHECKING:
    import numpy as np

    from libero_rig.tasks.scene import Scene

RENDERERS = ("cpu", "gl")
IMAGE_SIZES = range(16, 1025)
# Whose intrinsics and extrinsics an observation may hold: the nominal rig's, or the cameras' own.
CAMERA_MATRICES = ("nominal", "true")
# How many times farther than its near plane LIBERO puts the far one.
FAR_OVER_NEAR = 50 / 0.001

# The side of a square image, or a height and a width, in pixels.
ImageSize = int | tuple[int, int]


class CameraView(NamedTuple):
    """All that one camera's frame depends on. Each pose is a position, then a rotation matrix."""

    scene: "Scene"
    body_poses: "np.ndarray"
    camera_pose: "np.ndarray"
    # From the image's top edge to its bottom one. A wider image shows more at its sides.
    fov_degrees: float
    # A bit for each stove of the scene.
    burner_lit: int


class Segmentation(NamedTuple):
    """What is seen at each pixel. Rows run as a frame's do."""

    # The body's number in the scene's model: 0 is the room, and −1 the sky.
    body: "np.ndarray"
    # Along the camera's axis. The sky is at the far plane.
    depth_m: "np.ndarray"


class Renderer(Protocol):
    """Draws camera frames, on the CPU or through OpenGL."""

    def draw(self, view: CameraView, size: ImageSize) -> "np.ndarray":
        """Return an RGB frame, bottom row first as LIBERO gives it. Any thread may call."""

    def segment(
        self, view: CameraView, size: ImageSize, *, solid: bool = False, centred: bool = True
    ) -> Segmentation:
        """Return the body and the depth at each pixel of the frame that `draw` would give.

        Transparent parts are seen through, unless they are to be `solid` as in MuJoCo's own
        depth and segmentation images. Each pixel is sampled at its centre. If not `centred`, the
        depth is that of the first of its four samples, as in LIBERO, and the body is of either.
        """


def checked_image_size(size: object) -> ImageSize:
    """Return a side, or the height and width of an image that isn't square, or raise."""
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"There is no image size {size!r:.80}. Give a side, or (height, width).")
    height, width = (require_index("image size", side, IMAGE_SIZES) for side in sides)
    return height if height == width else (height, width)


def image_shape(size: ImageSize) -> tuple[int, int]:
    """Return the height and the width of an image of this size."""
    return size if isinstance(size, tuple) else (size, size)


@loaded_once
def get_renderer(name: str) -> Renderer:
    """Return this process's "cpu" or "gl" renderer, which is loaded on first use."""
    if require_name("renderer", name, RENDERERS) == "gl":
        from libero_rig.render.opengl import OpenGlRenderer

        return OpenGlRenderer()
    from libero_rig.render.software.renderer import SoftwareRenderer

    return SoftwareRenderer()


def prepare(renderer: str, tasks: Iterable[TaskId]) -> None:
    """Cache what a renderer needs for these tasks, which `draw` otherwise does on first use."""
    if renderer == "cpu":
        from libero_rig.render.software.assets import prepare_assets

        prepare_assets(tasks)
