"""What lies between the controller and the arm's links: encoders that are off, and loose gears."""

import math

import numpy as np

from libero_rig._support.compiled import Struct, inline_kernel
from libero_rig._support.physics import mujoco
from libero_rig.sim import algebra as la
from libero_rig.sim.controller import JOINTS, SUBSTEP_S
from libero_rig.sim.engine import Engine

DRIVETRAIN = np.dtype(
    [
        # How far each motor is ahead of its link, and how much further it gets in a substep.
        ("slack_rad", "f8", JOINTS),
        ("slack_step_rad", "f8", JOINTS),
        ("motor_inertia", "f8", JOINTS),
        # Each joint's link, and the weight of all that the joint carries.
        ("link_body", "i8", JOINTS),
        ("carried_weight_n", "f8", JOINTS + 1),
        # Scratch: a point on each joint's axis, and each link's weight times its centre of mass.
        ("anchor", "f8", (JOINTS, 3)),
        ("moment", "f8", (JOINTS, 3)),
    ]
)


def make_drivetrain(model: mujoco.MjModel) -> np.ndarray:
    """Return the record of this model's drivetrain, with each motor in the middle of its play."""
    drive, links = np.zeros(1, DRIVETRAIN), model.jnt_bodyid[:JOINTS]
    drive["motor_inertia"], drive["link_body"] = model.dof_armature[:JOINTS], links
    drive["carried_weight_n"][0, :JOINTS] = -model.opt.gravity[2] * model.body_subtreemass[links]
    return drive


@inline_kernel
def misread_joints(engine: Engine, arm: Struct, drive: Struct, offsets_rad: np.ndarray) -> None:
    """Turn the measurement in `arm` into that of an arm whose joints are where the encoders say.

    The encoders are on the motors, so they add the slack to their own offsets. The pose, the
    Jacobian and the torques against gravity follow. The inertia changes too little to matter.
    """
    grip = la.triple(arm.pos, 0)
    for joint in range(JOINTS):
        spin, slide = _column(arm.jacobian, 3, joint), _column(arm.jacobian, 0, joint)
        la.put(drive.anchor[joint], 0, la.add(grip, la.cross(spin, slide)))
        moment = _carried_moment(engine, drive, joint)
        if joint + 1 < JOINTS:
            moment = la.subtract(moment, _carried_moment(engine, drive, joint + 1))
        la.put(drive.moment[joint], 0, moment)
    _add_gravity_torques(arm, drive, -1.0)

    # The rigid motion that the errors so far give to everything further out.
    turn, shift = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), (0.0, 0.0, 0.0)
    for joint in range(JOINTS):
        error = offsets_rad[joint] + drive.slack_rad[joint]
        arm.qpos[joint] += error
        arm.qvel[joint] += drive.slack_step_rad[joint] / SUBSTEP_S
        spin = la.transform(turn, _column(arm.jacobian, 3, joint))
        anchor = la.add(la.transform(turn, la.triple(drive.anchor[joint], 0)), shift)
        own = _turn_about(spin, error)
        turn = la.multiply(own, turn)
        shift = la.add(la.transform(own, la.subtract(shift, anchor)), anchor)
        weight_n = drive.carried_weight_n[joint] - drive.carried_weight_n[joint + 1]
        moment = la.transform(turn, la.triple(drive.moment[joint], 0))
        la.put(drive.moment[joint], 0, la.add(moment, la.scale(shift, weight_n)))
        la.put(drive.anchor[joint], 0, anchor)
        la.put(arm.jacobian[3:, joint], 0, spin)
    grip = la.add(la.transform(turn, grip), shift)
    la.put(arm.pos, 0, grip)
    la.put_matrix(arm.mat, la.multiply(turn, la.matrix(arm.mat)))
    for joint in range(JOINTS):
        lever = la.subtract(grip, la.triple(drive.anchor[joint], 0))
        la.put(arm.jacobian[:3, joint], 0, la.cross(_column(arm.jacobian, 3, joint), lever))
    _add_gravity_torques(arm, drive, 1.0)


@inline_kernel
def transmit(engine: Engine, arm: Struct, drive: Struct, backlash_rad: float) -> None:
    """Pass each motor's torque to its link only while it presses on one side of the play.

    Otherwise the torque turns the motor alone, and the link coasts. They meet without a bounce.
    """
    side_rad = backlash_rad / 2
    for joint in range(JOINTS):
        slack, torque = drive.slack_rad[joint], engine.ctrl[joint]
        if abs(slack) >= side_rad and slack * torque > 0:
            continue
        # The warm start is the link's latest acceleration.
        gain = torque / drive.motor_inertia[joint] - engine.qacc_warmstart[joint]
        step = drive.slack_step_rad[joint] + gain * SUBSTEP_S**2
        if abs(slack + step) < side_rad:
            engine.ctrl[joint] = 0
        else:
            share = drive.motor_inertia[joint] / arm.inertia[joint, joint]
            engine.qvel[joint] += share * drive.slack_step_rad[joint] / SUBSTEP_S
            slack, step = math.copysign(side_rad, slack + step), 0.0
        drive.slack_rad[joint], drive.slack_step_rad[joint] = slack + step, step


@inline_kernel
def _column(jacobian: np.ndarray, row: int, joint: int) -> la.Triple:
    return jacobian[row, joint], jacobian[row + 1, joint], jacobian[row + 2, joint]


@inline_kernel
def _carried_moment(engine: Engine, drive: Struct, joint: int) -> la.Triple:
    centre = la.triple(engine.subtree_com[drive.link_body[joint]], 0)
    return la.scale(centre, drive.carried_weight_n[joint])


@inline_kernel
def _add_gravity_torques(arm: Struct, drive: Struct, sign: float) -> None:
    moment = (0.0, 0.0, 0.0)
    for joint in range(JOINTS - 1, -1, -1):
        moment = la.add(moment, la.triple(drive.moment[joint], 0))
        about = la.scale(la.triple(drive.anchor[joint], 0), drive.carried_weight_n[joint])
        lift = la.cross(la.subtract(moment, about), (0.0, 0.0, 1.0))
        arm.gravity_error[joint] += sign * la.dot(_column(arm.jacobian, 3, joint), lift)


@inline_kernel
def _turn_about(axis: la.Triple, angle: float) -> la.Matrix:
    """Return Rodrigues' matrix in full precision, which robosuite's own rotation lacks."""
    x, y, z = axis
    cosine, sine = math.cos(angle), math.sin(angle)
    rest = 1 - cosine
    return (
        (cosine + x * x * rest, x * y * rest - z * sine, x * z * rest + y * sine),
        (x * y * rest + z * sine, cosine + y * y * rest, y * z * rest - x * sine),
        (x * z * rest - y * sine, y * z * rest + x * sine, cosine + z * z * rest),
    )
