import csv
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from libero_rig.errors import InputError
from libero_rig.faults import FAULTS, Ladders, load_ladders
from libero_rig.manifest import Manifest, Selection
from libero_rig.outcomes.sources import read_outcomes
from libero_rig.render.software.renderer import SoftwareRenderer
from libero_rig.spec import EpisodeKey
from libero_rig.studies.audits import lookup, shipped_solvability, shipped_visibility
from libero_rig.studies.audits.evidence import faulted_cells, proofs, successes
from libero_rig.studies.audits.results import (
    Sighting,
    Solvability,
    Trial,
    Visibility,
)
from libero_rig.studies.audits.visibility import count_pixels, targets_of
from tests.command_line import command
from tests.scripted.playing import played
from tests.stock import episode_of

BUILT_IN = load_ladders().table

CAMERA_OF_AXIS = {a: kind.camera for a, kind in FAULTS.items() if kind.camera and kind.scored}


def with_ladder(axis, field, value):
    return Manifest(Ladders(BUILT_IN | {axis: {field: [value] * 5}}))


def test_the_shipped_audits_cover_the_manifest():
    keys = [key for key in Manifest().keys(Selection()) if key.axis != "nominal"]
    solvability, visibility = shipped_solvability(), shipped_visibility()
    for axis in load_ladders().scored_axes:
        assert solvability.ladders[axis] == visibility.ladders[axis] == BUILT_IN[axis]
    assert {(t.cell, t.direction) for t in solvability.trials} == {
        (k.cell, k.start % 8) for k in keys
    }
    assert visibility.episodes == dict.fromkeys(CAMERA_OF_AXIS, 10_000)


def test_the_witness_solved_every_task_in_every_condition():
    trials = shipped_solvability().trials
    assert {t.cell for t in trials if t.start is not None} == {t.cell for t in trials}


def test_no_ladder_blinds_too_many_episodes():
    blind = shipped_visibility().blind()
    assert max(Counter(loss.axis for loss in blind if loss.level == 3).values()) <= 2000 / 4
    assert not [loss for loss in blind if loss.axis == "wrist_camera"]


@pytest.mark.integration
def test_shipped_proofs_still_hold():
    """Contact is chaotic, so another CPU may lose a close one."""
    proofs = [trial for trial in shipped_solvability().trials if trial.start is not None]
    chosen = [proofs[i] for i in np.random.default_rng(0).choice(len(proofs), 10, replace=False)]
    assert sum(played(EpisodeKey(*t.cell, t.start), witness=True).success for t in chosen) >= 9


def test_shipped_pixels_are_what_the_renderer_counts():
    selection = Selection(["libero_10"], [6], levels=[5], starts=8)
    here, shipped = (
        lookup.visibility(Manifest(), selection, again=again, workers=1) for again in (True, False)
    )
    assert [(seen.cell, seen.start, seen.targets) for seen in here.sightings] == [
        (seen.cell, seen.start, seen.targets) for seen in shipped.sightings
    ]
    counts = ([seen.pixels for seen in audit.sightings] for audit in (here, shipped))
    np.testing.assert_allclose(*counts, atol=5)


def test_a_camera_that_faces_away_is_blind_where_the_wrist_cannot_help():
    manifest = with_ladder("camera_orientation", "degrees", 120)
    selection = Selection(["libero_goal"], [7, 8], ["camera_orientation"], [1], starts=2)
    losses = lookup.visibility(manifest, selection, workers=1).losses
    # The knob is behind the hand; the bowl and the plate are under it.
    assert [(loss.task, loss.blind) for loss in losses] == [(7, True)] * 2 + [(8, False)] * 2


def test_an_arm_that_cannot_move_proves_nothing():
    manifest = with_ladder("actuation_gain", "percent", 100)
    selection = Selection(["libero_goal"], [7], ["actuation_gain"], [1], starts=2)
    trials = lookup.solvability(manifest, selection, workers=1).trials
    assert [(trial.direction, trial.start) for trial in trials] == [(0, 0), (1, None)]


@pytest.mark.parametrize("axis", CAMERA_OF_AXIS)
def test_a_camera_fault_changes_no_bit_of_the_witnesss_episode(axis):
    nominal, faulted = (
        played(EpisodeKey("libero_goal", 7, *condition, 3), witness=True).checkpoint()
        for condition in (("nominal", 0), (axis, 5))
    )
    np.testing.assert_array_equal(nominal, faulted)


