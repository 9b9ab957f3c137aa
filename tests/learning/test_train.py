import importlib.util
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest

from libero_rig import InputError, RigError
from libero_rig.episode import Episode
from libero_rig.learning.recordings import find_recordings
from libero_rig.learning.samples import HINT_UNIT_M, SETTLING_STEPS, load_samples
from libero_rig.policies.baseline import BaselinePolicy, network
from libero_rig.policies.baseline.poses import absolute_motions
from libero_rig.policies.baseline.weights import ModelCard, load_weights
from libero_rig.suites import CAMERAS
from tests.command_line import command
from tests.learning.support import SMALL, TASK, demos_in, only_file

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")


def test_samples_pair_a_frame_with_the_undisturbed_actions_that_follow(collected):
    (card, columns), demos = load_samples([collected], CAMERAS), demos_in(collected)
    assert (card.suites, card.image_size) == ((TASK[0],), 64)
    assert {len(column) for column in columns.values()} == {sum(len(d["actions"]) for d in demos)}
    row, demo = len(demos[0]["actions"]) + 12, demos[1]
    assert np.array_equal(columns["agentview"][row], demo["agentview_rgb"][12])
    assert np.allclose(columns["motions"][row], demo["intended_actions"][12:32, :6])
    assert np.array_equal(columns["grips"][row] - 1, demo["intended_actions"][12:32, 6])
    last_open = np.argmax(demo["actions"][:, 6] > 0) - 1
    way_m = demo["ee_pos"][last_open + SETTLING_STEPS] - demo["ee_pos"][12]
    assert np.allclose(columns["hints"][row] * HINT_UNIT_M, way_m)
    assert columns["repeats"][row - 12 + last_open] > columns["repeats"][row] == 1


def test_absolute_targets_move_the_arm_as_the_deltas_did(tmp_path):
    command("collect", out=tmp_path, tries=1, **SMALL | {"noise": 0})
    card, columns = load_samples([tmp_path], (), absolute=True)
    spec = find_recordings([tmp_path])[TASK][0].read().spec
    episode = Episode(replace(spec, settings=replace(spec.settings, absolute=True)))
    motions = absolute_motions(columns["motions"][:, 0], card.origin_m)
    actions, gaps_m = np.column_stack([motions, columns["grips"][:, 0] - 1]), []
    for action, position_m in zip(actions, demos_in(tmp_path)[0]["ee_pos"], strict=True):
        gaps_m.append(np.abs(episode.observe()["robot0_eef_pos"] - position_m).max())
        episode.step(action)
    assert episode.success
    assert max(gaps_m) < 0.005
    assert np.abs(columns["motions"][..., :3].mean(axis=(0, 1))).max() < 1e-3


def test_liberos_own_files_are_sent_through_a_replay(tmp_path):
    with h5py.File(tmp_path / "theirs.hdf5", "w") as file:
        file.create_group("data/demo_0")
    with pytest.raises(InputError, match="collect --replay"):
        load_samples([tmp_path], CAMERAS)


def test_a_file_that_was_saved_again_is_read_alike_or_refused(collected, tmp_path):
    copy = shutil.copyfile(only_file(collected), tmp_path / "copy.hdf5")
    with h5py.File(copy, "r+") as file:
        file["data"].attrs["suite"] = np.bytes_(file["data"].attrs["suite"])
    assert load_samples([copy], CAMERAS).card == load_samples([collected], CAMERAS).card
    with h5py.File(copy, "r+") as file:
        seen = file["data/demo_0/obs"]
        seen["agentview_rgb"] = seen.pop("agentview_rgb")[()] / 255
    with pytest.raises(InputError, match="agentview_rgb is float64"):
        load_samples([copy], CAMERAS)
    with h5py.File(copy, "r+") as file:
        file.create_group("data/demo_9")
    with pytest.raises(InputError, match="demo_9 has no actions"):
        load_samples([copy], CAMERAS)


