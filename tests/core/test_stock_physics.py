"""The same actions give stock LIBERO's states, observations and verdicts."""

import gc
import json
import weakref
from functools import lru_cache

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import libero_rig
from libero_rig.faults import load_ladders
from libero_rig.suites import LEVELS
from libero_rig.tasks.description import JointWithin
from tests.stock import IDLE, Stock, episode_of, every_task, play_scripted, wander

FREE_TOLERANCE, CONTACT_TOLERANCE = 1e-9, 1e-4
NUDGE, NUDGES_TRIED = 1e-12, 8
QUICK = [("libero_spatial", 2), ("libero_10", 3)]

stock_for = lru_cache(maxsize=1)(Stock)


def arm_touches_something(episode):
    model = episode.rig.model
    trees = model.body_treeid[model.geom_bodyid[episode.rig.data.contact.geom]]
    return bool(((trees == 0).sum(axis=1) == 1).any())


def stock_path(stock, start, actions, hz, absolute_from, nudge_seed=None):
    """Stock's qpos, observation and verdict after each action, from an unsettled start."""
    state = stock.task.starts[start].copy()
    if nudge_seed is not None:
        count = len(stock.qpos)
        state[1 : 1 + count] += NUDGE * np.random.default_rng(nudge_seed).normal(size=count)
    stock.begin(start, state=state, settle=False, hz=hz)
    for index, action in enumerate(actions):
        controller = stock.env.robots[0].controller
        controller.use_delta = index < absolute_from
        observation, _, success, _ = stock.env.step(action)
        observation["robot0_controller_pos"] = controller.ee_pos
        observation["robot0_controller_mat"] = controller.ee_ori_mat
        yield stock.qpos, observation, success


def assert_follows_stock(episode, actions, record_property, *, idle_steps=0):
    """`episode` has had `idle_steps` of settling. Past a chaotic parting nothing is compared."""
    key, hz = episode.spec.key, episode.rig.loop.hz
    stock = stock_for(key.suite, key.task)
    everything = [IDLE] * idle_steps + list(actions)
    absolute_from = idle_steps if episode.spec.settings.absolute else len(everything)
    path = list(stock_path(stock, key.start, everything, hz, absolute_from))
    tolerance, worst = FREE_TOLERANCE, {FREE_TOLERANCE: 0.0, CONTACT_TOLERANCE: 0.0}
    for index in range(idle_steps, len(everything)):
        episode.step(everything[index])
        qpos, theirs, success = path[index]
        ours = episode.observe()
        assert set(ours) - set(theirs) == {"instruction"}
        errors = [np.abs(ours[key] - theirs[key]).max() for key in ours if key != "instruction"]
        error = max(np.abs(episode.rig.data.qpos - qpos).max(), *errors)
        if arm_touches_something(episode):
            tolerance = CONTACT_TOLERANCE
        if error > tolerance:
            assert_stock_parts_too(
                stock, key.start, everything, hz, absolute_from, path, index, tolerance
            )
            record_property("parted_at", index)
            break
        assert episode.success == success
        worst[tolerance] = max(worst[tolerance], error)
    record_property("worst", [float(error) for error in worst.values()])


def assert_stock_parts_too(stock, start, actions, hz, absolute_from, path, index, tolerance):
    """Nudged, stock must leave its own path by as much, within a quarter of a second more."""
    horizon = actions[: index + 1 + round(hz / 4)]
    for seed in range(NUDGES_TRIED):
        nudged = stock_path(stock, start, horizon, hz, absolute_from, seed)
        for (qpos, seen, _), (own_qpos, own_seen, _) in zip(nudged, path, strict=False):
            state = "robot0_proprio-state"
            gaps = np.abs(qpos - own_qpos).max(), np.abs(seen[state] - own_seen[state]).max()
            if max(gaps) > tolerance:
                return
    pytest.fail(f"parted from stock at step {index}, where stock follows itself after a nudge")


