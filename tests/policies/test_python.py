"""The user's own policy: in a worker, batched, and behind the launcher."""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest

from libero_rig import InputError, evaluate
from libero_rig.policies.base import PolicyError, TaskInfo
from libero_rig.policies.resolve import resolve_policy
from tests.command_line import command
from tests.policies import servers
from tests.policies.models import KEY, STILL, episode_for, played

EXAMPLES = Path(__file__).parents[2] / "examples"
TASK_INFO = TaskInfo(KEY.suite, "")
POLICIES = """
import numpy as np

def scaled(observation, gain=1.0, label: str = ""):
    return np.full(7, gain * len(label))

def broken(observation):
    return {}["proprio"]

class Needy:
    def __init__(self, checkpoint): ...
    def act(self, observation): ...

class Mute: ...

class Late:
    def __init__(self): self.absolute = True
    def act(self, observation): ...

class Both:
    def reset(self): ...
    def act_batch(self, observations): ...

class Blind:
    cameras = ["front"]
    def act(self, observation): ...

number = 3
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(POLICIES)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("place", ["mine.py", "mine"])
def test_arguments_are_typed_and_the_file_travels_with_the_source(file, place):
    source = resolve_policy(f"{place}:scaled", arguments={"gain": "0.25", "label": "007"})
    file.unlink()
    actor = pickle.loads(pickle.dumps(source)).begin(TASK_INFO)
    assert actor.act({})[0] == 0.75


def test_a_change_of_code_or_arguments_is_another_policy(file):
    def identity(policy, **arguments):
        return str(resolve_policy(policy, arguments=arguments).spec.identity)

    def closure(gain):
        return lambda observation: gain * STILL

    def act(observation, checkpoint): ...

    found = [identity("mine.py:scaled"), identity("mine.py:scaled", gain="2")]
    file.write_text(POLICIES + "# changed")
    found += [identity("mine.py:scaled"), identity(closure(1)), identity(closure(2))]
    found += [identity(functools.partial(act, checkpoint=name)) for name in "ab"]
    assert len(set(found)) == len(found) and identity(closure(1)) in found
    assert "secret" not in identity(closure("secret"))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("mine.py", {}, "mine.py:act"),
        ("other.py:act", {}, "no file other.py"),
        ("no_such_module:act", {}, "no module"),
        ("mine.py:act", {}, "It defines: scaled, broken"),
        ("mine.py:number", {}, "is no policy"),
        ("mine.py:scaled", {"arguments": {"gian": "1"}}, "gian"),
        ("mine.py:Needy", {}, "missing a required argument: 'checkpoint'"),
        ("mine.py:Mute", {}, "needs a method"),
        ("mine.py:Late", {}, "class's body"),
        ("mine.py:Both", {}, "can't go with `reset`"),
        ("mine.py:Blind", {}, "Unknown camera 'front'"),
        ("mine.py:scaled", {"servers": ["ws://127.0.0.1:1"]}, "Leave out `server`"),
        ("pi0.5", {}, "Did you mean 'pi05'"),
        ("scripted", {"arguments": {"a": "1"}}, "takes no arguments"),
    ],
)
def test_a_policy_that_cant_be_used_gets_one_line(file, policy, options, message):
    with pytest.raises(InputError, match=message) as caught:
        resolve_policy(policy, **options).load()
    assert "\n" not in str(caught.value)


def test_an_exception_is_an_error_that_names_its_line(file):
    with pytest.raises(PolicyError, match=r"KeyError: 'proprio' \(mine.py:8\)"):
        played("mine.py:broken")


def test_the_launcher_gives_a_policy_what_a_worker_would():
    seen = []

    def act(observation):
        seen.append(dict(observation))
        return STILL

    act.cameras, act.image_size, act.absolute = ["robot0_eye_in_hand"], 64, True
    with servers.launched(act) as url:
        assert (
            played("launcher", url, seconds=0.01).spec.settings
            == played(act, seconds=0.01).spec.settings
        )
    assert seen[0]["robot0_eye_in_hand_image"].shape == (64, 64, 3)
    np.testing.assert_equal(*seen)


@pytest.mark.integration
def test_a_batched_model_is_loaded_once_for_all_workers():
    loads, batches = [], []

    class Batched:
        batch_size, cameras = 4, ()

        def __init__(self):
            loads.append(os.getpid())

        def act_batch(self, observations):
            batches.append(len(observations))
            time.sleep(0.02)
            return [STILL] * len(observations)

    options = {"suite": KEY.suite, "task": KEY.task, "axis": "nominal", "max_seconds": 0.5}
    results = evaluate(Batched, starts=12, workers=2, **options)
    assert [row.steps for row in results.rows] == [10] * 12
    assert loads == [os.getpid()] and sum(batches) >= 120 and 1 < max(batches) <= 4


def test_a_batch_answered_short_is_an_error():
    class Short:
        def act_batch(self, observations):
            return []

    with pytest.raises(PolicyError, match="0 replies to a batch of 1"):
        played(Short)


@pytest.mark.parametrize("name", ["reach", "Smoothed", "Batched"])
def test_the_example_policies_lower_the_hand(name):
    episode = played(f"{EXAMPLES / 'policies.py'}:{name}", seconds=0.5)
    start = episode_for(resolve_policy("scripted")).observe()["robot0_eef_pos"]
    assert episode.observe()["robot0_eef_pos"][2] < start[2] - 0.01


@pytest.mark.integration
def test_the_example_loop_runs():
    command = [sys.executable, EXAMPLES / "libero_loop.py", "--episodes", "1"]
    assert "0 of 1" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@contextlib.contextmanager
def launcher_process(folder, *arguments):
    """LIBERO_RIG_TEST_OLD_PYTHON may name a Python 3.8 with NumPy alone, to serve from."""
    python = os.environ.get("LIBERO_RIG_TEST_OLD_PYTHON", sys.executable)
    command = [python, "rig_launcher.py", *arguments, "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_a_launcher_that_dies_in_an_episode_leaves_no_score(file):
    command("launcher")
    assert "libero_rig." not in Path("rig_launcher.py").read_text()
    with launcher_process(".", "mine.py:scaled", "--arg", "label=ab", "--arg", "gain=0.5") as url:
        assert url.startswith("http://127.0.0.1:")
        actor = resolve_policy("launcher", name="n", servers=[url]).begin(TASK_INFO)
        assert actor.act({}).tolist() == [[1.0] * 7]
    with contextlib.closing(actor), pytest.raises(PolicyError, match="can't be talked to"):
        actor.act({})


def test_the_launcher_command_overwrites_nothing(tmp_path):
    (tmp_path / "rig_nora.py").write_text("edited")
    with pytest.raises(InputError, match="exists and differs"):
        command("launcher", "nora", "--out", tmp_path)
    assert (tmp_path / "rig_nora.py").read_text() == "edited"


@pytest.mark.parametrize("size", [None, 0, "8"])
def test_a_batch_size_that_is_no_count_is_refused(size):
    policy = types.SimpleNamespace(act_batch=list, batch_size=size)
    with pytest.raises(InputError, match="batch_size can't be"), resolve_policy(policy).started():
        pass


def test_a_checkpoint_or_a_bare_network_is_told_what_a_policy_is():
    with pytest.raises(InputError, match=r"give file\.py:name"):
        resolve_policy("latest.pt")
    with pytest.raises(PolicyError, match="is given a dict"):
        resolve_policy(lambda images: images / 255).begin(TASK_INFO).act({})
