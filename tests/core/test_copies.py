"""A copy of an environment or of an episode goes on alone, with the same bits."""

import copy
import gc
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import libero_rig
from libero_rig.faults import load_ladders
from tests.stock import IDLE, episode_of, play_scripted, wander


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def pickled_as_ray_does(value):
    """Its arrays come back as read-only views."""
    buffers = []
    head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(head, buffers=[bytes(buffer.raw()) for buffer in buffers])


each_way = pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled, pickled_as_ray_does])


def bits(observation):
    return {key: np.asarray(value).tobytes() for key, value in observation.items()}


def future(env, actions):
    now = bits(env.episode.observe())
    steps = [(bits(observation), rest) for observation, *rest in map(env.step, actions)]
    return now, steps, env.episode.checkpoint().tobytes(), bits(env.reset()[0])


@pytest.mark.parametrize("axis", load_ladders().by_axis)
def test_copies_in_mid_episode_go_on_alike_under_every_fault(axis):
    env = libero_rig.make("libero_spatial", 0, axis, 5, image_size=32)
    env.reset(seed=3)
    actions = wander(1, 16, upward=-0.5)
    for action in actions[:10]:
        env.step(action)
    copies = [copy.deepcopy(env), pickled(env)]
    wanted = future(env, actions[10:])
    del env
    gc.collect()
    assert all(future(other, actions[10:]) == wanted for other in copies)


@each_way
@pytest.mark.parametrize("options", [None, {"settle": False}])
def test_a_copy_before_the_first_reset_or_step_goes_on_alike(duplicate, options):
    env = libero_rig.make("libero_10", 5, image_size=32)
    if options:
        env.reset(seed=0, options=options)
    other = duplicate(env)
    if not options:
        assert bits(other.reset(seed=1)[0]) == bits(env.reset(seed=1)[0])
    assert future(other, wander(2, 3)) == future(env, wander(2, 3))


@each_way
def test_a_copy_has_its_own_model_and_data_with_the_users_changes(duplicate):
    env = gymnasium.wrappers.TimeLimit(libero_rig.make("libero_10", 5, cameras=False), 9)
    env.reset(seed=0)
    env.unwrapped.model.opt.gravity[2] = -3
    env.unwrapped.data.qfrc_applied[0] = 20
    original, other = env.unwrapped, duplicate(env).unwrapped
    assert other.model is other.episode.rig.model is not original.model
    assert other.data is other.episode.rig.data is not original.data
    assert np.array_equal(other.data.contact.geom, original.data.contact.geom)
    before = original.data.qpos.copy()
    other.step(IDLE)
    assert np.array_equal(original.data.qpos, before)
    original.step(IDLE)
    assert np.array_equal(original.data.qpos, other.data.qpos)
    other.model.opt.gravity[2] = 0
    assert original.model.opt.gravity[2] == -3


def test_a_copy_of_an_episode_reaches_the_goal_at_the_same_step():
    whole = play_scripted(episode_of("libero_spatial", 0, cameras=()))
    assert whole.success
    other = episode_of("libero_spatial", 0, cameras=())
    for index, action in enumerate(whole.actions):
        assert not other.success
        other = pickled(other) if index % 15 == 0 else other
        other.step(action)
    assert other.success and np.array_equal(other.checkpoint(), whole.checkpoint())
    assert copy.deepcopy(other).goal_checker.goal_holds()


PLUGIN = """
from dataclasses import dataclass
from libero_rig.faults import Fault

@dataclass(frozen=True)
class Load(Fault):
    kg: float = 0.0
    axis, label, limits, after_settling = "load", "{kg:g} kg", {"kg": (0, 3)}, True

    def apply(self, rig):
        rig.data.body("robot0_right_hand").xfrc_applied[2] = -9.81 * self.kg
"""
GO_ON = """
seen = [env.step([0.0] * 7)[0], env.reset()[0], env.step([0.0] * 7)[0]]
print(hashlib.sha256(b"".join(np.asarray(v).tobytes() for o in seen for v in o.values())).digest())
"""


@pytest.mark.integration
def test_a_pickle_goes_on_in_a_process_that_lacks_its_rig_file_and_plug_in(tmp_path):
    def printed(code):
        code = f"import hashlib, pickle, numpy as np, libero_rig\n{code}{GO_ON}"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    (tmp_path / "load.py").write_text(PLUGIN)
    (tmp_path / "rig.toml").write_text('plugins = ["load.py"]\n[load]\nkg = 2\n[base_pose]\ncm = 2')
    wanted = printed("""
env = libero_rig.make("libero_10", 5, rig="rig.toml", image_size=32)
env.reset(seed=0)
env.step([0.0] * 7)
open("env.pickle", "wb").write(pickle.dumps(env))
""")
    for name in ("load.py", "rig.toml"):
        (tmp_path / name).unlink()
    assert printed('env = pickle.load(open("env.pickle", "rb"))') == wanted