@pytest.mark.integration
@pytest.mark.parametrize(("suite", "task"), every_task(QUICK))
class TestAgainstStock:
    def test_free_motion(self, suite, task):
        stock = stock_for(suite, task)
        for start in (1, 30):
            stock.begin(start)
            episode = episode_of(suite, task, start=start, cameras=())
            for action in wander(start, 16, upward=0.4) * (1.5, 1.5, 1, 3, 3, 3, 1):
                theirs = stock.env.step(action)[0]
                episode.step(action)
            ours = episode.observe()["robot0_proprio-state"]
            assert np.abs(ours - theirs["robot0_proprio-state"]).max() < FREE_TOLERANCE
            assert np.abs(episode.rig.data.qpos - stock.qpos).max() < FREE_TOLERANCE

    @pytest.mark.parametrize("start", [0, 17, 43])
    def test_the_whole_task(self, suite, task, start, record_property):
        actions = play_scripted(episode_of(suite, task, start=start)).actions
        episode = episode_of(suite, task, start=start, cameras=())
        assert_follows_stock(episode, actions, record_property, idle_steps=10)

    def test_absolute_commands(self, suite, task, record_property):
        poses = []

        def note_goal(episode):
            memory = episode.rig.buffers.memory[0]
            turn = Rotation.from_matrix(memory["goal_mat"].reshape(3, 3)).as_rotvec()
            poses.append([*memory["goal_pos"], *turn, episode.actions[-1][6]])

        play_scripted(episode_of(suite, task, start=5, max_seconds=6), note_goal)
        episode = episode_of(suite, task, start=5, cameras=(), absolute=True)
        assert_follows_stock(episode, np.array(poses), record_property, idle_steps=10)

    @pytest.mark.parametrize("level", LEVELS)
    def test_each_control_rate(self, suite, task, level, record_property):
        # Stock can't change its rate within an episode, so both settle at the new one.
        settings = {"start": 20 + level, "settle_steps": 0, "cameras": (), "max_seconds": 5}
        driven = episode_of(suite, task, "control_rate", level, **settings)
        for _ in range(round(load_ladders().magnitudes("control_rate", level)["hz"] * 0.6)):
            driven.step(IDLE)
        episode = episode_of(suite, task, "control_rate", level, **settings)
        assert_follows_stock(episode, play_scripted(driven).actions, record_property)

    def test_masses_survive_stripping(self, suite, task):
        ours, theirs = (
            episode_of(suite, task).rig.model,
            stock_for(suite, task).env.sim.model._model,
        )
        for field in ("body_mass", "body_inertia", "body_invweight0", "dof_invweight0"):
            np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
        assert ours.ntex == 0 < theirs.ntex

    def test_goal_checks_on_near_misses(self, suite, task):
        tries = (play_scripted(episode_of(suite, task, start=start)) for start in range(10))
        episode = next(episode for episode in tries if episode.success)
        stock = stock_for(suite, task)
        stock.begin(episode.spec.key.start, settle=False)
        model, data, solved = episode.rig.model, episode.rig.data, episode.rig.data.qpos.copy()
        random, verdicts = np.random.default_rng(task), []
        for size in np.geomspace(1e-5, 0.15, 300):
            data.qpos = solved
            condition = random.choice(episode.rig.scene.description.goal)
            if isinstance(condition, JointWithin):
                data.joint(condition.joint).qpos += random.normal() * size * 5
            else:
                body = model.body(episode.rig.scene.description.items[condition.item].body)
                # Often level or downward only, which keeps the contact and tests the bounds.
                shift = random.normal(size=3) * size * (1, 1, random.choice([0, 0.1, 1]))
                data.joint(body.jntadr.item()).qpos[:3] += shift
            stock.env.sim.data.qpos[:] = data.qpos
            stock.env.sim.forward()
            mujoco.mj_forward(model, data)
            verdicts.append(episode.goal_checker.goal_holds())
            assert verdicts[-1] == stock.env.check_success()
        assert 10 < sum(verdicts) < len(verdicts) - 10

    def test_fixtures_and_instruction_are_stocks(self, suite, task):
        stock, episode = stock_for(suite, task), episode_of(suite, task, start=49)
        stock.begin(49, settle=False)
        np.testing.assert_allclose(
            episode.rig.model.body_pos, stock.env.sim.model.body_pos, atol=1e-15
        )
        np.testing.assert_allclose(
            episode.rig.model.body_quat, stock.env.sim.model.body_quat, atol=1e-15
        )
        assert episode.observe()["instruction"] == stock.task.instruction


@pytest.mark.integration
def test_a_dropped_stock_environment_is_freed_before_the_next_is_built():
    gc.disable()
    try:
        dropped = weakref.ref(Stock("libero_spatial", 2).env.env)
        assert dropped() is not None
        Stock("libero_spatial", 2)
        assert dropped() is None
    finally:
        gc.enable()


def test_the_human_demonstration_first_succeeds_at_step_82(outside_data):
    demonstration = np.load(outside_data / "human_demo_spatial0.npz")
    env = libero_rig.make("libero_spatial", 0, cameras=False)
    env.reset(options={"start": 0, "state": demonstration["init_state_0"], "settle": False})
    successes = [env.step(action)[2] for action in demonstration["actions_0"]]
    assert successes.index(True) + 1 == 82


def test_the_published_sample_state_is_reproduced(outside_data):
    sample = json.loads((outside_data / "oft_spatial_task0_state.json").read_text())
    seen, _ = libero_rig.make("libero_spatial", 0, cameras=False).reset(options={"start": 0})
    *axis, w = seen["robot0_eef_quat"]
    turn = np.multiply(axis, 2 * np.arccos(w) / np.sqrt(1 - w * w))
    state = [*seen["robot0_eef_pos"], *turn, *seen["robot0_gripper_qpos"]]
    np.testing.assert_allclose(state, sample["state"], rtol=0, atol=1e-9)
    assert seen["instruction"] == sample["task_description"]
