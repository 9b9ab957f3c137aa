import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from libero_rig.policies.base import TaskInfo
from libero_rig.policies.scripted import ScriptedPolicy
from libero_rig.policies.scripted.boxes import aligned_box, clearance, corners, transformed
from libero_rig.policies.scripted.poses import Pose, rotation
from libero_rig.spec import EpisodeKey
from libero_rig.suites import ALL_TASKS
from tests.scripted.playing import played
from tests.stock import Stock, episode_of, every_task


def first_success(suite, task):
    """Contact is chaotic, so on another CPU any one start may fail."""
    episodes = (played(EpisodeKey(suite, task, "nominal", 0, start)) for start in (30, 31))
    return next((episode for episode in episodes if episode.success), None)


@pytest.mark.parametrize(("suite", "task"), ALL_TASKS)
def test_it_solves_every_task_within_the_commands_limits(suite, task):
    episode = first_success(suite, task)
    assert episode
    assert np.abs(episode.actions).max() <= 1 + 1e-12


@pytest.mark.integration
@pytest.mark.parametrize(("suite", "task"), every_task([("libero_goal", 0)]))
def test_the_same_actions_succeed_in_stock(suite, task):
    episode, stock = first_success(suite, task), Stock(suite, task)
    stock.begin(episode.spec.key.start)
    # Ours ends at its first success. In stock itself, a nudge of 1e-12 can move that by a step.
    actions = [*episode.actions, *[episode.actions[-1]] * 2]
    assert any(stock.env.step(action)[2] for action in actions)


@pytest.mark.parametrize(
    "axis", ["action_frame", "actuation_gain", "control_rate", "proprio_noise"]
)
def test_scripted_is_told_nothing_of_a_fault_and_the_witness_is(axis):
    def first_chunks(witness):
        episodes = episode_of("libero_goal", 1), episode_of("libero_goal", 1, axis, 5)
        source = ScriptedPolicy(witness)
        # Both are shown the nominal observation, so any difference comes from the task_info.
        return [
            source.begin(TaskInfo("libero_goal", "", episode=episode)).act(episodes[0].observe())
            for episode in episodes
        ]

    assert np.array_equal(*first_chunks(witness=False))
    # The witness takes noise out whole, which leaves it the nominal episode.
    assert np.array_equal(*first_chunks(witness=True)) == (axis == "proprio_noise")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("axis", "level"), [("control_rate", 4), ("proprio_noise", 5), ("action_frame", 5)]
)
def test_the_witness_beats_scripted(axis, level):
    keys = [EpisodeKey("libero_goal", task, axis, level, task) for task in (0, 2, 6)]
    scripted, witness = (
        sum(played(key, witness=told, max_seconds=7).success for key in keys)
        for told in (False, True)
    )
    assert scripted < witness == len(keys)


def test_the_witness_opens_a_drawer_with_worn_pads():
    assert played(EpisodeKey("libero_goal", 0, "gripper_pads", 5, 1), witness=True).success


def test_it_takes_up_an_item_that_was_moved_as_it_reached():
    episode = episode_of("libero_object", 1, max_seconds=25)
    actor = ScriptedPolicy().begin(TaskInfo("libero_object", "", episode=episode))
    while not episode.done:
        if episode.steps == 20:
            episode.rig.data.joint("cream_cheese_1_joint0").qpos[1] += 0.1
        for action in actor.act(episode.observe()):
            episode.step(action)
    assert episode.success


def test_it_is_deterministic():
    first, second = (played(EpisodeKey("libero_goal", 9, "proprio_noise", 2, 0)) for _ in range(2))
    np.testing.assert_array_equal(first.actions, second.actions)


def triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3).map(np.array)


@given(triples(0.01, 0.1), triples(0.01, 0.1), triples(-0.3, 0.3), triples(-3, 3))
def test_clearance_never_overstates_a_gap(half, other_half, pos, turn):
    box, other = (aligned_box(-size, size)[None] for size in (half, other_half))
    pose = Pose(pos, rotation(turn))
    gap_m = clearance(box, pose, other, 1.0)
    # No point of the first box is nearer to the second than the gap.
    weights = np.vstack([np.eye(8), np.random.default_rng(0).dirichlet(np.full(8, 0.3), 200)])
    points = weights @ corners(transformed(box, pose))[0]
    assert gap_m <= np.linalg.norm(np.maximum(np.abs(points) - other_half, 0), axis=1).min() + 1e-9
    if np.linalg.norm(pos) > 1.8 * (np.linalg.norm(half) + np.linalg.norm(other_half)):
        assert gap_m > 0
