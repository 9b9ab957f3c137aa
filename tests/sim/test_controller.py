"""The compiled controller against robosuite's formulas, written here with NumPy and SciPy."""

import mujoco
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from libero_rig.sim.rig import GRIP_SITE
from tests.stock import episode_of

QUARTER_TURN = Rotation.from_euler("z", 90, degrees=True).as_matrix()
# Rotation commands pass through float32, as in robosuite.
FLOAT32 = 1e-6


@pytest.fixture
def rig():
    return episode_of("libero_goal", 1, cameras=()).rig


def hand_pose(rig):
    mujoco.mj_forward(rig.model, rig.data)
    site = rig.data.site(GRIP_SITE)
    return site.xpos.copy(), site.xmat.reshape(3, 3).copy()


def one_substep(rig, action, absolute=False, **options):
    """Return the goal that the action sets. The substep's torques are left in `rig.data.ctrl`."""
    assert rig.advance(np.array(action, float), absolute=absolute, substeps=1, **options)
    memory = rig.buffers.memory[0]
    return memory["goal_pos"].copy(), memory["goal_mat"].reshape(3, 3).copy()


def turned(vector, matrix):
    return Rotation.from_rotvec(vector).as_matrix() @ matrix


def expected_torques(rig, goal_pos, goal_mat):
    """Operational-space control at kp = 150, with a posture term at kp = 10 in its null space."""
    model, data, (pos, mat) = rig.model, rig.data, hand_pose(rig)
    jacobian, inertia = np.empty((6, model.nv)), np.empty((model.nv, model.nv))
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], model.site(GRIP_SITE).id)
    mujoco.mj_fullM(model, inertia, data.qM)
    jacobian, inertia, qpos, qvel = jacobian[:, :7], inertia[:7, :7], data.qpos[:7], data.qvel[:7]
    mobility = jacobian @ np.linalg.inv(inertia) @ jacobian.T

    error = np.r_[goal_pos - pos, np.cross(mat.T, goal_mat.T).sum(axis=0) / 2]
    acceleration = 150 * error - 2 * np.sqrt(150) * jacobian @ qvel
    wrench = np.linalg.solve(block_diag(mobility[:3, :3], mobility[3:, 3:]), acceleration)
    pseudo_inverse = np.linalg.inv(inertia) @ jacobian.T @ np.linalg.inv(mobility)
    posture = 10 * (rig.scene.description.default_pose_rad - qpos) - 2 * np.sqrt(10) * qvel
    null_space = np.eye(7) - pseudo_inverse @ jacobian
    return jacobian.T @ wrench + null_space.T @ inertia @ posture + data.qfrc_bias[:7]


@pytest.mark.parametrize(("size", "saturates"), [(0.02, False), (2.0, True)])
@pytest.mark.parametrize("seed", range(3))
def test_the_torques_are_those_of_operational_space_control(rig, seed, size, saturates):
    rng = np.random.default_rng(seed)
    rig.data.qpos[:7] += rng.uniform(-0.2, 0.2, 7)
    rig.data.qvel[:7] = rng.uniform(-0.2, 0.2, 7)
    pos, mat = hand_pose(rig)
    target = Rotation.from_matrix(turned(rng.uniform(-0.03, 0.03, 3), mat)).as_rotvec()
    before = rig.checkpoint()
    goal = one_substep(rig, [*pos + rng.uniform(-size, size, 3), *target, 0], absolute=True)
    torques = rig.data.ctrl[:7].copy()

    rig.load_checkpoint(before)
    wanted = expected_torques(rig, *goal)
    limited = wanted.clip(*rig.model.actuator_ctrlrange[:7].T)
    assert (limited != wanted).any() == saturates
    np.testing.assert_allclose(torques, limited, rtol=0, atol=1e-9)


def test_a_full_command_is_5_cm_and_half_a_radian_in_the_world_frame(rig):
    pos, mat = hand_pose(rig)
    goal_pos, goal_mat = one_substep(rig, [0.5, -1, 7, 0.2, 0, -3, 0])
    np.testing.assert_allclose(goal_pos - pos, [0.025, -0.05, 0.05], atol=1e-12)
    np.testing.assert_allclose(goal_mat, turned([0.1, 0, -0.5], mat), atol=FLOAT32)


