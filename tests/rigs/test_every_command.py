"""Each fault that brings its own ladder works in every command. A new one is tested by itself."""

import base64
import json
import re
import tomllib

import h5py
import imageio_ffmpeg
import pytest

from libero_rig.faults import FAULTS, load_ladders
from libero_rig.faults.plugins import PLUGINS_VARIABLE
from libero_rig.faults.rigfile import load_rig
from libero_rig.report.catalogue import fault_details
from libero_rig.report.page import PICTURES
from libero_rig.run.folder import RunFolder
from libero_rig.spec import EpisodeSpec
from tests.command_line import call, command

AXES = [axis for axis, kind in FAULTS.items() if kind.ladder]
# Turning on the stove is the witness's shortest task.
ONE_TASK = {"suite": "libero_goal", "task": 7, "workers": 1}
BRIEF = ONE_TASK | {"starts": 1, "max_seconds": 0.4}
# What it does depends on its frames and its readings, so any fault moves its actions.
WATCHFUL = """
def act(observation):
    shade = observation["agentview_image"].mean() + observation["robot0_eye_in_hand_image"].mean()
    state = observation["robot0_proprio-state"].sum()
    return [[0.5, shade / 1000, state / 100, 0.1 * step, 0, 0, 1] for step in range(2)]

act.image_size = 32
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "watchful.py").write_text(WATCHFUL)
    return f"{tmp_path / 'watchful.py'}:act"


@pytest.mark.integration
@pytest.mark.parametrize("axis", AXES)
def test_it_runs_by_axis_and_in_a_rig_and_is_verified_shown_and_collected(
    axis, policy, tmp_path, in_process
):
    out, rig, page = tmp_path / "run", tmp_path / "late.toml", tmp_path / "page.html"
    sizes = "".join(f"{k} = {v}\n" for k, v in load_ladders().magnitudes(axis, 5).items())
    rig.write_text(f"[{axis}]\n{sizes}from_s = [0.06, 0.1]\nover_s = 0.05")
    command("run", policy, out=out, axis=axis, level=5, **BRIEF)
    command("run", policy, out=out, rig=rig, **BRIEF)
    folder = RunFolder(out)
    ran = {row.axis: folder.trace(row).actions.tolist() for row in folder.rows()}
    assert ran["nominal"] != ran[axis] != ran["together"] != ran["nominal"]
    assert ran["together"][:2] == ran["nominal"][:2]
    assert "Confirmed 3 of 3 episodes: 3 bit for bit" in command("verify", out, workers=1)

    command("replay", out, out=tmp_path / "late.mp4", axis="together", size=32, workers=1)
    assert len(list(imageio_ffmpeg.read_frames(str(tmp_path / "late.mp4")))) > 8
    assert "not scored" in command("report", out, html=page)
    assert base64.b64encode((PICTURES / f"{axis}.jpg").read_bytes()).decode() in page.read_text()

    demos = {"out": tmp_path / "demos", "tries": 1, "image_size": 16, "every": 50}
    command("collect", axis=axis, level=1, chance=1, **demos, **ONE_TASK)
    with h5py.File(next(demos["out"].rglob("*.hdf5"))) as file:
        assert list(json.loads(file["data/demo_0"].attrs["faults"])) == [axis]


@pytest.mark.integration
def test_tolerance_tries_each_at_sizes_of_its_own_and_those_episodes_verify(
    tmp_path, in_process, monkeypatch
):
    # Success takes 3 s of simulation, and only the search is on trial here.
    monkeypatch.setattr("libero_rig.sim.goal.GoalChecker.goal_holds", lambda _: True)
    command("tolerance", "scripted", out=tmp_path, axis=AXES, per_task=2, **BRIEF)
    points = json.loads((tmp_path / "tolerance.json").read_text())["points"]
    assert {point["axis"] for point in points if point["episodes"]} == set(AXES)
    folder = RunFolder(tmp_path)
    for row in (row for row in folder.rows() if row.variant):
        (fault,) = EpisodeSpec.from_json(row.key, folder.trace(row).setup).faults
        assert fault.axis == row.axis and fault != type(fault).directed({}, row.key.direction)
    count = len(list(folder.rows()))
    assert f"Confirmed {count} of {count}" in command("verify", tmp_path, workers=1)


def test_the_bare_command_lists_every_fault_with_its_units_and_levels():
    done, ladders = call(), load_ladders()
    assert done.returncode == 0 and "Evaluate a policy:" in done.stdout
    assert done.stdout.endswith(command("faults"))
    listed = " ".join(done.stdout.replace("±", "").split())
    for axis, kind in FAULTS.items():
        rungs = ladders.by_axis.get(axis, {})
        sizes = (" ".join([k, *(f"{v:g}" for v in rungs.get(k, ()))]) for k in kind.limits)
        assert " ".join([axis, *sizes]) in listed
    details = " ".join(command("faults", *FAULTS).split())
    assert details.count("can't begin or grow") == 3 and "# joints = [1, 1," in details
    assert "Did you mean 'backlash'" in call("faults", "backslash").stderr


@pytest.mark.parametrize("axis", FAULTS)
def test_a_faults_details_are_a_rig_file_with_or_without_the_optional_keys(axis):
    text = fault_details(axis, load_ladders())
    for table in (text, re.sub(r"(?m)^# (?=\w+ = )", "", text)):
        assert [fault.axis for fault in load_rig(tomllib.loads(table)).faults] == [axis]


def test_none_of_them_is_scored_or_runs_unnamed():
    assert len(load_ladders().scored_axes) == 11 and not set(AXES) & set(load_ladders().table)
    assert not any(FAULTS[axis].scored for axis in AXES)


OWN_BACKLASH = """
from dataclasses import dataclass
from libero_rig.faults import Fault

@dataclass(frozen=True)
class Mine(Fault):
    degrees: float = 0.0
    axis, label, limits = "backlash", "{degrees:g}", {"degrees": (0, 90)}

    def apply(self, rig):
        rig.model.dof_damping[:7] += self.degrees
"""


def test_a_users_class_keeps_an_axis_that_a_built_in_one_has_too(policy, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OWN_BACKLASH)
    (tmp_path / "rig.toml").write_text('plugins = ["mine.py"]\n[backlash]\ndegrees = 5')
    command("run", policy, out=tmp_path / "run", rig=tmp_path / "rig.toml", **BRIEF)
    unknown = call("verify", tmp_path / "run", workers=1)
    assert unknown.returncode and PLUGINS_VARIABLE in unknown.stdout + unknown.stderr
    monkeypatch.setenv(PLUGINS_VARIABLE, str(tmp_path / "mine.py"))
    assert "Confirmed 2 of 2 episodes: 2 bit for bit" in command(
        "verify", tmp_path / "run", workers=1
    )
    assert "# 0 to 90" in command("faults", "backlash")
    by_axis = call("run", policy, out=tmp_path / "run", axis="backlash", **BRIEF)
    assert by_axis.returncode and "a class of yours has that axis too" in by_axis.stderr
