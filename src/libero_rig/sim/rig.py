"""The rig of one episode: its own copy of the scene, which faults may change."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from libero_rig._support.physics import mujoco
from libero_rig.sim import engine
from libero_rig.sim.controller import ARM, JOINTS, MEMORY, STROKE_S, SUBSTEP_HZ
from libero_rig.sim.drivetrain import make_drivetrain
from libero_rig.sim.narrowing import make_narrowing
from libero_rig.sim.proximity import make_proximity
from libero_rig.sim.readings import mount, offset_joints
from libero_rig.sim.resting import make_rest
from libero_rig.sim.stepping import SAMPLE, StepBuffers, advance
from libero_rig.suites import NOMINAL_HZ
from libero_rig.tasks.scene import Scene

BASE_BODY = "robot0_base"
HAND_BODY = "robot0_right_hand"
GRIP_SITE = "gripper0_grip_site"
PADS = ("gripper0_finger1_pad_collision", "gripper0_finger2_pad_collision")
FINGERS = ("gripper0_finger1_collision", "gripper0_finger2_collision")
CHECKPOINT_FIELDS = sum(
    int(getattr(mujoco.mjtState, f"mjSTATE_{name}"))
    for name in ("PHYSICS", "TIME", "WARMSTART", "CTRL")
)
NO_ERRORS = np.zeros((0, 6))
IDLE = np.zeros(7)


@dataclass(slots=True)
class Loop:
    """The control loop: how often commands come, how they reach the arm, and how it is read."""

    hz: float = NOMINAL_HZ
    # Multiplies both the commanded translation and the commanded rotation vector.
    command_map: np.ndarray = field(default_factory=lambda: np.eye(3))
    # How long the fingers take to open or close fully.
    stroke_s: float = STROKE_S
    # What each joint's encoder adds to its angle.
    encoder_offsets_rad: np.ndarray = field(default_factory=lambda: np.zeros(JOINTS))
    # The free play between each motor and its link, from one side to the other.
    backlash_rad: float = 0.0


class Rig:
    """A simulation of one scene. A deep copy or a pickle goes on alone, with the same bits."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.model = model = copy.copy(scene.model)
        self.data = mujoco.MjData(model)
        self.camera_ids = {model.camera(number).name: number for number in range(model.ncam)}
        self.loop = Loop()
        self.fingertip_friction = 1.0
        # Whether a checkpoint ends with where each motor is within its play.
        self.has_loose_gears = False
        # Whether the solver leaves out held trees. Release 0.1.0 didn't, and so rounded otherwise.
        self.narrows = True
        self.buffers = StepBuffers(
            **self._views(),
            arm=np.zeros(1, ARM),
            memory=np.zeros(1, MEMORY),
            drive=make_drivetrain(model),
            sample=np.zeros(1, SAMPLE),
            poses=np.zeros((model.nbody, 12)),
            is_fingertip=np.zeros(model.ngeom, bool),
            last_ctrl=np.zeros(model.nu),
        )
        self.buffers.is_fingertip[[model.geom(name).id for name in PADS + FINGERS]] = True
        arm = self.buffers.arm[0]
        arm["grip_site"] = model.site(GRIP_SITE).id
        arm["root_body"] = self.base.id
        arm["hand_body"] = model.body(HAND_BODY).id
        arm["rest_pose"] = scene.description.default_pose_rad

    def __getstate__(self) -> dict[str, Any]:
        views = dict.fromkeys(("engine", "rest", "narrowed", "near"))
        return vars(self) | {"buffers": self.buffers._asdict() | views}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Copied, because Ray unpickles arrays as read-only.
        self.loop, parts = copy.deepcopy((state["loop"], state["buffers"]))
        self.buffers = StepBuffers(**parts | self._views())

    def _views(self) -> dict[str, Any]:
        """Return the buffers that belong to this model and data alone, and outlive no step."""
        model, data, rest = self.model, self.data, make_rest(self.model)
        return {
            "engine": engine.bind(model, data),
            "rest": rest,
            "narrowed": make_narrowing(model, data, rest),
            "near": make_proximity(model),
        }

    @property
    def base(self) -> Any:
        """The robot's root body in the model."""
        return self.model.body(BASE_BODY)

    def restore(self, fixtures: Mapping[str, Sequence[float]]) -> None:
        """Undo every change, and stand the fixtures at these poses."""
        engine.restore_model(self.model, self.scene.model)
        # A diverged simulation is to end the episode, not to start over in silence.
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
        self.loop = Loop()
        self.fingertip_friction, self.has_loose_gears = 1.0, False
        self._slack[:], self.buffers.arm["sample_shift"] = 0, 0
        for name, pose in fixtures.items():
            body = self.model.body(self.scene.description.items[name].body)
            body.pos, body.quat = pose[:3], pose[3:]

    def load_state(self, state: np.ndarray) -> None:
        """Load time, qpos and qvel, as stock's `reset` and then `set_init_state` do."""
        model, data, buffers = self.model, self.data, self.buffers
        mujoco.mj_resetData(model, data)
        self._forget_warnings()
        self._slack[:], buffers.arm["sample_shift"] = 0, 0
        data.qpos[:JOINTS] = buffers.arm["rest_pose"]
        self._sample_without_contacts()
        buffers.memory[0] = (buffers.arm["pos"][0], buffers.arm["mat"][0], 0.0)
        at_default_pose = buffers.arm.copy()

        data.time = state[0]
        data.qpos, data.qvel = state[1 : 1 + model.nq], state[1 + model.nq :]
        mujoco.mj_forward(model, data)
        self.advance(IDLE, absolute=False, substeps=0)
        buffers.arm[:] = at_default_pose
        buffers.arm["skip_measurement"] = True

    def checkpoint(self) -> np.ndarray:
        """Return the state between steps: time, qpos, qvel, the solver's and the controller's."""
        physics = np.empty(mujoco.mj_stateSize(self.model, CHECKPOINT_FIELDS))
        mujoco.mj_getState(self.model, self.data, physics, CHECKPOINT_FIELDS)
        return np.concatenate([physics, *self.memories()])

    def load_checkpoint(self, checkpoint: np.ndarray) -> None:
        """Return to the state that `checkpoint` gave."""
        physics = checkpoint
        for memory in reversed(self.memories()):
            physics, memory[:] = physics[: -len(memory)], physics[-len(memory) :]
        mujoco.mj_setState(self.model, self.data, physics.copy(), CHECKPOINT_FIELDS)
        self.buffers.arm["skip_measurement"] = False
        self._forget_warnings()

    def sensed(self) -> np.void:
        """Return a copy of the last sample of the arm, as its encoders give it."""
        # As bytes, since NumPy copies a record field by field, which takes fifteen times as long.
        sample, loop = np.frombuffer(bytearray(self.buffers.sample.tobytes()), SAMPLE)[0], self.loop
        if loop.backlash_rad or any(loop.encoder_offsets_rad.tolist()):
            slack_rad, slack_step_rad = np.split(self._slack, 2)
            if (errors_rad := loop.encoder_offsets_rad + slack_rad).any():
                offset_joints(sample, errors_rad)
            sample["qvel"][:JOINTS] += slack_step_rad * SUBSTEP_HZ
        return sample

    def refresh(self) -> None:
        """Bring MuJoCo's derived poses and contacts up to date. No later step depends on it."""
        mujoco.mj_fwdPosition(self.model, self.data)

    def camera_pose(self, name: str) -> np.ndarray:
        """Return a camera's position, and then its rotation matrix, at the last sample."""
        model, camera, pose = self.model, self.camera_ids[name], np.empty(12)
        body = self.buffers.poses[model.cam_bodyid.item(camera)]
        mount(body, model.cam_pos[camera], model.cam_quat[camera], pose)
        return pose

    @property
    def _slack(self) -> np.ndarray:
        """The drivetrain's first two fields, which are its state."""
        return self.buffers.drive.view(float)[: 2 * JOINTS]

    def memories(self) -> list[np.ndarray]:
        """Return the arrays that end a checkpoint: the controller's, then any loose gears'."""
        memory = self.buffers.memory.view(float)
        return [memory, self._slack] if self.has_loose_gears else [memory]

    def _forget_warnings(self) -> None:
        # MuJoCo prints a warning, and logs it in the working folder, only while its count is zero.
        self.buffers.engine.warning_counts[:] = 1

    def _sample_without_contacts(self) -> None:
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_crb):
            stage(self.model, self.data)
        self.advance(IDLE, absolute=False, substeps=0)

    def advance(
        self, action: np.ndarray, *, absolute: bool, substeps: int, errors: np.ndarray = NO_ERRORS
    ) -> bool:
        """Run one command, and return False if the simulation diverged."""
        # The kernel doesn't check its arguments' types, and a user's fault may have set these.
        loop, friction = self.loop, float(self.fingertip_friction)
        command_map = np.ascontiguousarray(loop.command_map, float).reshape(3, 3)
        offsets_rad = np.ascontiguousarray(loop.encoder_offsets_rad, float).reshape(JOINTS)
        command = np.ascontiguousarray(action, float), bool(absolute), substeps, command_map
        mechanism = float(loop.stroke_s), offsets_rad, float(loop.backlash_rad)
        # A callback must find the whole scene in every substep.
        shortcuts = not engine.has_callbacks(), self.narrows
        return advance(self.buffers, *command, errors, friction, *mechanism, *shortcuts)
