"""A demonstration with one array or attribute spoiled is either usable or refused in one line."""

import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from libero_rig.errors import InputError
from libero_rig.learning.recordings import find_recordings
from libero_rig.learning.redrawing import repeat
from libero_rig.learning.samples import load_samples
from libero_rig.policies.baseline import network
from libero_rig.suites import CAMERAS, SUITES
from tests.command_line import command
from tests.inputs.damage import read_or_refused
from tests.learning.support import SMALL, TASK, only_file

# From a sound array to what is stored in its place.
SPOILED = {
    "shorter": lambda array: {"data": array[:-1]},
    "one row": lambda array: {"data": array[:1]},
    "empty": lambda array: {"data": array[:0]},
    "narrower": lambda array: {"data": array[..., :-1]},
    "flat": lambda array: {"data": array.ravel()},
    "one number": lambda array: {"data": 1},
    "not numbers": lambda array: {"data": np.full(array.shape, np.nan)},
    "text": lambda array: {"data": np.full(array.shape, b"x")},
    # HDF5 stores no chunk that was never written, so the file stays small.
    "vast": lambda array: {"shape": (10**11, *array.shape[1:]), "dtype": "f8", "chunks": True},
}
ODD_ATTRIBUTES = [0, -1, 3, 2**62, 0.5, np.nan, np.inf, "", "x\ny", "[]", "{}", "<a/>", [1, 2]]
ODD_ATTRIBUTES += ['{"base_pose": {"cm": 1e9}}', '{"language_instruction": 1}']
ARRAYS = ["actions", "states", "intended_actions", "robot_states", "obs/ee_pos", "obs/ee_quat"]
ARRAYS += ["obs/joint_states", "obs/agentview_rgb", "obs/eye_in_hand_rgb"]
ATTRIBUTES = [("data", name) for name in ("obs_every", "suite", "problem_info", "bddl_file_name")]
ATTRIBUTES += [
    ("data/demo_0", name)
    for name in ("model_file", "unsettled_state", "settle_steps", "faults", "noise_seed")
]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "demos"
    command("collect", out=folder, tries=1, every=20, **SMALL)
    return only_file(folder)


def train_on(path):
    card, columns = load_samples([path], CAMERAS)
    assert card.suites and set(card.suites) <= set(SUITES)
    assert all(isinstance(instruction, str) for instruction in card.instructions)
    assert len({len(column) for column in columns.values()}) == 1
    assert all(np.isfinite(column).all() for column in columns.values())
    assert columns["arm"].shape[1:] == (network.ARM_SIZE,)
    assert columns["motions"].shape[1:] == (*columns["grips"].shape[1:], 6) == (20, 6)
    assert columns["hints"].shape[1:] == (network.HINT_SIZE,)
    assert {columns[camera].shape[1:] for camera in CAMERAS} == {(64, 64, 3)}


def replay_from(path):
    recorded = find_recordings([path])[TASK][0].read()
    assert 0 <= recorded.spec.settings.settle_steps <= 1000
    short = {name: getattr(recorded, name)[:2] for name in ("actions", "intended", "states")}
    repeat(recorded._replace(**short), is_same_motion=True)


def use(path):
    for reader in (train_on, replay_from):
        with read_or_refused():
            reader(path)


def test_the_sound_file_is_read(sound):
    train_on(sound)
    replay_from(sound)


@pytest.mark.parametrize("how", [*SPOILED, "missing"])
def test_arrays(sound, tmp_path, how):
    for name in ARRAYS:
        path = shutil.copyfile(sound, tmp_path / "spoiled.hdf5")
        with h5py.File(path, "r+") as file:
            demo = file["data/demo_0"]
            array = demo[name][()]
            del demo[name]
            if how in SPOILED:
                demo.create_dataset(name, **SPOILED[how](array))
        use(path)


@given(st.sampled_from(ATTRIBUTES), st.sampled_from([None, *ODD_ATTRIBUTES]))
def test_attributes(sound, place, value):
    path = shutil.copyfile(sound, sound.with_name("spoiled"))
    with h5py.File(path, "r+") as file:
        attributes = file[place[0]].attrs
        del attributes[place[1]]
        if value is not None:
            attributes[place[1]] = value
    use(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_file_that_was_cut_short_is_refused(sound, tmp_path, share):
    content, path = sound.read_bytes(), tmp_path / "cut.hdf5"
    path.write_bytes(content[: int(share * len(content))])
    for reader in (train_on, replay_from):
        with pytest.raises(InputError, match="whole HDF5 file"):
            reader(path)
