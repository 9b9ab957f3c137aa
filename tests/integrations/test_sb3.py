"""Stable-Baselines3 on `make_vec`."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import FilterObservation

from libero_rig import InputError, make, make_vec
from tests.docs.pages import ROOT, blocks

pytestmark = pytest.mark.integration
STOVE = {"suite": "libero_goal", "task": 7, "reward": "progress"}
KEYS = ["agentview_image", "robot0_eef_pos"]


@pytest.fixture
def adapter():
    pytest.importorskip("stable_baselines3")
    import torch

    from libero_rig.integrations.sb3 import SB3VecEnv

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield SB3VecEnv
    torch.set_num_threads(threads)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_gives_what_the_librarys_own_vector_does(adapter, mode):
    from stable_baselines3.common.vec_env import DummyVecEnv

    options = STOVE | {"image_size": 16, "max_seconds": 0.1}
    ours = adapter(make_vec(num_envs=2, autoreset_mode=mode, **options), KEYS)
    theirs = DummyVecEnv([lambda: FilterObservation(make(fresh=True, **options), KEYS)] * 2)
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 2, 7))
    actions[0, 1] = np.nan
    for envs in (ours, theirs):
        envs.seed(3)
    np.testing.assert_equal(ours.reset(), dict(theirs.reset()))
    for action in actions:
        (seen, rewards, dones, infos), expected = ours.step(action), theirs.step(action)
        np.testing.assert_equal((seen, rewards, dones), (dict(expected[0]), *expected[1:3]))
        for info, other in zip(infos, expected[3], strict=True):
            np.testing.assert_equal(info, other)
        assert ours.reset_infos == theirs.reset_infos


def test_texts_are_left_out_and_can_not_be_asked_for(adapter):
    envs = make_vec(**STOVE, cameras=False)
    assert set(envs.single_observation_space) - set(adapter(envs).reset()) == {"instruction"}
    with pytest.raises(InputError, match="Unknown observation key 'instruction'"):
        adapter(envs, ["instruction"])


def test_the_documented_program_trains(adapter):
    page = ROOT / "docs/guides/environment.md"
    (program,) = (text for _, text in blocks(page) if "SB3VecEnv" in text)
    names = {}
    exec(program.replace("n_steps=128", "n_steps=8").replace("65_536", "64"), names)
    assert names["model"].num_timesteps == 64


def test_the_return_rises_as_it_learns_to_reach_the_knob(adapter):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

    envs = make_vec(**STOVE, num_envs=8, cameras=False, max_seconds=1)
    envs = VecNormalize(VecMonitor(adapter(envs, ["robot0_eef_pos"])))
    brisk = {"n_steps": 40, "batch_size": 160, "learning_rate": 3e-3, "gamma": 0.5}
    model = PPO("MultiInputPolicy", envs, seed=0, device="cpu", **brisk).learn(1600)
    returns = [episode["r"] for episode in model.ep_info_buffer]
    assert np.mean(returns[:16]) + 0.05 < np.mean(returns[-16:])
