"""`make_vec` against Gymnasium's own vector environment, and what it adds to that."""

import copy
import multiprocessing
import pickle
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from libero_rig import InputError, make, make_vec
from libero_rig.render.software.renderer import EnvRenderer

SUITE = "libero_spatial"
RIG = {"camera_orientation": {"degrees": [0, 10]}}
# Three steps to an episode.
BLIND = {"task": 0, "cameras": False, "max_seconds": 0.15}
SEEING = {"task": [0, 1], "image_size": 16, "max_seconds": 0.15, "rig": RIG}


def actions(*shape):
    return np.random.default_rng(0).uniform(-1, 1, (*shape, 7))


def plain(value):
    """Turn the arrays of objects in an info into lists, which can be compared."""
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return tuple(map(plain, value))
    return value


def alike(one, other):
    return data_equivalence(plain(one), plain(other), exact=True)


def history(envs):
    results, commands = [envs.reset(seed=7)], actions(5, envs.num_envs)
    # One episode ends early, so that they are out of step.
    commands[0, 1] = np.nan
    for command in commands:
        results.append(envs.step(command))
        ended = results[-1][2] | results[-1][3]
        if envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return tuple(results)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_gives_what_gymnasiums_own_does(mode):
    options = SEEING | {"reward": "progress", "object_poses": True}
    ours = make_vec(SUITE, 2, threads=2, autoreset_mode=mode.value, **options)
    theirs = SyncVectorEnv([partial(make, SUITE, fresh=True, **options)] * 2, autoreset_mode=mode)
    results = history(ours)
    assert alike(results, history(theirs))
    assert results[1][3].tolist() == [False, True]
    assert all(result[0] in ours.observation_space for result in results)


def test_the_number_of_threads_changes_no_bit():
    options = SEEING | {"depth": True, "image_size": 32}
    assert alike(*(history(make_vec(SUITE, 3, threads=n, **options)) for n in (1, 3)))


def test_one_environment_draws_the_same_with_a_spare_thread():
    one, two = (make_vec(SUITE, threads=threads, **SEEING) for threads in (1, 2))
    assert alike(one.reset(seed=0), two.reset(seed=0))
    assert alike(one.step(actions(1)), pickle.loads(pickle.dumps(two)).step(actions(1)))


def test_the_environments_share_one_observation_space_and_no_simulation():
    one, other = make_vec(SUITE, 2, **SEEING).envs
    assert one.observation_space is other.observation_space
    assert one.data is not other.data and one.np_random is not other.np_random


def test_a_chunk_is_its_steps_and_draws_only_its_end(monkeypatch):
    options = SEEING | {"max_seconds": 0.25, "reward": "progress", "threads": 2}
    whole, single = make_vec(SUITE, 2, **options), make_vec(SUITE, 2, **options)
    assert alike(whole.reset(seed=1), single.reset(seed=1))
    steps = [single.step(command) for command in actions(2, 8).swapaxes(0, 1)[:5]]
    drawn, draw = [], EnvRenderer.draw
    monkeypatch.setattr(EnvRenderer, "draw", lambda *args: drawn.append(1) or draw(*args))
    seen, rewards, _, truncated, infos = whole.step(actions(2, 8))
    assert len(drawn) == 4 and truncated.all()
    assert alike(seen, steps[-1][0]) and alike(infos, steps[-1][4])
    assert rewards == pytest.approx(sum(step[1] for step in steps))


def test_a_chunk_pays_for_inference_once():
    envs = make_vec(SUITE, 2, 0, cameras=False, rig={"inference_latency": {"ms": 100}})
    envs.reset(seed=0)
    envs.step_chunk(actions(2, 4))
    assert [episode.steps for episode in envs.get_attr("episode")] == [6, 6]


def test_a_copy_goes_on_alone_and_a_wrapper_counts_episodes():
    envs = make_vec(SUITE, 2, threads=2, **SEEING)
    envs.reset(seed=0)
    others = copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))
    expected = envs.step(actions(2))
    assert all(alike(other.step(actions(2)), expected) for other in others)
    counted = RecordEpisodeStatistics(envs)
    counted.reset()
    assert [counted.step(actions(2)) for _ in range(3)][-1][4]["episode"]["l"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_envs": 0}, "`num_envs` can't be 0"),
        ({"num_envs": 1.5}, "`num_envs` can't be 1.5"),
        ({"threads": 0}, "`threads` can't be 0"),
        ({"autoreset_mode": "same_step"}, "Did you mean 'SameStep'"),
        ({"task": []}, "names no task"),
        ({"task": [0, 10]}, "no task 10"),
        ({"reward": "dense"}, "Choose from: success, progress"),
        ({"fresh": "no"}, "True or False"),
        ({"absolute": "no"}, "True or False"),
        ({"cameras": ["agentview"]}, "True or False"),
        ({"witness": True, "absolute": True}, "Leave out `absolute`"),
    ],
)
def test_bad_arguments_get_one_line(options, message):
    with pytest.raises(InputError, match=message):
        make_vec(SUITE, **(BLIND | options))


def test_bad_calls_get_one_line_and_move_nothing():
    envs = make_vec(SUITE, 2, autoreset_mode="Disabled", **BLIND)
    for early in (
        partial(envs.step, actions(2)),
        partial(envs.reset, options={"reset_mask": np.array([True, False])}),
    ):
        with pytest.raises(gymnasium.error.ResetNeeded):
            early()
    envs.reset(seed=np.arange(2)), envs.reset(seed=np.int64(0))
    for bad in (actions(), actions(3), actions(2, 0), actions(2)[:, :6], [[0] * 7, [0]], None):
        with pytest.raises(InputError, match=r"shape \(2, 7\) or \(2, steps, 7\)"):
            envs.step(bad)
    with pytest.raises(InputError):
        envs.reset(seed=[1])
    for bad in ({"reset_mask": [0, 1]}, {"start": 50}, {"settle": "no"}, ["start"]):
        with pytest.raises(InputError):
            envs.reset(options=bad)
    assert [episode.steps for episode in envs.get_attr("episode")] == [0, 0]
    envs.step(actions(2, 3))
    with pytest.raises(gymnasium.error.ResetNeeded, match="autoreset is disabled"):
        envs.step(actions(2))


def test_threads_end_when_the_environments_are_closed_or_dropped():
    for end in (lambda held: held[0].close(), list.clear):
        before = set(threading.enumerate())
        held = [make_vec(SUITE, 3, threads=3, **BLIND)]
        held[0].reset()
        started = set(threading.enumerate()) - before
        assert len(started) == 2
        end(held)
        for thread in started:
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_goes_on_in_a_forked_process():
    envs = make_vec(SUITE, 2, threads=2, **BLIND)
    envs.reset(seed=0)
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(envs.step(actions(2))), daemon=True
    )
    child.start()
    assert ours.poll(120) and alike(ours.recv(), envs.step(actions(2)))
    child.join()
