"""robosuite's operational-space controller and Panda gripper, with LIBERO's settings.

The arm is the model's first seven joints and actuators, and the fingers are the next two.
"""

import math

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig.sim import algebra as la
from libero_rig.sim.engine import Engine

JOINTS = 7
SUBSTEP_HZ = 500
SUBSTEP_S = 1 / SUBSTEP_HZ
MAX_SHIFT_M = 0.05
MAX_TURN_RAD = 0.5
STIFFNESS = 150.0
DAMPING = 2 * math.sqrt(STIFFNESS)
POSTURE_STIFFNESS = 10.0
POSTURE_DAMPING = 2 * math.sqrt(POSTURE_STIFFNESS)
# The fingers' target goes from −1 to 1, by this much in a substep.
GRIP_PER_SUBSTEP = 0.01
STROKE_S = 2 / GRIP_PER_SUBSTEP / SUBSTEP_HZ

# What the controller carries from one step to the next.
MEMORY = np.dtype([("goal_pos", "f8", 3), ("goal_mat", "f8", 9), ("grip", "f8")])

ARM = np.dtype(
    [
        ("grip_site", "i8"),
        ("root_body", "i8"),
        ("hand_body", "i8"),
        ("rest_pose", "f8", JOINTS),
        # The latest measurement, of the grip site and the joints.
        ("pos", "f8", 3),
        ("mat", "f8", 9),
        ("qpos", "f8", JOINTS),
        ("qvel", "f8", JOINTS),
        ("jacobian", "f8", (6, JOINTS)),
        ("inertia", "f8", (JOINTS, JOINTS)),
        # Stock's first substep still uses what it measured at the default pose, during reset.
        ("skip_measurement", "i8"),
        # How many substeps later than usual the sensors fire, as stock's do after a bare reset.
        ("sample_shift", "i8"),
        # What misread joints add to the torques against gravity.
        ("gravity_error", "f8", JOINTS),
        # Scratch.
        ("factor", "f8", (JOINTS, JOINTS)),
        ("weighted_jacobian", "f8", (6, JOINTS)),
        ("mobility", "f8", (6, 6)),
        ("wrench", "f8", 6),
        ("posture", "f8", JOINTS),
        ("posture_wrench", "f8", 6),
    ]
)


