"""A policy that samples repeats itself, and no episode reaches another."""

import collections
import itertools
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from libero_rig import InputError, evaluate
from libero_rig.run.folder import RunFolder
from tests.command_line import argv, call, command
from tests.policies import servers
from tests.run.support import SMALL, digests, exported, stored, wait_until


def first_actions(out):
    folder = RunFolder(out)
    return {row.key: folder.trace(row).actions[0, 0] for row in folder.rows()}


def from_globals(observation):
    return np.random.uniform(-1, 1, (2, 7)) * random.random()  # noqa: NPY002


from_globals.cameras = ()


class OwnGenerator:
    cameras = ()

    def __init__(self):
        self.noise, self.bias = np.random.default_rng(), random.random()

    def act(self, observation):
        return self.noise.uniform(-1, 1, (2, 7)) * self.bias


class TakesSeed:
    cameras = ()

    def reset(self, seed):
        self.draws = itertools.count(seed % 1000)

    def act(self, observation):
        return np.full(7, next(self.draws) / 2000)


class BatchOfSeeds:
    cameras, batch_size = (), 4

    def act_batch(self, observations, seeds):
        return [np.random.default_rng(seed).uniform(-1, 1, (2, 7)) for seed in seeds]


class BatchOfOne:
    cameras, batch_size = (), 1

    def act_batch(self, observations):
        return [from_globals(None)]


@pytest.mark.integration
@pytest.mark.parametrize(
    "policy", [from_globals, OwnGenerator, TakesSeed, BatchOfSeeds, BatchOfOne]
)
def test_the_seed_task_and_start_decide_what_is_sampled(policy, in_process, tmp_path):
    whole = digests(evaluate(policy, tmp_path / "whole", **SMALL).rows)
    parts = [evaluate(policy, in_flight=3, **SMALL | {"axis": a}).rows for a in SMALL["axis"][::-1]]
    assert digests(itertools.chain(*parts)) == whole
    with servers.launched(policy) as url:
        assert digests(evaluate("launcher", name="n", server=url, **SMALL).rows) == whole

    firsts = first_actions(tmp_path / "whole")
    by_start = {(key.task, key.start, first) for key, first in firsts.items()}
    assert len(by_start) == len(set(firsts.values())) == 4
    evaluate(policy, tmp_path / "other", seed=1, **SMALL | {"axis": "nominal"})
    assert not set(first_actions(tmp_path / "other").values()) & set(firsts.values())
    with pytest.raises(InputError, match="its seed is 0, not 1"):
        evaluate(policy, tmp_path / "whole", seed=1, **SMALL)


@pytest.mark.integration
def test_hosting_a_model_leaves_the_callers_random_numbers_alone():
    random.seed(5)
    expected = random.Random(5).random()
    evaluate(BatchOfOne(), workers=1, **SMALL | {"axis": "nominal", "starts": 1})
    assert random.random() == expected


def own_actions(observation):
    return np.tile(np.sin(len(observation["instruction"]) + np.arange(7)), (2, 1))


class Reuses:
    cameras, batch_size, buffer = (), 4, np.zeros((4, 2, 7))

    def act_batch(self, observations):
        for row, observation in zip(self.buffer, observations, strict=False):
            row[:] = own_actions(observation)
        return self.buffer[: len(observations)]


def reuses(observation, buffer=np.zeros((2, 7))):  # noqa: B008
    buffer[:] = own_actions(observation)
    return buffer


reuses.cameras = ()


def test_a_reused_buffer_gives_the_same_bits_as_a_copy():
    options = SMALL | {"suite": "libero_goal", "starts": 4}
    with servers.launched(reuses) as url:
        remote = digests(evaluate("launcher", name="n", server=url, **options).rows)
    alone = digests(evaluate(reuses, **options).rows)
    assert remote == digests(evaluate(Reuses, **options).rows) == alone


def queued(length, chunk):
    queue = collections.deque()

    def act(observation):
        if not queue:
            queue.extend(chunk(observation, length))
        return queue.popleft()

    act.cameras, act.queue = (), queue
    return act


CHUNKS = {
    "by task": lambda seen, n: np.full((n, 7), 1e-3 * len(seen["instruction"])),
    "by state": lambda seen, n: np.outer(
        np.linspace(1, 2, n), np.sin(99 * seen["robot0_joint_pos"])
    ),
    "sampled": lambda seen, n: np.random.default_rng().normal(0, 0.3, 7) + np.zeros((n, 7)),
}
GOAL = SMALL | {"suite": "libero_goal"}


@pytest.mark.parametrize("length", [2, 3, 7, 8, 50])
@pytest.mark.parametrize("chunk", CHUNKS)
def test_a_queue_that_outlives_its_episode_is_refused(length, chunk, tmp_path):
    with pytest.raises(InputError, match="depend on its earlier episodes"):
        evaluate(queued(length, CHUNKS[chunk]), tmp_path / "run", **GOAL)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("tasks", "length"), [(1, 4), (2, 5), (3, 2)])
