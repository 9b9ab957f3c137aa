"""One control step: the substep loop, and the sample of the sensors that it leaves."""

from typing import NamedTuple

import numpy as np

from libero_rig._support.compiled import inline_kernel, unchecked_kernel
from libero_rig._support.spinning import await_python, leave_python
from libero_rig.sim import algebra as la
from libero_rig.sim import controller, drivetrain, narrowing, proximity, resting
from libero_rig.sim import engine as mj
from libero_rig.sim.controller import JOINTS
from libero_rig.sim.engine import Engine, has_warned

# A smaller change from one substep to the next gains the solver less than its tolerance.
STEADY_TORQUE_NM = 5e-3
# From here, solving again could only stir the rounding.
CONVERGED_GRADIENT = 1e-11

SAMPLE = np.dtype(
    [
        ("qpos", "f8", JOINTS + 2),
        ("qvel", "f8", JOINTS + 2),
        ("grip_pos", "f8", 3),
        ("hand_quat", "f8", 4),
        ("jacobian", "f8", (6, JOINTS)),
        ("controller_pos", "f8", 3),
        ("controller_mat", "f8", (3, 3)),
    ]
)


class StepBuffers(NamedTuple):
    """The arrays that a step works on. From `arm` to `sample`, each holds one record."""

    engine: Engine
    arm: np.ndarray
    memory: np.ndarray
    drive: np.ndarray
    sample: np.ndarray
    # A row for each body: its position and rotation matrix when sampled.
    poses: np.ndarray
    is_fingertip: np.ndarray
    rest: resting.RestingState
    narrowed: narrowing.Narrowing
    near: proximity.Proximity
    last_ctrl: np.ndarray


@unchecked_kernel
def advance(
    buffers: StepBuffers,
    action: np.ndarray,
    absolute: bool,
    substeps: int,
    command_map: np.ndarray,
    feedback_errors: np.ndarray,
    fingertip_friction: float,
    stroke_s: float,
    encoder_offsets_rad: np.ndarray,
    backlash_rad: float,
    holds: bool,
    narrows: bool,
) -> bool:
    """Run one command, and return whether the simulation stayed sound.

    `feedback_errors` has a row of six for each substep, or none. With no substeps, this samples
    the state as it stands, as stock does on loading a start. With `holds`, pairs that can't touch
    are not tested, and the inner substeps leave out trees at rest. With `narrows` they leave out
    those trees' degrees of freedom too.
    """
    leave_python()
    engine, arm, memory, rest = buffers.engine, buffers.arm[0], buffers.memory[0], buffers.rest
    drive, misreads = buffers.drive[0], backlash_rad > 0
    for offset in encoder_offsets_rad:
        misreads |= offset != 0
    for substep in range(substeps):
        is_holding = holds and 0 < substep < substeps - 1
        if is_holding:
            has_released = _find_moving_contacts(engine, buffers.near, rest)
            if narrows and (has_released or substep == 1):
                narrowing.narrow(engine, buffers.narrowed, rest)
            _scale_friction(engine, buffers.is_fingertip, fingertip_friction)
            _finish_step1(engine.model, engine.data)
        else:
            if holds:
                proximity.step1(engine, buffers.near, substep == 0)
            else:
                mj.step1(engine.model, engine.data)
            if _scale_friction(engine, buffers.is_fingertip, fingertip_friction):
                mj.makeConstraint(engine.model, engine.data)
                mj.referenceConstraint(engine.model, engine.data)
        la.copy(buffers.last_ctrl, engine.ctrl)
        if not arm.skip_measurement:
            controller.measure(engine, arm)
            if misreads:
                drivetrain.misread_joints(engine, arm, drive, encoder_offsets_rad)
        arm.skip_measurement = False
        if len(feedback_errors):
            controller.disturb_measurement(arm, feedback_errors[substep])
        if substep == 0 and absolute:
            controller.set_absolute_goal(arm, memory, action, command_map)
        elif substep == 0:
            controller.set_delta_goal(arm, memory, action, command_map)
        controller.drive_arm(engine, arm, memory)
        if backlash_rad > 0:
            drivetrain.transmit(engine, arm, drive, backlash_rad)
        controller.drive_gripper(engine, memory, action[6], stroke_s)
        _warm_solver(buffers)
        mj.step2(engine.model, engine.data)
        if holds and substep == 0:
            resting.hold_still_trees(engine, rest)
        elif is_holding:
            resting.put_back_held(engine, rest)
        if holds and (substep >= substeps - 2 or has_warned(engine)):
            narrowing.widen(engine, buffers.narrowed)
            resting.release_all(engine, rest)
        if has_warned(engine):
            await_python()
            return False
        # Stock's sensors fire after the last substep but one.
        if substep == substeps - 2 + arm.sample_shift:
            # The sample is of the arm as it truly is.
            if misreads:
                controller.measure(engine, arm)
            _take_sample(buffers)
    if substeps == 0:
        controller.measure(engine, arm)
        _take_sample(buffers)
    la.copy(buffers.sample[0].controller_pos, engine.site_xpos[arm.grip_site])
    la.copy(buffers.sample[0].controller_mat, engine.site_xmat[arm.grip_site])
    await_python()
    return True