def test_a_command_with_no_rotation_keeps_the_old_orientation_goal(rig):
    _, first = one_substep(rig, [0, 0, 0, 0, 0, 1, 0])
    assert np.array_equal(one_substep(rig, [1, 0, 0, 0, 0, 0, 0])[1], first)
    _, mat = hand_pose(rig)
    np.testing.assert_allclose(one_substep(rig, [0, 0, 0, 0, 0, 1e-9, 0])[1], mat, atol=FLOAT32)


@pytest.mark.parametrize(
    ("command_map", "command", "felt"),
    [
        (QUARTER_TURN, [0.4, 0, 0.2], [0, 0.4, 0.2]),
        (np.eye(3) / 2, [4, 0.4, 0], [0.5, 0.2, 0]),
        (np.eye(3) * 2, [0.8, 0.4, 0], [1, 0.8, 0]),
    ],
)
def test_a_command_is_clipped_then_mapped_then_clipped(rig, command_map, command, felt):
    rig.loop.command_map, (pos, mat) = command_map, hand_pose(rig)
    goal_pos, goal_mat = one_substep(rig, [*command, *command, 0])
    np.testing.assert_allclose(goal_pos - pos, np.multiply(felt, 0.05), atol=1e-12)
    np.testing.assert_allclose(goal_mat, turned(np.multiply(felt, 0.5), mat), atol=FLOAT32)


@pytest.mark.parametrize("command_map", [np.eye(3), QUARTER_TURN, np.eye(3) / 2])
def test_an_absolute_command_is_not_clipped_and_only_its_motion_is_mapped(rig, command_map):
    rig.loop.command_map, (pos, mat) = command_map, hand_pose(rig)
    shift, turn = np.array([0.2, 0, 0.1]), np.array([0.8, 0, 0.1])
    target = Rotation.from_matrix(turned(turn, mat)).as_rotvec()
    goal_pos, goal_mat = one_substep(rig, [*pos + shift, *target, 0], absolute=True)
    np.testing.assert_allclose(goal_pos - pos, command_map @ shift, atol=1e-12)
    np.testing.assert_allclose(goal_mat, turned(command_map @ turn, mat), atol=FLOAT32)


def test_an_error_of_measurement_moves_the_goal_with_it(rig):
    pos, mat = hand_pose(rig)
    error = np.array([0.01, 0, -0.02, 0, 0.3, 0])
    goal_pos, goal_mat = one_substep(rig, [0, 0, 0, 0, 0, 0.2, 0], errors=error[None])
    np.testing.assert_allclose(goal_pos - pos, error[:3], atol=1e-12)
    np.testing.assert_allclose(goal_mat, turned([0, 0, 0.1], turned(error[3:], mat)), atol=FLOAT32)


def test_the_gripper_ramps_over_200_substeps_and_heeds_only_the_sign(rig):
    def opening_m(command, substeps):
        rig.advance(np.r_[np.zeros(6), command], absolute=False, substeps=substeps)
        assert rig.data.ctrl[7] == pytest.approx(-rig.data.ctrl[8])
        return rig.data.ctrl[7] - rig.data.ctrl[8]

    assert opening_m(-1, 5) == pytest.approx(0.08)
    assert opening_m(0.001, 50) == pytest.approx(0.06)
    assert opening_m(0, 20) == pytest.approx(0.06)
    assert opening_m(9, 170) == pytest.approx(0)
    assert opening_m(-0.5, 25) == pytest.approx(0.01)


def test_the_loops_settings_may_be_numbers_and_arrays_of_any_type():
    turn, ends = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), []
    for command_map, offsets_rad, friction in (
        (turn.astype(float), np.full(7, 0.25), 2.0),
        (np.asfortranarray(turn), np.full(14, 0.25, np.float32)[::2], 2),
    ):
        episode = episode_of("libero_goal", 0)
        rig = episode.rig
        rig.loop.command_map, rig.loop.encoder_offsets_rad = command_map, offsets_rad
        rig.fingertip_friction = friction
        episode.step([1, 0, 0, 0, 0.5, 0, 1])
        ends.append(episode.checkpoint())
    np.testing.assert_array_equal(*ends)