def test_without_torch_the_extra_is_named(collected, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(RigError, match=r"libero-rig\[train\]"):
        command("train", collected, out=tmp_path / "mine.npz")


@pytest.mark.integration
@needs_torch
def test_numpy_computes_what_torch_trained():
    import torch

    from libero_rig.learning.train import TORCH

    rng, layers = np.random.default_rng(0), ModelCard((), tuple("abc"), CAMERAS, 64).architecture
    parameters = {k: rng.normal(0, np.prod(s[:-1]) ** -0.5, s) for k, s in layers.shapes().items()}
    inputs = {camera: rng.uniform(0, 255, (2, 64, 64, 3)) for camera in CAMERAS}
    inputs |= {"arm": rng.normal(size=(2, network.ARM_SIZE)), "instruction": np.array([2, 0])}
    ours = layers.forward(parameters, network.NUMPY, inputs)
    parameters, inputs = ({k: torch.tensor(v) for k, v in d.items()} for d in (parameters, inputs))
    for our, their in zip(ours, layers.forward(parameters, TORCH, inputs), strict=True):
        assert np.abs(our).mean() > 0.1
        assert np.allclose(our, their.numpy())


@pytest.mark.integration
@needs_torch
@pytest.mark.parametrize("options", [["--no-cameras", "--absolute"], ["--no-state"]])
def test_training_fits_the_demonstrations_from_the_inputs_that_it_is_allowed(
    collected, tmp_path, options
):
    out, is_blind = tmp_path / "new" / "mine.npz", "--no-cameras" in options
    command("train", collected, *options, out=out, steps=140)
    assert list(out.parent.iterdir()) == [out]
    card, parameters = load_weights(out)
    assert card.cameras == (() if is_blind else CAMERAS)
    columns = load_samples([collected], card.cameras, absolute=is_blind).columns
    inputs = {camera: columns[camera].astype(np.float32) for camera in card.cameras}
    inputs |= {key: columns[key] for key in ["instruction", *["arm"] * is_blind]}
    fit, motions = card.architecture.forward(parameters, network.NUMPY, inputs), columns["motions"]
    error, spread = np.abs(fit.motions - motions), np.abs(motions - np.median(motions, 0))
    assert error.mean() < 0.6 * spread.mean()
    assert np.mean(fit.grips.argmax(-1) == columns["grips"]) > 0.9
    spec = BaselinePolicy.from_arguments({"weights": str(out)}).spec
    assert (spec.name, spec.absolute) == ("mine", is_blind)


@pytest.mark.integration
@needs_torch
def test_a_stopped_training_resumes_to_the_same_bits(collected, tmp_path, monkeypatch):
    from libero_rig.learning import train

    taken, learn = [], train._Trainer.learn

    def learn_until_stopped(trainer, step):
        taken.append(step)
        if taken == [0, 1, 2]:
            raise RigError("stopped")
        return learn(trainer, step)

    monkeypatch.setattr(train, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(train._Trainer, "learn", learn_until_stopped)
    out, unfinished = tmp_path / "mine.npz", tmp_path / "mine.npz.unfinished"
    with pytest.raises(RigError, match="stopped"):
        command("train", collected, out=out, steps=4)
    saved = unfinished.read_bytes()

    for other in (["--seed", "1"], ["--absolute"], ["--no-state"]):
        with pytest.raises(InputError, match=r"of other demonstrations or options.*remove it"):
            command("train", collected, *other, out=out, steps=4)
    with h5py.File(changed := shutil.copy(only_file(collected), tmp_path), "r+") as file:
        file["data/demo_1/obs/agentview_rgb"][3] = 0
    with pytest.raises(InputError, match="of other demonstrations or options"):
        command("train", changed, out=out, steps=4)
    assert unfinished.read_bytes() == saved
    unfinished.write_bytes(saved[: len(saved) // 2])
    with pytest.raises(InputError, match=r"Can't resume from .*unfinished"):
        command("train", collected, out=out, steps=4)

    unfinished.write_bytes(saved)
    command("train", collected, out=out, steps=4)
    assert taken == [0, 1, 2, 2, 3]
    assert not unfinished.exists()
    command("train", collected, out=tmp_path / "unbroken.npz", steps=4)
    assert out.read_bytes() == (tmp_path / "unbroken.npz").read_bytes()


def test_a_policy_with_no_input_is_refused(collected, tmp_path):
    with pytest.raises(InputError, match="needs an input"):
        command("train", collected, "--no-cameras", "--no-state", out=tmp_path / "mine.npz")


@pytest.mark.integration
@needs_torch
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": __file__}, "exists"),
        ({"steps": 0}, "no count of steps 0"),
        ({"device": "abacus"}, "Can't train on 'abacus'"),
    ],
)
def test_bad_options_are_refused_before_training(collected, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        command("train", collected, **{"out": tmp_path / "mine.npz"} | options)
