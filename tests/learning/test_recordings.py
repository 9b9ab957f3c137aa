"""Users' own demonstrations, in the forms that they have them."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest

from libero_rig import InputError, RigError
from libero_rig.faults import FAULTS
from libero_rig.learning.collect import DemoRecipe
from libero_rig.learning.demos import replay
from libero_rig.learning.layout import demo_files
from libero_rig.learning.recordings import find_recordings
from libero_rig.learning.redrawing import changes_motion, redraw
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.scene import load_scene
from tests.command_line import command
from tests.learning.support import TASK, demos_in, only_file
from tests.stock import IDLE, stock_with_cameras

FRAMES = {"agentview_rgb": "agentview_image", "eye_in_hand_rgb": "robot0_eye_in_hand_image"}


def difference(ours, theirs):
    """The largest of the frames' mean differences, out of 255."""
    return np.abs(np.array(ours, float) - theirs).mean(axis=(1, 2, 3)).max()


def stripped(collected, folder, rows=slice(None)):
    """One demonstration with no attributes, under a number that leaves a gap."""
    folder.mkdir()
    path = folder / only_file(collected).name
    with h5py.File(only_file(collected)) as old, h5py.File(path, "w") as new:
        for key in ("actions", "states", *(f"obs/{key}" for key in FRAMES)):
            new[f"data/demo_3/{key}"] = old[f"data/demo_0/{key}"][rows]
    return path


def rig_file(folder, text):
    (folder / "rig.toml").write_text(text)
    return folder / "rig.toml"


def test_only_faults_of_cameras_and_readings_leave_the_motion_alone():
    still = {axis for axis, kind in FAULTS.items() if not changes_motion(kind())}
    assert still == {
        *("camera_orientation", "camera_position", "camera_shift", "camera_fov", "wrist_camera"),
        *("lens_distortion", "defocus", "motion_blur", "exposure", "sensor_noise", "jpeg"),
        *("white_balance", "camera_delay", "dropped_frames", "proprio_noise"),
    }


def test_our_own_files_come_back_bit_for_bit_at_size_zero(collected, tmp_path):
    rig, out = rig_file(tmp_path, "[camera_position]\ndegrees = 0"), tmp_path / "out"
    command("collect", out=out, replay=collected, rig=rig, tries=1, image_size=64, workers=1)
    (again,), first = demos_in(out), demos_in(collected)[0]
    for key in (*FRAMES, "states", "actions", "intended_actions", "ee_states", "joint_velocities"):
        assert np.array_equal(again[key], first[key]), key


def test_drawing_from_states_agrees_with_simulating_under_faults_that_look_back(collected):
    recorded = find_recordings([collected])[TASK][0].read()
    faults = (
        FAULTS["camera_delay"](120),
        FAULTS["motion_blur"](40),
        FAULTS["camera_position"](20, from_s=1, over_s=1),
    )
    settings = replace(recorded.spec.settings, image_size=32)
    spec = replace(recorded.spec, faults=faults, settings=settings)
    drawn, simulated = redraw(recorded._replace(spec=spec)), replay(spec, *recorded[1:3])
    for key in (*FRAMES.values(), "robot0_eef_pos", "robot0_eef_quat", "robot0_joint_pos"):
        ours, true = ([s.observation[key] for s in demo.steps[::9]] for demo in (drawn, simulated))
        if key.endswith("image"):
            assert difference(ours, true) < 0.25
        else:
            assert np.abs(np.subtract(ours, true)).max() < 2e-4


def test_a_camera_fault_keeps_a_demonstration_that_no_replay_can(collected, tmp_path):
    path = stripped(collected, tmp_path / "mine", rows=slice(None, None, 6))
    options = {"replay": path, "chance": 1, "level": 5, "image_size": 16, "workers": 1}
    command("collect", out=tmp_path / "out", axis=["camera_fov", "jpeg"], **options)
    (demo,) = demos_in(tmp_path / "out")
    assert list(json.loads(demo["faults"])) == ["camera_fov", "jpeg"]
    assert np.array_equal(demo["states"], demos_in(collected)[0]["states"][::6])
    with pytest.raises(RigError, match="No try succeeded"):
        command("collect", out=tmp_path / "moved", axis="actuation_gain", **options)


