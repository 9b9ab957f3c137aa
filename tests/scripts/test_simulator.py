"""The simulator's side, in this process: its faults, and its options."""

from dataclasses import replace

import numpy as np
import pytest

from libero_rig.conditions import Condition
from libero_rig.episode import Episode
from libero_rig.errors import InputError
from libero_rig.manifest import Manifest
from libero_rig.scripts.env import ScriptEnv
from libero_rig.scripts.launch import run_script
from libero_rig.scripts.options import Camera, EnvOptions, Unsupported
from libero_rig.scripts.readout import Readout
from libero_rig.spec import EpisodeKey
from tests.stock import wander

TASK = ("libero_goal", 0)


def env_under(axis, level, start=1, **options):
    def spec_for(task, start):
        return Manifest().spec(EpisodeKey(*task, axis, level, start))

    options = EnvOptions(camera_heights=32, camera_widths=32, **options)
    env, random = ScriptEnv(TASK, options, spec_for), np.random.RandomState(0)
    env.construct(random)
    env.reset(random)
    env.clock.force()
    env.set_init_state(env.rig.scene.starts[start])
    env.clock.force()
    return env


@pytest.mark.parametrize("axis", Manifest().ladders.by_axis)
def test_a_fault_acts_as_in_an_episode_of_the_benchmark(axis):
    spec = Manifest().spec(EpisodeKey(*TASK, axis, 3, 1))
    if spec.faults[0].reply_delay_s:
        with pytest.raises(InputError, match="single actions"):
            run_script(["never-started"], condition=Condition(axis, 3))
        return
    env = env_under(axis, 3)
    settle_steps = 10 if axis in ("table_height", "control_rate") else 0
    settings = replace(spec.settings, image_size=32, settle_steps=settle_steps)
    episode = Episode(replace(spec, fixtures=env.episode.spec.fixtures, settings=settings))
    for action in wander(0, 4):
        env.step(action, absolute=False)
        episode.step(action)
    (values, images), expected = Readout(env).observe(), episode.observe()
    np.testing.assert_array_equal(np.frombuffer(values)[:39], expected["robot0_proprio-state"])
    for key, draw in images.items():
        np.testing.assert_array_equal(draw(), expected[key])
    assert Readout(env).render("frontview", 16, 24, "image").shape == (16, 24, 3)


def test_a_moved_camera_keeps_its_nominal_calibration_and_sim_render_shows_the_fault():
    nominal, moved = Readout(env_under("nominal", 0)), Readout(env_under("camera_position", 5))
    np.testing.assert_array_equal(moved.read("data", "cam_xpos"), nominal.read("data", "cam_xpos"))
    images = [readout.render("agentview", 32, 32, "image") for readout in (nominal, moved)]
    assert not np.array_equal(*images)


def test_a_state_that_a_raised_table_would_lift_twice_is_refused():
    env = env_under("table_height", 5)
    with pytest.raises(Unsupported, match="table_height"):
        env.set_init_state(np.r_[0, env.rig.data.qpos, env.rig.data.qvel])


def test_the_horizon_lasts_as_long_at_a_faster_rate():
    env = env_under("control_rate", 5, horizon=2)
    for _ in range(10):
        env.step(np.zeros(7), absolute=False)
    with pytest.raises(InputError, match="10 steps"):
        env.step(np.zeros(7), absolute=False)


def test_cameras_take_one_value_or_one_each():
    arguments = {"camera_names": ["a", "b"], "camera_heights": [16, 32], "camera_depths": 1}
    assert EnvOptions.of(arguments | {"camera_segmentations": [["class"], None]}).cameras() == [
        Camera("a", (16, 128), True, ["class"]),
        Camera("b", (32, 128), True, []),
    ]
    with pytest.raises(InputError, match="`camera_widths` is too short"):
        EnvOptions.of(arguments | {"camera_widths": [16]}).cameras()
