"""The arm's state as the policy is told it, under stock's keys."""

import math

import numpy as np

from libero_rig._support.compiled import kernel
from libero_rig.sim import algebra as la
from libero_rig.sim import engine as mj
from libero_rig.sim.controller import JOINTS
from libero_rig.sim.rotations import compose, quat_about, rotate, rotate_columns

# Keeps the joint error bounded near a singular pose, and costs under 1% of it elsewhere.
JACOBIAN_DAMPING = 0.01
XYZW = [1, 2, 3, 0]


def read_arm(sample: np.void | np.ndarray) -> dict[str, np.ndarray]:
    """Return the arm's observations from a sample of its sensors, or from an array of samples."""
    qpos, qvel = sample["qpos"], sample["qvel"]
    angles = qpos[..., :JOINTS]
    state = {
        "robot0_joint_pos": angles,
        "robot0_joint_pos_cos": np.cos(angles),
        "robot0_joint_pos_sin": np.sin(angles),
        "robot0_joint_vel": qvel[..., :JOINTS],
        "robot0_eef_pos": sample["grip_pos"],
        "robot0_eef_quat": sample["hand_quat"].take(XYZW, axis=-1),
        "robot0_gripper_qpos": qpos[..., JOINTS:],
        "robot0_gripper_qvel": qvel[..., JOINTS:],
    }
    state["robot0_proprio-state"] = np.concatenate(list(state.values()), axis=-1)
    # Stock has these as `robots[0].controller.ee_pos` and `.ee_ori_mat`.
    state["robot0_controller_pos"] = sample["controller_pos"]
    state["robot0_controller_mat"] = sample["controller_mat"]
    # Arrays of their own, so that nothing else of the sample travels with them.
    return {key: value.copy() for key, value in state.items()}


@kernel
def mount(body: np.ndarray, position: np.ndarray, quat: np.ndarray, pose: np.ndarray) -> None:
    """Fill in the pose of what is fixed to a body. A pose is a position, then a rotation matrix."""
    turn = la.matrix(body[3:])
    la.put(pose, 0, la.add(la.transform(turn, la.triple(position, 0)), la.triple(body, 0)))
    mj.quat2Mat(pose[3:].ctypes.data, quat.ctypes.data)
    la.put_matrix(pose[3:], la.multiply(turn, la.matrix(pose[3:])))


def offset_joints(sample: np.void, offsets_rad: np.ndarray) -> None:
    """Add to a sample's joint angles, and move each of its poses to where those would put it."""
    slides, spins = np.split(sample["jacobian"].T, 2, axis=1)
    anchors = sample["grip_pos"] + np.cross(spins, slides)
    sample["qpos"][:JOINTS] += offsets_rad
    # From the hand inward, since a joint moves no axis that is nearer the base.
    for joint in reversed(range(JOINTS)):
        quat, anchor = quat_about(spins[joint], offsets_rad[joint]), anchors[joint]
        for name in ("grip_pos", "controller_pos"):
            sample[name] = anchor + rotate(quat, sample[name] - anchor)
        sample["hand_quat"] = compose(quat, sample["hand_quat"])
        sample["controller_mat"] = rotate_columns(quat, sample["controller_mat"])


def displace_pose(sample: np.void, error: np.ndarray) -> None:
    """Add a world shift and rotation vector to each pose in a sample, and to its joint angles."""
    shift, turn = error[:3], error[3:]
    # Its w is positive, so the noisy quaternion stays on the clean one's side.
    quat = quat_about(turn, min(math.hypot(*turn), math.pi))
    sample["grip_pos"] += shift
    sample["controller_pos"] += shift
    sample["hand_quat"] = compose(quat, sample["hand_quat"])
    sample["controller_mat"] = rotate_columns(quat, sample["controller_mat"])
    jacobian = sample["jacobian"]
    gram = jacobian @ jacobian.T + JACOBIAN_DAMPING**2 * np.eye(6)
    sample["qpos"][:JOINTS] += jacobian.T @ np.linalg.solve(gram, error)
