import dataclasses
import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from filelock import FileLock

from libero_rig import InputError, RigError
from libero_rig.episode import Episode
from libero_rig.learning.collect import DemoRecipe
from libero_rig.learning.hdf5 import Hdf5Folder
from libero_rig.learning.recordings import find_recordings
from libero_rig.suites import KNOWN_SUITES
from libero_rig.tasks.catalog import task_record
from libero_rig.tasks.scene import load_scene
from libero_rig.tasks.training_starts import BLOCK, prepare_starts, training_start
from tests.command_line import argv, command
from tests.learning.support import SMALL, TASK, demos_in, only_file
from tests.run.support import wait_until
from tests.stock import every_task


@pytest.mark.parametrize(("suite", "task"), every_task([TASK]))
def test_drawn_starts_are_like_the_manifests_and_none_of_them(suite, task):
    prepare_starts([(suite, task)], seed=0, count=BLOCK)
    drawn = [training_start(suite, task, 0, number) for number in range(BLOCK)]
    ours, theirs = np.array([start.state for start in drawn]), load_scene(suite, task).starts
    assert np.abs(ours[:, None] - theirs).max(axis=2).min() > 1e-3
    error = np.hypot(ours.std(axis=0), theirs.std(axis=0)) / np.sqrt(BLOCK)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 5 * error + 1e-4).all()
    assert ours[:, 1:8].std(axis=0) == pytest.approx(theirs[:, 1:8].std(axis=0), rel=0.6)
    for name, poses in task_record(suite, task).fixtures.items():
        assert not {start.fixtures[name] for start in drawn} & set(poses)


def test_each_observation_is_what_preceded_its_action(collected):
    recordings = find_recordings([collected])[TASK]
    assert len(recordings) == 3
    for recording, demo in zip(recordings, demos_in(collected), strict=True):
        setup, actions, *_ = recording.read()
        episode = Episode(
            dataclasses.replace(setup, settings=dataclasses.replace(setup.settings, image_size=64))
        )
        for index, action in enumerate(actions):
            assert np.array_equal(demo["states"][index, 1:10], episode.rig.data.qpos[:9])
            if index % 20 == 0:
                seen = episode.observe()
                assert np.array_equal(demo["agentview_rgb"][index], seen["agentview_image"])
                assert np.array_equal(demo["ee_pos"][index], seen["robot0_eef_pos"])
            episode.step(action)
        assert episode.success


def test_noise_moves_the_arm_and_spares_the_gripper_and_the_labels(collected):
    for demo in demos_in(collected):
        offsets = demo["actions"] - demo["intended_actions"]
        assert 0.2 < offsets[:, :6].any(axis=1).mean() < 0.8
        assert not offsets[:, 6].any()
        assert np.abs(demo["actions"]).max() <= 1


def test_a_killed_then_extended_collection_equals_an_unbroken_one(collected, tmp_path):
    with subprocess.Popen(argv("collect", out=tmp_path, tries=40, **SMALL)) as process:
        wait_until(lambda: Hdf5Folder(tmp_path).has_part(TASK, 0))
        process.kill()
    command("collect", out=tmp_path, tries=1, **SMALL)
    assert len(demos_in(tmp_path)) == 1
    command("collect", out=tmp_path, tries=3, **SMALL)
    np.testing.assert_equal(demos_in(tmp_path), demos_in(collected))


def test_a_finished_collection_is_left_alone(collected):
    before = only_file(collected).stat().st_mtime_ns
    printed = command("collect", out=collected, tries=2, **SMALL)
    assert only_file(collected).stat().st_mtime_ns == before
    assert "3 of 3 tries" in printed


def test_sparse_observations_are_those_of_every_fifth_step(collected, tmp_path):
    command("collect", out=tmp_path, tries=1, every=5, **SMALL)
    (sparse,), full = demos_in(tmp_path), demos_in(collected)[0]
    assert np.array_equal(sparse["actions"], full["actions"])
    assert np.array_equal(sparse["eye_in_hand_rgb"], full["eye_in_hand_rgb"][::5])
    assert np.array_equal(sparse["joint_states"], full["joint_states"][::5])


def test_scatter_moves_objects_and_fixtures_together(collected):
    plain = Episode(find_recordings([collected])[TASK][0].read()[0]).rig
    moved = Episode(DemoRecipe(scatter_cm=3).demonstrate(TASK, 0).spec).rig
    bodies = [plain.model.body(item.body).id for item in plain.scene.description.items.values()]
    shifts_m = (moved.data.xpos - plain.data.xpos)[bodies]
    assert 0.002 < np.abs(shifts_m).max() <= 0.03
    assert np.allclose(shifts_m, [*shifts_m[0, :2], 0], atol=1e-4)


def test_a_camera_fault_changes_the_frames_and_nothing_else(collected, tmp_path):
    command("collect", out=tmp_path, tries=1, axis="camera_position", chance=1, level=5, **SMALL)
    (moved,), nominal = demos_in(tmp_path), demos_in(collected)[0]
    assert list(json.loads(moved["faults"])) == ["camera_position"]
    assert np.array_equal(moved["states"], nominal["states"])
    assert np.array_equal(moved["eye_in_hand_rgb"], nominal["eye_in_hand_rgb"])
    assert (moved["agentview_rgb"] != nominal["agentview_rgb"]).mean() > 0.3