@inline_kernel
def measure(engine: Engine, arm: Struct) -> None:
    """Copy into `arm` the grip site's pose and Jacobian, and the joints' state and inertia."""
    la.copy(arm.pos, engine.site_xpos[arm.grip_site])
    la.copy(arm.mat, engine.site_xmat[arm.grip_site])
    la.copy(arm.qpos, engine.qpos)
    la.copy(arm.qvel, engine.qvel)
    arm.gravity_error[:] = 0
    lever = la.subtract(la.triple(arm.pos, 0), la.triple(engine.subtree_com[arm.root_body], 0))
    for joint in range(JOINTS):
        spin = la.triple(engine.cdof[joint], 0)
        slide = la.add(la.triple(engine.cdof[joint], 3), la.cross(spin, lever))
        for axis in range(3):
            arm.jacobian[axis, joint] = slide[axis]
            arm.jacobian[3 + axis, joint] = spin[axis]
        # MuJoCo stores a row from the diagonal back along the joint's ancestors.
        for other in range(joint + 1):
            value = engine.qM[joint * (joint + 1) // 2 + joint - other]
            arm.inertia[joint, other] = arm.inertia[other, joint] = value


@inline_kernel
def disturb_measurement(arm: Struct, error: np.ndarray) -> None:
    """Add a shift and a rotation vector, both in the world frame, to the measured pose."""
    la.put(arm.pos, 0, la.add(la.triple(arm.pos, 0), la.triple(error, 0)))
    la.put_matrix(arm.mat, la.multiply(la.rotation_matrix(la.triple(error, 3)), la.matrix(arm.mat)))


@inline_kernel
def set_delta_goal(arm: Struct, memory: Struct, action: np.ndarray, mapping: np.ndarray) -> None:
    """Set the goal to the measured pose plus a command, which is clipped, mapped and clipped."""
    shift = _clip(la.transform(mapping, _clip(la.triple(action, 0))))
    turn = _clip(la.transform(mapping, _clip(la.triple(action, 3))))
    la.put(memory.goal_pos, 0, la.add(la.triple(arm.pos, 0), la.scale(shift, MAX_SHIFT_M)))
    # Stock keeps its old orientation goal unless some rotation is commanded.
    if turn != (0.0, 0.0, 0.0):
        rotation = la.rotation_matrix(la.scale(turn, MAX_TURN_RAD))
        la.put_matrix(memory.goal_mat, la.multiply(rotation, la.matrix(arm.mat)))


@inline_kernel
def set_absolute_goal(arm: Struct, memory: Struct, action: np.ndarray, mapping: np.ndarray) -> None:
    """Set the goal to a world pose. `mapping` acts on the motion from the measured pose to it."""
    target_pos = la.triple(action, 0)
    target_mat = la.rotation_matrix(la.triple(action, 3))
    shift = la.subtract(target_pos, la.triple(arm.pos, 0))
    la.put(memory.goal_pos, 0, la.add(target_pos, la.subtract(la.transform(mapping, shift), shift)))
    turn = _rotation_vector(la.multiply(target_mat, la.transpose(la.matrix(arm.mat))))
    mapped_turn = la.transform(mapping, turn)
    if mapped_turn != turn:
        target_mat = la.multiply(la.rotation_matrix(mapped_turn), la.matrix(arm.mat))
    la.put_matrix(memory.goal_mat, target_mat)


@inline_kernel
def drive_arm(engine: Engine, arm: Struct, memory: Struct) -> None:
    """Set the joint torques that pull the grip site toward the goal, within the motors' limits."""
    _find_mobility(arm)
    _find_wrench(arm, memory)
    _find_posture(arm)
    for joint in range(JOINTS):
        torque = engine.qfrc_bias[joint] + arm.gravity_error[joint]
        for axis in range(6):
            torque += arm.jacobian[axis, joint] * (arm.wrench[axis] - arm.posture_wrench[axis])
        for other in range(JOINTS):
            torque += arm.inertia[joint, other] * arm.posture[other]
        lowest, highest = engine.ctrl_range[joint, 0], engine.ctrl_range[joint, 1]
        engine.ctrl[joint] = min(max(torque, lowest), highest)


@inline_kernel
def drive_gripper(engine: Engine, memory: Struct, command: float, stroke_s: float) -> None:
    """Move the fingers' targets by one substep: a positive command closes, and zero holds."""
    travel = GRIP_PER_SUBSTEP * (STROKE_S / stroke_s) * np.sign(command)
    memory.grip = min(max(memory.grip + travel, -1.0), 1.0)
    for finger, side in ((JOINTS, -1.0), (JOINTS + 1, 1.0)):
        lowest, highest = engine.ctrl_range[finger, 0], engine.ctrl_range[finger, 1]
        engine.ctrl[finger] = (highest + lowest) / 2 + (highest - lowest) / 2 * side * memory.grip


@inline_kernel
def _find_mobility(arm: Struct) -> None:
    """Compute the lower half of J M⁻¹ Jᵀ, the inverse of the inertia felt at the grip site."""
    la.factorize(arm.inertia, 0, JOINTS, arm.factor)
    la.copy(arm.weighted_jacobian, arm.jacobian)
    for axis in range(6):
        la.solve_lower(arm.factor, 0, JOINTS, arm.weighted_jacobian[axis])
        for other in range(axis + 1):
            product = _joint_sum(arm.weighted_jacobian[axis], arm.weighted_jacobian[other])
            arm.mobility[axis, other] = product


@inline_kernel
def _find_wrench(arm: Struct, memory: Struct) -> None:
    """Compute a damped spring's pull toward the goal, with position and orientation uncoupled."""
    present, goal = la.transpose(la.matrix(arm.mat)), la.transpose(la.matrix(memory.goal_mat))
    twist = la.add(la.cross(present[0], goal[0]), la.cross(present[1], goal[1]))
    la.put(arm.wrench, 0, la.subtract(la.triple(memory.goal_pos, 0), la.triple(arm.pos, 0)))
    la.put(arm.wrench, 3, la.scale(la.add(twist, la.cross(present[2], goal[2])), 0.5))
    for axis in range(6):
        velocity = _joint_sum(arm.jacobian[axis], arm.qvel)
        arm.wrench[axis] = STIFFNESS * arm.wrench[axis] - DAMPING * velocity
    la.solve(arm.mobility, 0, 3, arm.wrench, arm.factor)
    la.solve(arm.mobility, 3, 6, arm.wrench, arm.factor)


@inline_kernel
def _find_posture(arm: Struct) -> None:
    """Compute the pull toward the default pose, and the wrench by which it would move the hand."""
    for joint in range(JOINTS):
        offset = arm.rest_pose[joint] - arm.qpos[joint]
        arm.posture[joint] = POSTURE_STIFFNESS * offset - POSTURE_DAMPING * arm.qvel[joint]
    for axis in range(6):
        arm.posture_wrench[axis] = _joint_sum(arm.jacobian[axis], arm.posture)
    la.solve(arm.mobility, 0, 6, arm.posture_wrench, arm.factor)


@inline_kernel
def _joint_sum(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for joint in range(JOINTS):
        total += a[joint] * b[joint]
    return total


@inline_kernel
def _clip(v: la.Triple) -> la.Triple:
    return min(max(v[0], -1.0), 1.0), min(max(v[1], -1.0), 1.0), min(max(v[2], -1.0), 1.0)


@inline_kernel
def _rotation_vector(m: la.Matrix) -> la.Triple:
    axis = (m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1])
    twice_sine = math.sqrt(la.dot(axis, axis))
    angle = math.atan2(twice_sine, m[0][0] + m[1][1] + m[2][2] - 1)
    return la.scale(axis, angle / twice_sine if twice_sine > 0 else 0.0)
