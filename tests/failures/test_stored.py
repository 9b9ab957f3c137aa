"""Causes in a run folder, in `export` and in `replay`, for new folders and for older ones."""

import csv
import shutil

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import libero_rig
from libero_rig.errors import InputError
from libero_rig.report.video import CAPTION_HEIGHT
from libero_rig.run.folder import RunFolder
from libero_rig.run.trace import Trace
from libero_rig.studies import failures
from tests.command_line import call, command
from tests.run.support import FORMAT_1, contents, edit

FORGET = "UPDATE episodes SET failure = '', progress = NULL, details = ''"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Four episodes that are too short to end well."""
    folder = tmp_path_factory.mktemp("causes") / "run"
    where = {"suite": "libero_spatial", "task": 0, "axis": "table_height", "level": 3, "starts": 2}
    libero_rig.evaluate("scripted", folder, workers=1, max_seconds=0.6, **where)
    return folder


@pytest.fixture
def older(run, tmp_path, own_accounts):
    edit(folder := shutil.copytree(run, tmp_path / "older"), FORGET)
    return folder


def exported(folder, tmp_path, **options):
    done = call("export", folder, csv=tmp_path / "table.csv", **options)
    assert done.returncode == 0, done
    return list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines())), done.stderr


def test_a_run_stores_each_episodes_cause_and_progress(run, tmp_path):
    rows, _ = exported(run, tmp_path)
    assert {(row["failure"], row["failed_on"]) for row in rows} == {
        ("out_of_time", "akita_black_bowl_1")
    }
    assert len(rows) == 4 and all(0 < float(row["progress"]) < 0.25 for row in rows)


def test_a_data_frame_has_the_columns_of_the_export():
    pytest.importorskip("pandas")
    where = {"suite": "libero_goal", "task": 0, "axis": "nominal", "starts": 1, "max_seconds": 0.2}
    frame = libero_rig.evaluate(lambda _: np.zeros(7), workers=1, **where).to_dataframe()
    assert frame["failure"].tolist() == ["never_reached"] and frame["progress"][0] < 0.01


def test_an_older_folder_gets_the_same_by_replay_once_and_is_not_changed(
    run, older, tmp_path, monkeypatch
):
    before = contents(older)
    assert exported(older, tmp_path)[0] == exported(run, tmp_path)[0]
    monkeypatch.setattr(failures, "account_of", None)
    assert exported(older, tmp_path)[0] == exported(run, tmp_path)[0]
    assert contents(older) == before


def test_what_is_not_replayed_is_unknown_and_says_how_to_get_it(older, tmp_path):
    rows, told = exported(older, tmp_path, max_replays=1)
    assert sorted(row["failure"] for row in rows) == ["out_of_time", *["unknown"] * 3]
    assert "3 were stored without" in told and "--max-replays 4" in told


def test_a_changed_trace_gets_no_cause(older, tmp_path):
    edit(older, "UPDATE episodes SET digest = 'other' || start || level")
    rows, told = exported(older, tmp_path, max_replays=4)
    assert {row["failure"] for row in rows} == {"unknown"} and "verify" in told


def test_an_episode_that_ends_otherwise_here_gets_no_cause(run):
    folder = RunFolder(run)
    row = next(folder.rows())
    trace = folder.trace(row)
    assert failures.account_of((row, trace.pack())).failure == "out_of_time"
    assert failures.account_of((row._replace(outcome="success"), trace.pack())) is None
    other = Trace(trace.setup, trace.checkpoint_steps, trace.actions, trace.checkpoints[:, 1:])
    assert failures.account_of((row, other.pack())) is None


def test_a_damaged_cache_is_filled_again(older, tmp_path, own_accounts):
    whole, _ = exported(older, tmp_path)
    (file,) = own_accounts.iterdir()
    file.write_bytes(b"[]\n\xff\n" + file.read_bytes()[:-20])
    assert exported(older, tmp_path)[0] == whole


def test_a_folder_of_the_first_release_gets_its_offsets(tmp_path, own_accounts):
    rows, told = exported(FORMAT_1, tmp_path)
    assert "stored without" not in told and any(row["grasp_z_m"] for row in rows)
    assert all(row["progress"] and bool(row["failure"]) == (row["success"] == "0") for row in rows)


def test_replay_writes_many_videos_and_their_sheet(run, tmp_path):
    command("replay", run, "--twin", axis="table_height", size=32, out=tmp_path / "many")
    names = [f"libero_spatial-task0-table_height-level3-start{start}.mp4" for start in (0, 1)]
    assert sorted(file.name for file in (tmp_path / "many").iterdir()) == [*names, "sheet.jpg"]
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "many" / names[0])[0] == 13 + 20
    with Image.open(tmp_path / "many" / "sheet.jpg") as sheet:
        assert sheet.size == (8 * 32, 4 * 2 * (32 + CAPTION_HEIGHT))


def test_a_contact_sheet_shows_each_episode_from_start_to_end(run, tmp_path):
    command("replay", run, failure="out_of_time", episodes=3, size=32, out=tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"), int)
    strips = sheet.reshape(3, -1, 8, 32, 3)[:, 2 * CAPTION_HEIGHT :]
    assert (np.abs(strips[:, :, 0] - strips[:, :, -1]).mean((1, 2, 3)) > 2).all()


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"out": "a.avi"}, "Can't write '.avi'"),
        ({"out": "a.mp4", "episodes": 2}, "can hold one episode"),
        ({"out": "a.png", "episodes": 0}, "`count` can't be 0"),
        ({"out": "a.png", "failure": "droped"}, "Did you mean 'dropped'"),
        ({"out": "a.png", "failure": "dropped"}, "doesn't hold failure dropped"),
        ({"out": "many", "size": 2}, "no image size 2"),
    ],
)
def test_replay_refuses_in_one_line_and_writes_nothing(run, tmp_path, options, told):
    with pytest.raises(InputError, match=told):
        command("replay", run, **options | {"out": tmp_path / options["out"]})
    assert not any(tmp_path.iterdir())