def test_recorded_actions_cant_be_given_a_latency(collected, tmp_path):
    with pytest.raises(InputError, match="inference_latency acts on each query"):
        command("collect", out=tmp_path / "out", replay=collected, axis="inference_latency")
    assert not (tmp_path / "out").exists()


def test_a_demonstration_on_a_rig_files_rig_replays_on_that_rig(tmp_path):
    rig = tmp_path / "lab.toml"
    rig.write_text("[action_frame]\ndegrees = [10, 15]\n[base_pose]\ncm = 2\n")
    command("collect", out=tmp_path / "first", tries=1, rig=rig, **SMALL)
    command("collect", out=tmp_path / "again", replay=tmp_path / "first", image_size=16, workers=1)
    (first,), (again,) = demos_in(tmp_path / "first"), demos_in(tmp_path / "again")
    assert 10 <= json.loads(first["faults"])["action_frame"]["degrees"] <= 15
    assert np.array_equal(first["states"], again["states"])


def test_failures_are_dropped_and_a_task_with_none_left_is_an_error(collected, tmp_path):
    rig = tmp_path / "weak.toml"
    rig.write_text("[actuation_gain]\npercent = -90\n")
    with pytest.raises(RigError, match="No try succeeded on libero_spatial 9"):
        command("collect", out=tmp_path / "out", replay=collected, rig=rig, tries=1, workers=1)
    assert Hdf5Folder(tmp_path / "out").tally(TASK) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": 0.3}, "differs from .* in noise"),
        ({"axis": "camera_fov", "seed": 1}, "in seed and rigs"),
        ({"axis": "camera_pos"}, "Did you mean 'camera_position'"),
        ({"axis": "table_height", "suite": "libero_object"}, "doesn't exist on libero_object"),
        ({"axis": "camera_fov", "chance": 0}, "`chance` can't be 0"),
        ({"axis": "camera_fov", "rig": "lab.toml"}, "Keep one of them"),
        ({"noise": "nan"}, "`noise` can't be nan"),
        ({"scatter": 40}, "`scatter_cm` can't be 40"),
        ({"tries": 0}, "`tries` can't be 0"),
        ({"format": "rlds"}, "hdf5, lerobot"),
        ({"format": "lerobot", "every": 2}, "Leave out `every`"),
        ({"task": 10}, "no task 10"),
        ({"every": -1}, "`every` can't be -1"),
        ({"image_size": 5000}, "no image size 5000"),
        ({"replay": "nowhere"}, "no demonstrations at nowhere"),
        ({"replay": __file__, "noise": 0}, "whole HDF5 file in LIBERO's layout"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(collected, options, message):
    before = only_file(collected).stat().st_mtime_ns
    with pytest.raises(InputError, match=message):
        command("collect", out=collected, **SMALL | options)
    assert only_file(collected).stat().st_mtime_ns == before


def test_a_folder_that_is_somebody_elses_is_refused(collected, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        command("collect", out=tmp_path, **SMALL)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    with FileLock(collected / ".parts" / "lock"), pytest.raises(InputError, match="Another"):
        command("collect", out=collected, **SMALL)


@pytest.mark.parametrize("lost", ["actions", "states"])
def test_a_recording_that_lacks_a_part_is_named(collected, tmp_path, lost):
    copy = shutil.copy(only_file(collected), tmp_path / "cut.hdf5")
    with h5py.File(copy, "r+") as file:
        del file[f"data/demo_0/{lost}"]
    with pytest.raises(InputError, match=f"cut.hdf5.*{lost}"):
        DemoRecipe(recordings=find_recordings([copy])).demonstrate(TASK, 0)


def test_task_names_tell_the_tasks_apart():
    names = [task_record(s.name, task).name for s in KNOWN_SUITES.values() for task in s.tasks]
    assert len(set(names)) == len(names) == 130


def test_an_axis_is_left_out_of_a_suite_that_lacks_it(tmp_path):
    options = SMALL | {"suite": "libero_object", "tries": 1, "every": 50, "level": 1, "chance": 1}
    with pytest.raises(InputError, match="table_height doesn't exist"):
        command("collect", out=tmp_path, axis="table_height", **options)
    command("collect", out=tmp_path, axis=["table_height", "camera_fov"], **options)
    assert list(json.loads(demos_in(tmp_path)[0]["faults"])) == ["camera_fov"]


def test_frames_are_compressed_one_by_one(collected):
    with h5py.File(only_file(collected)) as file:
        frames = file["data/demo_0/obs/agentview_rgb"]
        assert frames.chunks[0] == 1 and frames.id.get_storage_size() < 0.8 * frames.nbytes


def test_a_folder_of_the_first_release_opens_and_resumes(tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "demos")
    (old,), options = demos_in(out), {"image_size": 16, "every": 20, "axis": "camera_fov"}
    # As that release stored a failed try.
    (out / ".parts").mkdir()
    h5py.File(out / ".parts" / "libero_spatial-9-1", "w").close()
    assert "2 of 3 tries" in command("collect", out=out, tries=3, chance=1, **SMALL | options)
    np.testing.assert_equal(demos_in(out)[0], old)
    assert demos_in(out)[1].keys() == old.keys()
    assert "2 of 2" in command("collect", out=tmp_path / "again", replay=out, workers=1, **options)
    with pytest.raises(InputError, match="holds the format 'hdf5'"):
        command("collect", out=out, format="lerobot", **SMALL)