def test_a_regions_pixels_match_its_projected_area():
    episode = episode_of("libero_goal", 5)
    view, (_, patch) = episode.view("agentview"), targets_of(episode.rig.scene)
    centre = episode.rig.data.site(patch.region.region).xpos
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (patch.region.half_size_m[0] + 0.03)
    corners = np.column_stack([centre[:2] + square, np.full(4, 0.9)])
    local = (corners - view.camera_pose[:3]) @ view.camera_pose[3:].reshape(3, 3)
    x, y = (local[:, :2] / -local[:, 2:]).T * 128 / np.tan(np.radians(view.fov_degrees / 2))
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    # The cream cheese covers a corner of it.
    assert 0.8 * area < count_pixels(patch, view, SoftwareRenderer().segment(view, 256)) < area


@pytest.mark.parametrize(
    ("before", "after", "wrist", "expected"),
    [
        (1000, 200, 0, []),
        (1000, 199, 0, [True]),
        (1000, 199, 32, [False]),
        (100, 31, 31, [True]),
        (31, 0, 0, []),
    ],
)
def test_the_rule_for_losing_sight(before, after, wrist, expected):
    sightings = [
        Sighting("libero_goal", 0, axis, level, 0, ("bowl",), ((pixels,), (wrist,)))
        for axis, level, pixels in (("nominal", 0, before), ("camera_fov", 1, after))
    ]
    assert [loss.blind for loss in Visibility(BUILT_IN, sightings).losses] == expected


def test_a_run_proves_only_the_fault_that_it_met():
    trials = [
        Trial("libero_goal", 0, "actuation_gain", 5, d, 0 if d == 0 else None) for d in range(4)
    ]
    successes = [
        ("libero_goal", 0, "actuation_gain", 5, 15),
        ("libero_goal", 1, "actuation_gain", 5, 2),
    ]
    verdicts = Solvability(BUILT_IN, trials).verdicts(successes)
    assert list(verdicts.values()) == ["witness", "run", "unproven", "run"]


def test_the_command_takes_proof_from_a_table(tmp_path):
    doubt = next(trial for trial in shipped_solvability().trials if trial.start is None)
    episodes, findings = tmp_path / "episodes.csv", tmp_path / "findings.csv"
    row = ",".join(map(str, [*doubt.cell, doubt.direction]))
    episodes.write_text(f"policy,suite,task,axis,level,start,success\nmine,{row},1\n")
    command("audit", "solvability", episodes, "--csv", findings)
    assert f"\n{row},,run\n" in findings.read_text()


def test_a_success_under_the_other_collider_proves_nothing(tmp_path):
    table = tmp_path / "episodes.csv"
    table.write_text("policy,suite,task,axis,level,start,success\nmine,libero_goal,0,jpeg,1,0,1\n")
    usual = read_outcomes(table)
    native = replace(usual, terms={**usual.terms, "collider": {(): "native"}})
    assert proofs(usual, load_ladders()) == [("libero_goal", 0, "jpeg", 1, 0)]
    assert not list(successes(native, faulted_cells(native)))
    with pytest.raises(InputError, match="collider"):
        proofs(native, load_ladders())


def test_the_command_lists_the_blind_episodes(tmp_path):
    printed = command("audit", "visibility", "--level", 5, "--csv", tmp_path / "seen.csv")
    with (tmp_path / "seen.csv").open() as file:
        blind = {tuple(row[:5]) for row in csv.reader(file) if row[-1] == "1"}
    expected = {
        tuple(map(str, [*x.cell, x.start])) for x in shipped_visibility().blind() if x.level == 5
    }
    assert blind == expected and f"{len(blind):,} of 8,000" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["visiblity"], "Did you mean 'visibility'"),
        (["visibility", "--axis", "base_pose"], "Unknown camera axis"),
        (["visibility", "somewhere"], "Leave out the sources"),
        (["solvability", "--axis", "nominal"], "no fault to audit"),
        (["solvability", "--csv", "."], "which is a folder"),
    ],
)
def test_bad_input_gets_one_line(arguments, message):
    with pytest.raises(InputError, match=message):
        command("audit", *arguments)
