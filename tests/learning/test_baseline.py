import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

import libero_rig
from libero_rig import InputError
from libero_rig.policies.base import TaskInfo
from libero_rig.policies.baseline import SHIPPED, _Gripper, network
from libero_rig.policies.baseline.weights import Weights, load_weights
from libero_rig.policies.play import play
from libero_rig.policies.resolve import resolve_policy
from libero_rig.suites import CAMERAS, SUITES, Suite
from libero_rig.tasks.catalog import task_record
from tests.stock import episode_of

ROOT = SHIPPED.parents[3]


def successes(source, suite):
    episodes = [episode_of(suite, task, image_size=64) for task in Suite.tasks[:5]]
    for episode in episodes:
        play(source, episode)
    return sum(episode.success for episode in episodes)


def test_it_is_small_unprivileged_and_reads_both_cameras():
    policy_spec = resolve_policy("baseline").spec
    assert SHIPPED.stat().st_size < 10e6
    assert (policy_spec.name, policy_spec.privileged, policy_spec.cameras) == (
        "baseline",
        False,
        CAMERAS,
    )


@pytest.mark.integration
def test_it_does_the_tasks_and_fails_them_in_the_dark(monkeypatch):
    source = resolve_policy("baseline")
    assert successes(source, "libero_spatial") >= 4
    monkeypatch.setattr(network, "downsample", np.zeros_like)
    assert successes(source, "libero_spatial") <= 1


def test_it_runs_without_torch():
    program = (
        "import sys; sys.modules['torch'] = None\n"
        "from libero_rig.policies.resolve import resolve_policy\n"
        "from tests.stock import episode_of, play\n"
        "source = resolve_policy('baseline')\n"
        "episode = episode_of('libero_object', 0, image_size=64)\n"
        "assert play(source, episode).queries > 5"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


@pytest.mark.integration
def test_it_passes_seven_in_ten_nominal_episodes_of_each_suite():
    results = libero_rig.evaluate("baseline", axis="nominal", starts=5)
    assert all(results.success_rate(suite=suite) >= 0.7 for suite in SUITES)


def test_other_weights_are_another_policy(tmp_path):
    card, parameters = load_weights(SHIPPED)
    Weights(card, parameters | {"head": -parameters["head"]}).save(tmp_path / "mine.npz")
    mine = resolve_policy("baseline", arguments={"weights": str(tmp_path / "mine.npz")}).spec
    assert mine.name == "mine"
    assert mine.identity != resolve_policy("baseline").spec.identity


def write_format_1(path):
    layers = {"arm": (54, 384), "head": (384, 38), "agentview": (1024, 384)}
    layers |= {f"block{block}.{end}": (384, 384) for block in range(3) for end in ("in", "out")}
    kernels = (4, 4, 3, 32), (3, 3, 32, 64), (3, 3, 64, 64), (3, 3, 64, 64)
    layers |= {f"agentview.{index}": shape for index, shape in enumerate(kernels)}
    shapes = layers | {f"{name}.bias": shape[-1:] for name, shape in layers.items()}
    arrays = {
        name: (np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape) / 20).astype(np.float16)
        for name, shape in (shapes | {"instruction": (2, 384)}).items()
    }
    card = {"suites": ["libero_object"], "instructions": ["a", "b"], "cameras": ["agentview"]}
    card |= {"image_size": 64, "training": {}, "format": 1}
    np.savez(path, card=np.frombuffer(json.dumps(card).encode(), np.uint8), **arrays)


def some_observation():
    sizes = {"eef_pos": 3, "eef_quat": 4, "joint_pos": 7, "joint_vel": 7}
    sizes |= {"gripper_qpos": 2, "gripper_qvel": 2}
    frame = (np.arange(64 * 64 * 3) % 251).astype(np.uint8).reshape(64, 64, 3)
    readings = {f"robot0_{name}": np.linspace(0, 0.1, size) for name, size in sizes.items()}
    return readings | {f"{camera}_image": frame for camera in CAMERAS}


def test_weights_of_the_first_release_act_as_they_did_and_are_the_same_policy(tmp_path):
    write_format_1(path := tmp_path / "first.npz")
    policy = resolve_policy("baseline", arguments={"weights": str(path)})
    assert policy.spec.identity == {"weights": hashlib.sha256(path.read_bytes()).hexdigest()}
    chunk = policy.begin(TaskInfo("libero_object", "b")).act(some_observation())
    assert chunk.shape == (5, 7)
    # As that release answered.
    assert chunk[0] == pytest.approx([0.0285, 0.1471, -1, 0.3464, -1, 0.9094, -1], abs=1e-3)
    assert chunk[4] == pytest.approx([0.0757, -0.1934, 0.9877, -1, 0.5623, -0.027, 0], abs=1e-3)
    with pytest.raises(InputError, match=r"no count of steps 6.*from 1 to 5"):
        resolve_policy("baseline", arguments={"weights": str(path), "steps": "6"})


