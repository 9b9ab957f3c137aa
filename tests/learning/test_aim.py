"""Aiming the rigs at what broke a policy."""

import json

import numpy as np
import pytest

from benchmarks import synthetic
from libero_rig import InputError
from libero_rig.faults import load_ladders
from libero_rig.learning.aim import aim_at
from libero_rig.learning.rigs import AimedRigs
from libero_rig.outcomes import Outcomes
from tests.command_line import command
from tests.learning.support import SMALL, TASK, demos_in

LADDERS = load_ladders()
CONDITIONS = [("nominal", 0)] + [
    (axis, level)
    for axis in ("camera_position", "table_height", "control_rate", "camera_fov")
    for level in range(1, 6)
]


def episodes(succeeds, policy="mine"):
    def fault(axis, level, start):
        return LADDERS.fault(axis, level, start % 8) if level else None

    return [
        (policy, *TASK, axis, level, start, int(succeeds(axis, fault(axis, level, start))))
        for axis, level in CONDITIONS
        for start in range(50)
    ]


def weak(axis, fault):
    """It breaks under a camera that is far off, a table that is lower, and the slowest rate."""
    match axis:
        case "camera_position":
            return fault.degrees < LADDERS.size(axis, 4)
        case "table_height":
            return fault.cm > 0
        case "control_rate":
            return fault.hz > 5
    return True


def test_rigs_are_drawn_over_the_sizes_and_sides_that_broke():
    tasks, targets = aim_at(Outcomes.from_rows(episodes(weak)))
    rigs = [AimedRigs(targets, chance=0.75).draw(seed) for seed in range(600)]
    assert tasks == [TASK] and {len(rig) for rig in rigs} == {0, 1}
    assert list(map(str, targets))[1:] == [
        "control rate from 10 Hz to 5 Hz",
        "table height from 0 to −8 cm",
    ]
    assert np.mean([len(rig) for rig in rigs]) == pytest.approx(0.75, abs=0.06)
    expected = {
        "camera_position": [LADDERS.size("camera_position", level) for level in (3, 5)],
        "table_height": [-abs(LADDERS.size("table_height", 5)), 0],
        "control_rate": [5, 10],
    }
    assert {fault.axis for rig in rigs for fault in rig} == expected.keys()
    for axis, (low, high) in expected.items():
        sizes = [getattr(f, next(iter(f.limits))) for rig in rigs for f in rig if f.axis == axis]
        margin = (high - low) / 10
        assert low <= min(sizes) < low + margin and high - margin < max(sizes) <= high


@pytest.mark.parametrize(
    ("rows", "axes", "message"),
    [
        (episodes(lambda *_: True), [], "No fault is shown to break"),
        (episodes(lambda *_: False), [], "fails even with no fault"),
        ([row for row in episodes(weak) if row[5] == 0], [], "Run more"),
        (episodes(weak), ["camera_fov"], "Give camera_position or control_rate or table_height"),
        (episodes(weak) + episodes(weak, "other"), [], "holds 2 policies"),
    ],
)
def test_a_run_that_gives_nothing_to_aim_at_says_why(rows, axes, message):
    with pytest.raises(InputError, match=message):
        aim_at(Outcomes.from_rows(rows), axes)


def test_the_command_takes_its_tasks_and_faults_from_the_run(tmp_path):
    synthetic.write_table(episodes(weak), tmp_path / "run.csv")
    options = {"aim": tmp_path / "run.csv", "out": tmp_path / "out", "tries": 1, "chance": 1}
    options |= {"axis": "camera_position", "image_size": 16, "every": 50, "workers": 1}
    assert "Aiming at camera position from 15° to 40°." in command("collect", **options)
    (demo,) = demos_in(tmp_path / "out")
    assert list(json.loads(demo["faults"])) == ["camera_position"]
    for other in ({"level": 2}, {"rig": "lab.toml"}):
        with pytest.raises(InputError, match="`aim`"):
            command("collect", **SMALL | options | other)