def test_a_recorded_fault_of_the_motion_stays_under_a_camera_fault(tmp_path):
    small = {"image_size": 16, "every": 50, "workers": 1}
    rig = rig_file(tmp_path, "[table_height]\ncm = 2\n[camera_fov]\npercent = 10")
    command("collect", out=tmp_path / "a", rig=rig, suite=TASK[0], task=TASK[1], tries=1, **small)
    command("collect", out=tmp_path / "b", replay=tmp_path / "a", axis="jpeg", chance=1, **small)
    (first,), (again,) = demos_in(tmp_path / "a"), demos_in(tmp_path / "b")
    assert list(json.loads(again["faults"])) == ["table_height", "jpeg"]
    assert np.array_equal(again["states"], first["states"])


def test_frames_that_cant_show_the_furniture_are_refused(collected, tmp_path):
    path = stripped(collected, tmp_path / "mine", rows=slice(2))
    with h5py.File(path, "r+") as file:
        frames = file["data/demo_3/obs/agentview_rgb"]
        frames[:] = frames[()][:, ::-1, ::-1]
    with pytest.raises(InputError, match="doesn't say where its furniture stood"):
        find_recordings([path])[TASK][0].read()


def test_a_download_is_read_as_it_unpacks(collected, tmp_path):
    task = ("libero_90", 46)
    (elsewhere := tmp_path / "disk" / "libero_90").mkdir(parents=True)
    with h5py.File(elsewhere / f"{task_record(*task).name}_demo.hdf5", "w") as file:
        file["data/demo_0/states"] = load_scene(*task).starts[:1].repeat(2, axis=0)
        file["data/demo_0/actions"] = np.zeros((2, 7))
        file["data/demo_0"].attrs["model_file"] = "<mujoco/>"
        file["data"].attrs["bddl_file_name"] = "chiliocosm/bddl_files/an_earlier_name.bddl"
    download = shutil.copytree(only_file(collected).parent, tmp_path / "datasets" / TASK[0]).parent
    (download / "libero_90").symlink_to(elsewhere)
    for stray in (".cache/x.hdf5", "__MACOSX/._x.hdf5", "libero_100.zip"):
        (download / stray).parent.mkdir(exist_ok=True)
        (download / stray).touch()
    out = tmp_path / "out"
    command("collect", out=out, replay=download, tries=1, image_size=16, every=50, workers=1)
    assert sorted(path.parent.name for path in out.rglob("*.hdf5")) == ["libero_90", TASK[0]]


def test_a_folders_files_are_found_under_either_suffix_in_any_case(tmp_path):
    for name in ("a.hdf5", "b.h5", "c.HDF5", "d.json", ".e.h5"):
        (tmp_path / name).touch()
    assert [file.stem for file in demo_files([tmp_path])] == ["a", "b", "c"]


def test_a_file_of_no_known_task_is_named(collected, tmp_path):
    path = stripped(collected, tmp_path / "mine", rows=slice(2)).rename(tmp_path / "mine.hdf5")
    with pytest.raises(InputError, match=r"mine\.hdf5 is of none of LIBERO's 130 tasks"):
        find_recordings([path])


@pytest.mark.integration
def test_what_stock_regenerated_is_drawn_as_stock_drew_it(collected, tmp_path):
    """The file is made in OpenVLA's way, but of a few steps, since stock is slow."""
    source, path = demos_in(collected)[0], tmp_path / only_file(collected).name
    first, actions, states, seen = source["unsettled_state"], source["actions"][:14], [], []
    with stock_with_cameras(*TASK, 128) as stock:
        observation = stock.begin(77, state=first, settle=False)
        for index, action in enumerate([IDLE] * 10 + list(actions)):
            if index >= 10:
                states.append(stock.env.get_sim_state())
                seen.append(dict(observation))
            observation = stock.env.step(action)[0]
        model, bodies = stock.env.sim.model, stock.env.env.obj_body_id
        places = {name: model.body_pos[bodies[name]].copy() for name in stock.env.env.fixtures_dict}
    with h5py.File(path, "w") as file:
        file["data/demo_1/actions"], file["data/demo_1/states"] = actions, [first, *states[1:]]
        for key, name in FRAMES.items():
            file[f"data/demo_1/obs/{key}"] = [observation[name] for observation in seen]

    demo = DemoRecipe(recordings=find_recordings([path])).demonstrate(TASK, 0)
    for name, place in places.items():
        assert np.abs(demo.spec.fixtures[name][:3] - place).max() < 1e-3
    for name in (*FRAMES.values(), "robot0_eef_pos"):
        ours, theirs = [s.observation[name] for s in demo.steps], [o[name] for o in seen]
        if name.endswith("image"):
            assert difference(ours, theirs) < 0.5
        else:
            assert np.abs(np.subtract(ours, theirs)).max() < 1e-4
