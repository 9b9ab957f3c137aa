"""MuJoCo's own OpenGL renderer, set up as robosuite sets it up: the reference for pixels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from libero_rig._support.gl_context import BUFFER_SIZE, open_context
from libero_rig._support.physics import mujoco
from libero_rig.render import CameraView, ImageSize, Segmentation, image_shape
from libero_rig.suites import SCENE_CAMERA
from libero_rig.tasks.scene import Scene

OPAQUE_FROM_ALPHA = 0.995
Result = TypeVar("Result")


class OpenGlRenderer:
    """Draws through OpenGL. It holds one scene at a time, and changing takes about a second."""

    def __init__(self) -> None:
        # A GL context belongs to one thread.
        self._thread = ThreadPoolExecutor(1, "opengl")
        self._context: Any = None
        self._uploaded: _UploadedScene | None = None

    def draw(self, view: CameraView, size: ImageSize) -> np.ndarray:
        """Return an RGB frame, bottom row first."""
        return self._on_posed(view, size, _UploadedScene.draw)

    def segment(
        self, view: CameraView, size: ImageSize, *, solid: bool = False, centred: bool = True
    ) -> Segmentation:
        """Return the body and the depth at each pixel; see `Renderer.segment`."""
        return self._on_posed(view, size, lambda posed: posed.segment(solid, centred))

    def _on_posed(
        self, view: CameraView, size: ImageSize, work: Callable[["_UploadedScene"], Result]
    ) -> Result:
        def on_own_thread() -> Result:
            height, width = image_shape(size)
            self._context = self._context or open_context()
            if self._uploaded is None or not self._uploaded.suits(view.scene, height, width):
                if self._uploaded is not None:
                    self._uploaded.close()
                    # In case the next scene can't be loaded.
                    self._uploaded = None
                self._uploaded = _UploadedScene(view.scene, max(height, width))
            self._uploaded.pose(view, height, width)
            return work(self._uploaded)

        return self._thread.submit(on_own_thread).result()


def fill_graph(
    graph: mujoco.MjvScene, model: mujoco.MjModel, data: mujoco.MjData, camera: mujoco.MjvCamera
) -> None:
    """List in `graph` what stock would draw, which is all but the collision geoms."""
    options = mujoco.MjvOption()
    options.geomgroup[0] = False
    mujoco.mjv_updateScene(model, data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, graph)


def show_sites(model: mujoco.MjModel, scene: Scene, burner_lit: int) -> None:
    """Hide every site but the markers and the burners whose bits are set, as stock does."""
    markers = [model.site(name).id for name in scene.description.markers]
    model.site_rgba[~np.isin(np.arange(model.nsite), markers), 3] = 0
    for bit, burner in enumerate(scene.description.burners):
        model.site(burner.site).rgba[3] = burner_lit >> bit & 1


class _UploadedScene:
    """One scene's full model, with its meshes and textures in the GL context, for its thread."""

    def __init__(self, scene: Scene, side: int) -> None:
        self._scene = scene
        self._model = model = scene.compile_full_model()
        buffer = model.vis.global_
        buffer.offwidth, buffer.offheight = np.maximum(BUFFER_SIZE, side)
        self._data = mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, self._data)
        self._graph = mujoco.MjvScene(model, maxgeom=1000)
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._camera.fixedcamid = model.camera(SCENE_CAMERA).id
        self._buffers = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        # This way round, a float keeps its precision at any distance.
        self._buffers.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR

    def suits(self, scene: Scene, height: int, width: int) -> bool:
        """Return whether this can draw that scene at that size."""
        buffers = self._buffers
        return scene is self._scene and height <= buffers.offHeight and width <= buffers.offWidth

    def draw(self, depth: np.ndarray | None = None, *, as_ids: bool = False) -> np.ndarray:
        """Return the frame as it was posed, in colours or in the geoms' ids, and fill `depth`."""
        for flag in (mujoco.mjtRndFlag.mjRND_SEGMENT, mujoco.mjtRndFlag.mjRND_IDCOLOR):
            self._graph.flags[flag] = as_ids
        height, width = self._shape
        viewport, frame = mujoco.MjrRect(0, 0, width, height), np.empty((*self._shape, 3), np.uint8)
        mujoco.mjr_render(viewport, self._graph, self._buffers)
        mujoco.mjr_readPixels(frame, depth, viewport, self._buffers)
        return frame

    def segment(self, solid: bool, centred: bool) -> Segmentation:
        """Return the bodies and the depth as they were posed. MuJoCo centres only its ids' pass."""
        model, geoms = self._model, self._graph.geoms[: self._graph.ngeom]
        bodies = np.full(len(geoms) + 1, -1, np.int16)
        for geom in geoms:
            is_site = geom.objtype == mujoco.mjtObj.mjOBJ_SITE
            bodies[geom.segid + 1] = (model.site_bodyid if is_site else model.geom_bodyid)[
                geom.objid
            ]
            if geom.rgba[3] < OPAQUE_FROM_ALPHA and not solid:
                geom.segid = -1
        nearness = np.empty(self._shape, np.float32)
        ids = self.draw(nearness, as_ids=True) @ np.array([1, 2**8, 2**16])
        if not centred:
            self.draw(nearness)
        near, far = np.multiply((model.vis.map.znear, model.vis.map.zfar), model.stat.extent)
        depth_m = 1 / (1 / far + nearness * (1 / near - 1 / far))
        return Segmentation(bodies[ids], depth_m.astype(np.float32))

    def close(self) -> None:
        """Free the GL buffers."""
        self._buffers.free()

    def pose(self, view: CameraView, height: int, width: int) -> None:
        """Set what the next frames show, and their size."""
        model, data, camera = self._model, self._data, self._camera.fixedcamid
        for body, pose in enumerate(view.body_poses):
            mujoco.mju_mat2Quat(data.xquat[body], pose[3:])
        data.xpos, data.xmat = view.body_poses[:, :3], view.body_poses[:, 3:]
        _attach(model, data, "geom")
        _attach(model, data, "site")
        data.cam_xpos[camera], data.cam_xmat[camera] = view.camera_pose[:3], view.camera_pose[3:]
        model.cam_fovy[camera] = view.fov_degrees
        show_sites(model, view.scene, view.burner_lit)
        fill_graph(self._graph, model, data, self._camera)
        self._shape = height, width


def _attach(model: mujoco.MjModel, data: mujoco.MjData, kind: str) -> None:
    """Place geoms or sites in the world, from their bodies' poses and their own poses on them."""
    local = [getattr(model, f"{kind}_{name}") for name in ("bodyid", "pos", "quat")]
    world = [getattr(data, f"{kind}_{name}") for name in ("xpos", "xmat")]
    for body, pos, quat, world_pos, world_mat in zip(*local, *world, strict=True):
        mujoco.mj_local2Global(data, world_pos, world_mat, pos, quat, body, 0)
