"""The files against stock LIBERO, a person's demonstration, and robomimic."""

import dataclasses
import json

import h5py
import numpy as np
import pytest

from libero_rig.conditions import COLLECTED
from libero_rig.learning.collect import DemoRecipe
from libero_rig.learning.demos import perform, replay
from libero_rig.learning.recordings import find_recordings
from libero_rig.learning.redrawing import repeat
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.scene import SOURCES_PLACEHOLDER
from libero_rig.tasks.sources import ensure_sources
from libero_rig.tasks.stock import import_libero
from tests.command_line import command
from tests.learning.support import TASK, demos_in, only_file
from tests.stock import IDLE, Stock

DRAWER = ("libero_goal", 0)


def write_as_libero(path, stock, states, actions):
    """The parts of LIBERO's files that a replay reads."""
    with h5py.File(path, "w") as file:
        file["data/demo_0/states"], file["data/demo_0/actions"] = states, actions
        file["data/demo_0"].attrs["model_file"] = stock.env.sim.model.get_xml()
        file["data"].attrs["bddl_file_name"] = f"some/where/{stock.task.name}.bddl"


@pytest.mark.integration
def test_a_drawer_task_recorded_in_stock_replays_with_its_own_fixtures(tmp_path):
    stock = Stock(*DRAWER)
    stock.begin(1234, state=stock.task.starts[0])
    state, model = stock.env.get_sim_state(), stock.env.sim.model
    bodies = {name: stock.env.env.obj_body_id[name] for name in stock.env.env.fixtures_dict}
    fixtures = {name: (*model.body_pos[b], *model.body_quat[b]) for name, b in bodies.items()}
    key = EpisodeKey.of(DRAWER, COLLECTED, 0)
    spec = EpisodeSpec(key, (), 0, fixtures, Settings(settle_steps=0, image_size=16), state)
    actions = [step.action for step in perform(spec, 0).steps]
    stock.begin(1234, state=state, settle=False)
    states = []
    for action in actions:
        states.append(stock.env.get_sim_state())
        stock.env.step(action)
    assert stock.env.check_success()
    write_as_libero(tmp_path / "drawer.hdf5", stock, states, actions)

    command(
        "collect", out=tmp_path / "out", replay=tmp_path / "drawer.hdf5", image_size=16, workers=1
    )
    (demo,) = demos_in(tmp_path / "out")
    positions = slice(1, 1 + model.nq)
    assert np.array_equal(demo["states"], states)
    recorded = find_recordings([tmp_path / "drawer.hdf5"])[DRAWER][0].read()
    replayed = [step.state for step in repeat(recorded, is_same_motion=False).steps]
    assert np.abs(np.subtract(replayed, states))[:, positions].max() < 2e-3
    # With the fixtures of another start, the same actions go another way.
    elsewhere = dataclasses.replace(spec, fixtures=task_record(*DRAWER).fixtures_at(0))
    other = replay(elsewhere, actions, actions)
    assert other is None or np.abs(other.steps[-1].state - states[-1])[positions].max() > 4e-3


@pytest.mark.integration
def test_a_persons_demonstration_replays_to_success(outside_data, tmp_path):
    human, stock = np.load(outside_data / "human_demo_spatial0.npz"), Stock("libero_spatial", 0)
    stock.begin(0, settle=False)
    write_as_libero(tmp_path / "human.hdf5", stock, [human["init_state_0"]], human["actions_0"])
    recipe = DemoRecipe(recordings=find_recordings([tmp_path]))
    assert len(recipe.demonstrate(("libero_spatial", 0), 0).steps) == len(human["actions_0"])


@pytest.mark.integration
def test_stock_built_from_the_file_alone_replays_it_to_success(collected):
    with h5py.File(only_file(collected)) as file:
        environment = json.loads(file["data"].attrs["env_args"])
    sources, options = ensure_sources(), environment["env_kwargs"]
    options["bddl_file_name"] = str(sources / options["bddl_file_name"])
    make = import_libero().envs.TASK_MAPPING[environment["problem_name"]]
    env = make(**options, has_offscreen_renderer=False, use_camera_obs=False, hard_reset=False)
    assert env.parsed_problem["problem_name"] == environment["problem_name"]
    from robosuite.utils.transform_utils import quat2axisangle

    for demo in demos_in(collected)[:2]:
        env.reset_from_xml_string(demo["model_file"].replace(SOURCES_PLACEHOLDER, str(sources)))
        env.sim.set_state_from_flattened(demo["init_state"])
        env.sim.forward()
        for action in [IDLE] * 10 + list(demo["actions"]):
            env.step(action)
        assert env._check_success()
        assert np.allclose(demo["ee_ori"], [quat2axisangle(quat) for quat in demo["ee_quat"]])


@pytest.mark.integration
def test_robomimic_reads_it(collected):
    reader = pytest.importorskip("robomimic.utils.dataset")
    low_dim, images = ["ee_states", "gripper_states", "joint_states"], ["agentview_rgb"]
    images.append("eye_in_hand_rgb")
    reader.ObsUtils.initialize_obs_utils_with_obs_specs(
        {"obs": {"low_dim": low_dim, "rgb": images}}
    )
    # As LIBERO's own training calls it.
    dataset = reader.SequenceDataset(
        str(only_file(collected)),
        obs_keys=low_dim + images,
        dataset_keys=["actions"],
        seq_length=10,
        load_next_obs=False,
        hdf5_cache_mode="low_dim",
        hdf5_use_swmr=False,
    )
    demos = demos_in(collected)
    assert len(dataset) == sum(len(demo["actions"]) for demo in demos)
    sample = dataset[len(demos[0]["actions"]) + 7]
    assert np.allclose(sample["actions"], demos[1]["actions"][7:17])
    assert np.allclose(sample["obs"]["ee_states"], demos[1]["ee_states"][7:17])
    assert np.array_equal(sample["obs"]["agentview_rgb"], demos[1]["agentview_rgb"][7:17])
    assert task_record(*TASK).name in dataset.hdf5_file["data"].attrs["bddl_file_name"]
