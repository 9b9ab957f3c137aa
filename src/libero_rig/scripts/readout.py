"""Turns an episode into what stock's environment shows: its observation, and its `sim`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from libero_rig._support.read_ahead import LazyImages, ReadAhead
from libero_rig.camera_observations import FROM_OPENCV, nominal_extrinsics
from libero_rig.capture import Capture
from libero_rig.errors import require_name
from libero_rig.render.software.renderer import EnvRenderer
from libero_rig.scripts.env import ScriptEnv
from libero_rig.scripts.objects import OBJECT_KEYS, ROW_SIZE, read_objects
from libero_rig.scripts.options import image_size
from libero_rig.sim.readings import read_arm

ARM_KEYS = tuple(
    f"robot0_{name}"
    for name in (
        *("joint_pos", "joint_pos_cos", "joint_pos_sin", "joint_vel"),
        *("eef_pos", "eef_quat", "gripper_qpos", "gripper_qvel"),
    )
)
PROPRIO_KEY, OBJECT_KEY = "robot0_proprio-state", "object-state"
# Our model has none of stock's visual geoms, so only these are numbered and valued as stock's are.
FIELDS = {
    "model": (
        *("body_pos", "body_quat", "body_mass", "body_parentid", "body_rootid", "body_jntadr"),
        *("body_jntnum", "jnt_type", "jnt_qposadr", "jnt_dofadr", "jnt_range", "jnt_bodyid"),
        *("site_bodyid", "site_pos", "cam_pos", "cam_quat", "cam_fovy", "cam_bodyid", "qpos0"),
    ),
    "data": (
        *("time", "qpos", "qvel", "ctrl", "xpos", "xquat", "xmat", "site_xpos", "site_xmat"),
        *("cam_xpos", "cam_xmat"),
    ),
}
NAMED = {"body": "nbody", "site": "nsite", "joint": "njnt", "camera": "ncam"}


class Readout:
    """Reads one environment under stock's names and in its units."""

    def __init__(self, env: ScriptEnv) -> None:
        self._env, self._cameras = env, env.options.cameras()
        # One for each camera, of which a script may have more than a renderer remembers.
        on_cpu = self._cameras if env.settings.renderer == "cpu" else []
        self._renderers = {camera.name: EnvRenderer() for camera in on_cpu}
        self._read_ahead = ReadAhead()
        model, items = env.rig.model, env.rig.scene.description.items
        self._names = {
            kind: [getattr(model, kind)(index).name for index in range(getattr(model, count))]
            for kind, count in NAMED.items()
        }
        for camera in self._cameras:
            require_name("camera", camera.name, self._names["camera"])
        self._bodies = np.array(
            [model.body(items[name].body).id for name in env.facts.objects], int
        )

    def describe(self) -> dict[str, Any]:
        """Return what the script's side needs to know of the environment, once."""
        facts, model, arm = self._env.facts, self._env.rig.model, self._env.episode.observe()
        # Each key's shape and type. Those of one dimension take `observe`'s values in turn.
        keys: list[tuple[str, tuple[int, ...], str]] = [(k, arm[k].shape, "f8") for k in ARM_KEYS]
        for name, size, has_depth, segmentations in self._cameras:
            keys.append((f"{name}_image", (*size, 3), "u1"))
            keys += [(f"{name}_depth", (*size, 1), "f4")] * has_depth
            keys += [(f"{name}_segmentation_{kind}", (*size, 1), "i4") for kind in segmentations]
        for name in facts.objects:
            keys += [(f"{name}_{key}", (count,), dtype) for key, count, dtype in OBJECT_KEYS]
        keys.append((PROPRIO_KEY, arm[PROPRIO_KEY].shape, "f8"))
        if facts.objects:
            keys.append((OBJECT_KEY, (ROW_SIZE * len(facts.objects),), "f8"))
        counts = {name: getattr(model, name) for name in ("nq", "nv", "nu", *NAMED.values())}
        return {
            "keys": keys,
            "cameras": [camera.name for camera in self._cameras],
            "names": self._names,
            "fields": FIELDS,
            "values": facts.values | {"model": counts},
            "attributes": facts.attributes,
            "options": self._env.options,
        }

    def observe(self) -> tuple[bytes, LazyImages]:
        """Return the floats of an observation and of the controller's pose, and its lazy images."""
        arm, rig = read_arm(self._env.episode.sense()[0]), self._env.rig
        hand = arm["robot0_eef_pos"], arm["robot0_eef_quat"]
        objects = read_objects(self._bodies, rig.buffers.poses, rig.buffers.engine.xquat, *hand)
        controller = arm["robot0_controller_pos"], arm["robot0_controller_mat"]
        # Once by key, and once more as stock's two joined states.
        state = arm[PROPRIO_KEY].tobytes() + objects.tobytes()
        return state + state + controller[0].tobytes() + controller[1].tobytes(), self._images()

    def render(self, camera: str, height: int, width: int, kind: str) -> np.ndarray:
        """Return the colour or the depth image that `sim.render` gives."""
        require_name("camera", camera, self._names["camera"])
        with self._at_present():
            capture = self._env.episode.capture(camera, image_size(height, width))
        return capture.image() if kind == "image" else self._depth_buffer(capture)[..., 0]

    def read(self, owner: str, field: str) -> np.ndarray:
        """Return an array of `sim.model` or `sim.data`.

        The cameras are where the nominal rig has them, as a bumped camera's calibration is stale.
        """
        rig = self._env.rig
        if not require_name("field", field, FIELDS[owner]).startswith("cam_"):
            return np.asarray(getattr(getattr(rig, owner), field))
        if owner == "model":
            return getattr(rig.scene.model, field)
        with self._at_present():
            arm = self._env.episode.observe()
        hand = {"grip_pos": arm["robot0_eef_pos"], "hand_quat": np.roll(arm["robot0_eef_quat"], 1)}
        poses = np.array([nominal_extrinsics(rig.scene, c, hand) for c in self._names["camera"]])
        poses = poses @ FROM_OPENCV
        return poses[:, :3, 3] if field == "cam_xpos" else poses[:, :3, :3].reshape(-1, 9)

    def _images(self) -> LazyImages:
        images: LazyImages = {}
        for name, size, has_depth, segmentations in self._cameras:
            capture = self._env.episode.capture(name, size, self._renderers.get(name))
            images[f"{name}_image"] = capture.image
            if has_depth:
                images[f"{name}_depth"] = partial(self._depth_buffer, capture)
            for kind in segmentations:
                images[f"{name}_segmentation_{kind}"] = partial(self._segments, capture, kind)
        # OpenGL draws one image at a time.
        return self._read_ahead.lazily(images) if self._renderers else images

    def _depth_buffer(self, capture: Capture) -> np.ndarray:
        """Return depth as OpenGL stores it: 0 at the near plane and 1 at the far one."""
        values = self._env.facts.values
        near_m, far_m = (values["map"][z] * values["stat"]["extent"] for z in ("znear", "zfar"))
        depth = (1 - near_m / capture.depth_m(solid=False, centred=False).astype(float)) / (
            1 - near_m / far_m
        )
        return depth.clip(0, 1).astype(np.float32)[..., None]

    def _segments(self, capture: Capture, kind: str) -> np.ndarray:
        # The sky's body is −1, and its segment is 0.
        return np.array([*self._env.facts.segments[kind], 0], np.int32)[capture.bodies()][..., None]

    @contextlib.contextmanager
    def _at_present(self) -> Iterator[None]:
        """Have the sensors show the end of the step for a moment, as stock's `sim` does."""
        buffers = self._env.rig.buffers
        sample, poses = buffers.sample.copy(), buffers.poses.copy()
        try:
            self._env.sample_sensors()
            yield
        finally:
            buffers.sample[:], buffers.poses[:] = sample, poses