@inline_kernel
def _find_moving_contacts(
    engine: Engine, near: proximity.Proximity, rest: resting.RestingState
) -> bool:
    """Find the contacts of all that moves or is touched, and return whether a tree was released."""
    has_released = False
    mj.checkPos(engine.model, engine.data)
    mj.checkVel(engine.model, engine.data)
    while True:
        proximity.find_contacts(engine, near)
        if not resting.release_touched(engine, rest):
            return has_released
        has_released = True


@inline_kernel
def _finish_step1(model: int, data: int) -> None:
    """Run the remaining stages of mj_step1, less the cameras, lights, sensors and energies."""
    mj.comPos(model, data)
    mj.crb(model, data)
    mj.factorM(model, data)
    mj.makeConstraint(model, data)
    mj.transmission(model, data)
    mj.projectConstraint(model, data)
    mj.fwdVelocity(model, data)


@inline_kernel
def _warm_solver(buffers: StepBuffers) -> None:
    """Solve twice under the last torques, as stock's two calls of `mj_forward` do.

    The solver stops at a tolerance, so where it starts shows in its answer: by 1e-7 m in a sliding
    object, and by 1e-9 in a joint that is about to stick. Otherwise it is exact from anywhere.
    """
    engine, change = buffers.engine, 0.0
    for joint in range(JOINTS):
        change = max(change, abs(engine.ctrl[joint] - buffers.last_ctrl[joint]))
    if change < STEADY_TORQUE_NM or resting.has_moving_contact(engine, buffers.rest):
        _swap(engine.ctrl, buffers.last_ctrl)
        mj.fwdActuation(engine.model, engine.data)
        mj.fwdAcceleration(engine.model, engine.data)
        mj.fwdConstraint(engine.model, engine.data)
        iterations = engine.solver_niter[0]
        if iterations and engine.solver_gradients[iterations - 1] > CONVERGED_GRADIENT:
            mj.fwdConstraint(engine.model, engine.data)
        _swap(engine.ctrl, buffers.last_ctrl)


@inline_kernel
def _swap(a: np.ndarray, b: np.ndarray) -> None:
    for index in range(len(a)):
        a[index], b[index] = b[index], a[index]


@inline_kernel
def _take_sample(buffers: StepBuffers) -> None:
    engine, arm, sample = buffers.engine, buffers.arm[0], buffers.sample[0]
    la.copy(sample.qpos, engine.qpos)
    la.copy(sample.qvel, engine.qvel)
    la.copy(sample.grip_pos, engine.site_xpos[arm.grip_site])
    la.copy(sample.hand_quat, engine.xquat[arm.hand_body])
    la.copy(sample.jacobian, arm.jacobian)
    for body in range(len(buffers.poses)):
        la.copy(buffers.poses[body, :3], engine.xpos[body])
        la.copy(buffers.poses[body, 3:], engine.xmat[body])


@inline_kernel
def _scale_friction(engine: Engine, is_fingertip: np.ndarray, factor: float) -> bool:
    """Scale each fingertip contact's friction, and return whether any changed.

    Scaling the geoms' would not do, since a contact takes the larger of its two.
    """
    has_changed = False
    for index in range(engine.contact_count[0] if factor != 1 else 0):
        contact = engine.contacts[index]
        if is_fingertip[contact.geom[0]] or is_fingertip[contact.geom[1]]:
            has_changed = True
            for direction in range(len(contact.friction)):
                contact.friction[direction] *= factor
    return has_changed