def test_a_longer_chunk_begins_with_the_usual_one_and_is_another_policy():
    usual, long = (resolve_policy("baseline", arguments=a) for a in ({}, {"steps": "20"}))
    task = TaskInfo("libero_goal", task_record("libero_goal", 0).instruction)
    first, whole = (policy.begin(task).act(some_observation()) for policy in (usual, long))
    assert (len(first), len(whole)) == (5, 20)
    assert np.array_equal(whole[:5], first)
    assert (long.spec.name, usual.spec.name) == ("baseline-20-steps", "baseline")
    assert long.spec.identity != usual.spec.identity
    for steps in ("0", "21", "five", "-1"):
        with pytest.raises(InputError, match="from 1 to 20"):
            resolve_policy("baseline", arguments={"steps": steps})


def test_the_demo_keeps_its_own_folder_and_sets_aside_one_of_other_weights(tmp_path):
    def folders_after_make():
        venv = Path(sys.executable).parents[1]
        make = ["make", "-f", ROOT / "Makefile", f"VENV={venv}", "-o", venv / "installed"]
        subprocess.run([*make, "demo-folder"], check=True, cwd=tmp_path)
        return [path.name for path in (tmp_path / "runs").iterdir()]

    (tmp_path / "src").symlink_to(ROOT / "src")
    one = {"suite": "libero_object", "task": 0, "axis": "nominal", "starts": 1, "max_seconds": 0.1}
    libero_rig.evaluate("baseline", demo := tmp_path / "runs" / "demo", **one)
    assert folders_after_make() == ["demo"]
    shutil.rmtree(demo)
    card, parameters = load_weights(SHIPPED)
    Weights(card, parameters | {"head": -parameters["head"]}).save(other := tmp_path / "other.npz")
    libero_rig.evaluate("baseline", demo, arguments={"weights": str(other)}, name="baseline", **one)
    (aside,) = folders_after_make()
    assert aside.startswith("demo-until-")
    assert len(libero_rig.read_outcomes(tmp_path / "runs" / aside).rows) == 1


def test_a_gripper_that_hesitates_closes_in_the_end_and_a_sure_one_never():
    def commands(chance_to_close):
        gripper, scores = _Gripper(), np.log([[1 - chance_to_close, 1e-9, chance_to_close]] * 5)
        return [gripper.choose(scores).tolist() for _ in range(100)]

    assert commands(0.2)[:4] == [[-1] * 5] * 3 + [[1] * 5]
    assert commands(0.01) == [[-1] * 5] * 100
    assert commands(0.99) == [[1] * 5] * 100


def test_a_task_that_it_never_saw_is_refused():
    with pytest.raises(InputError, match="was not trained to 'juggle'"):
        resolve_policy("baseline").begin(TaskInfo("libero_spatial", "juggle"))
    with pytest.raises(InputError, match="Did you mean 'weights'"):
        resolve_policy("baseline", arguments={"weight": "mine.npz"})


def test_files_that_are_not_weights_are_refused(tmp_path):
    card, parameters = load_weights(SHIPPED)
    (tmp_path / "cut.npz").write_bytes(SHIPPED.read_bytes()[:100_000])
    (tmp_path / "empty.npz").touch()
    np.savez(tmp_path / "other.npz", values=np.zeros(3))
    np.savez(tmp_path / "pickled.npz", card=np.array([card], object))
    np.savez_compressed(tmp_path / "huge.npz", card=np.zeros(70 * 2**20, np.uint8))
    Weights(card, parameters | {"head": np.zeros((2, 2))}).save(tmp_path / "narrow.npz")
    Weights(msgspec.structs.replace(card, format=3), parameters).save(tmp_path / "newer.npz")
    for path in [*tmp_path.iterdir(), tmp_path / "absent.npz"]:
        with pytest.raises(InputError, match=f"Can't read weights from .*{path.name}"):
            load_weights(path)


def test_larger_frames_are_averaged_down():
    small = np.random.default_rng(0).integers(1, 255, (2, 64, 64, 3), np.uint8)
    large = small.repeat(2, axis=1).repeat(2, axis=2)
    large[:, ::2] += 1
    large[:, 1::2] -= 1
    assert np.array_equal(network.downsample(large), small)