def test_a_queue_that_runs_out_just_as_the_questions_do_is_refused(tasks, length):
    act = queued(length, CHUNKS["by state"])
    # A launcher's model may have been asked before. The warm-up takes this last action.
    act.queue.append(np.zeros(7))
    with pytest.raises(InputError, match="depend on its earlier episodes"):
        evaluate(act, **GOAL | {"task": range(tasks)})


class Batched:
    cameras = ()

    def __init__(self, memory=None):
        self.memory, self.sizes = memory, []
        self.act_one, self.last = queued(4, CHUNKS["by state"]), np.zeros((16, 1, 7))

    def act_batch(self, observations):
        self.sizes.append(count := len(observations))
        if self.memory == "queue":
            return list(map(self.act_one, observations))
        actions = np.array([CHUNKS["by state"](seen, 1) for seen in observations])
        if self.memory == "average of each slot":
            actions = self.last[:count] = (self.last[:count] + actions) / 2
        return actions


@pytest.mark.parametrize("memory", ["queue", "average of each slot"])
def test_a_batched_model_that_remembers_is_refused(memory):
    with pytest.raises(InputError, match="earlier episodes"):
        evaluate(Batched(memory), **GOAL)


def test_a_batched_model_that_repeats_itself_is_examined_in_two_rounds():
    one_step = {"task": 0, "starts": 1, "axis": "nominal", "max_seconds": 0.05}
    evaluate(model := Batched(), suite="libero_goal", **one_step)
    # Two queries for each of four questions, and the episode's one.
    assert sum(model.sizes) == 2 * 4 + 1


def test_a_queue_is_refused_behind_the_launcher_and_by_check_until_it_is_reset():
    act = queued(8, CHUNKS["by state"])
    with servers.launched(act) as url:
        with pytest.raises(InputError, match="earlier episodes"):
            evaluate("launcher", name="n", server=url, **GOAL)
        with pytest.raises(InputError, match="earlier episodes"):
            command("check", "launcher", "--server", url)
    act.reset = act.queue.clear
    with servers.launched(act) as url:
        evaluate("launcher", name="n", server=url, **GOAL)


def test_instances_that_share_a_queue_take_turns():
    class Shares:
        cameras, queue = (), collections.deque()

        def reset(self):
            self.queue.clear()

        def act(self, observation):
            if not self.queue:
                self.queue.extend(CHUNKS["by state"](observation, 5))
            return self.queue.popleft()

    assert digests(evaluate(Shares, in_flight=4, **GOAL).rows) == digests(
        evaluate(Shares, **GOAL).rows
    )


def test_a_function_that_only_samples_or_counts_runs():
    calls = []

    def act(observation):
        calls.append(1)
        return np.random.default_rng().uniform(-1, 1, 7)

    act.cameras = ()
    assert len(evaluate(act, **SMALL).rows) == 12


TORCH = """
import time, torch
NET = torch.nn.Sequential(torch.nn.Linear(10, 32), torch.nn.Dropout(0.2), torch.nn.Linear(32, 28))
def act(observation):
    time.sleep(0.005)
    joints = torch.tensor(observation["robot0_joint_pos"], dtype=torch.float32)
    mean = NET(torch.cat([joints, torch.randn(3)])).reshape(4, 7)
    return torch.distributions.Normal(mean, 0.1).rsample().to(torch.bfloat16)
act.cameras = ()
"""


@pytest.mark.integration
def test_torch_samples_the_same_bits_whatever_the_order_workers_and_interruptions(tmp_path):
    (file := tmp_path / "net.py").write_text(TORCH)
    policy, options = f"{file}:act", SMALL | {"starts": 12, "max_seconds": 1}
    assert call("run", policy, out=tmp_path / "calm", workers=1, **options).returncode == 0
    out = tmp_path / "rough"
    backwards = options | {"axis": "proprio_noise", "task": 1}
    assert call("run", policy, out=out, workers=1, in_flight=3, **backwards).returncode == 0
    run = subprocess.Popen(argv("run", policy, out=out, workers=2, **options))
    wait_until(lambda: len(stored(out)) > 28)
    run.kill()
    run.wait()
    assert len(stored(out)) < 72
    assert call("run", policy, out=out, workers=2, **options).returncode == 0
    assert exported(out) == exported(tmp_path / "calm")
    assert len(set(first_actions(out).values())) > 20

    command("launcher", "--out", tmp_path)
    serving = [sys.executable, Path(tmp_path, "rig_launcher.py"), policy, "--port", "0"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as launcher:
        try:
            url = launcher.stdout.readline().split()[-1]
            assert digests(evaluate("launcher", name="n", server=url, **options).rows) == stored(
                out
            )
        finally:
            launcher.kill()
