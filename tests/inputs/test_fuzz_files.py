"""A damaged file is either read into something usable or refused in one line."""

import io
import json
import shutil
import sqlite3
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import libero_rig
from benchmarks.synthetic import with_accounts, write_run
from libero_rig import Report
from libero_rig.faults import load_ladders
from libero_rig.faults.ladders import BUILT_IN
from libero_rig.faults.rigfile import load_rig
from libero_rig.faults.scale import scales_of
from libero_rig.manifest import Selection
from libero_rig.outcomes.sources import read_outcomes
from libero_rig.policies.baseline import SHIPPED
from libero_rig.policies.baseline.weights import load_weights
from libero_rig.policies.served.policy import from_profile
from libero_rig.policies.served.profile import FOLDER
from libero_rig.run.export import export_csv
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.tasks import bddl, scene
from tests.inputs.damage import ODD_VALUES, altered, read_or_refused, spliced
from tests.report.made import printed, rows
from tests.report.test_result_files import OURS, lerobot, vla_eval
from tests.run.support import FORMAT_1, edit, exported

EXAMPLES = Path(__file__).parents[2] / "examples"
RIG = b"""
[table_height]
cm = [1, 4]
sign = "+"
[wrist_camera]
mm = 5
along = [1, 0, 0]
[base_pose]
degrees = 3
heading_degrees = 90
clockwise = true
"""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture(scope="module")
def observation():
    return dict(libero_rig.make("libero_10", 5, image_size=16).reset(options={"start": 0})[0])


def damaged_toml(*contents):
    def as_toml(value):
        if isinstance(value, dict):
            return f"{{{', '.join(f'{json.dumps(k)} = {as_toml(v)}' for k, v in value.items())}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(as_toml, value))}]"
        return repr(value) if isinstance(value, float) else json.dumps(value)

    def as_file(tables):
        return "\n".join(f"{key} = {as_toml(value)}" for key, value in tables.items()).encode()

    return st.one_of(
        spliced(content) | altered(tomllib.loads(content.decode())).map(as_file)
        for content in contents
    )


def saved(path, content):
    path.write_bytes(content)
    return path


@given(damaged_toml(RIG, (EXAMPLES / "rigs" / "reassembled.toml").read_bytes()))
def test_rig_files(scratch, content):
    with read_or_refused():
        rig = load_rig(saved(scratch / "rig.toml", content))
        stored = msgspec.json.encode([rig.draw(7, direction) for direction in (0, 1)])
        assert rig.faults and b"null" not in stored


@given(damaged_toml(BUILT_IN.read_bytes()))
def test_ladders(scratch, content):
    with read_or_refused():
        ladders = load_ladders(saved(scratch / "ladders.toml", content))
        for axis in ladders.table:
            assert ladders.label(axis, 5)
            assert all(scale.fault(scale.sizes[-1], 0) for scale in scales_of(axis, ladders))


@given(damaged_toml(*((FOLDER / f"{n}.toml").read_bytes() for n in ("pi05", "xvla", "oft-plus"))))
def test_profiles(scratch, observation, content):
    path = saved(scratch / "profile.toml", content)
    with read_or_refused():
        source = from_profile(str(path), "name", ["127.0.0.1:1"], {}, 0.0)
        assert source.spec.suites
        source.shown(observation)


@given(spliced("".join(exported(FORMAT_1).splitlines(keepends=True)[:4]).encode()))
def test_tables(scratch, content):
    with read_or_refused():
        assert read_outcomes(saved(scratch / "table.csv", content)).scored.any()


RESULTS = lerobot(), vla_eval(episodes=2, crashed=[(4, 1)]), vla_eval(episodes=2, benchmark=OURS)


def damaged_json(document):
    def as_file(value):
        return json.dumps(value).encode()

    return spliced(as_file(document)) | altered(document).map(as_file)


@given(st.one_of(map(damaged_json, RESULTS)))
def test_other_harnesses_results(scratch, content):
    with read_or_refused():
        assert read_outcomes(saved(scratch / "result.json", content)).scored.any()


@given(spliced((EXAMPLES / "bowl_on_plate.bddl").read_bytes()))
def test_bddl_files_up_to_their_assembly(scratch, content):
    with read_or_refused(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene, "prepare_scenes", lambda _: None)
        patch.setattr(bddl, "_texts", {})
        patch.setattr(bddl, "writable_folder", lambda _: scratch)
        suite, _ = bddl.load_bddl(saved(scratch / "task.bddl", content))
        assert bddl.instruction_in(bddl.text_of(suite))


def read_whole(folder):
    run = RunFolder(folder)
    assert export_csv(run, io.StringIO()) <= len(list(run.rows()))
    run.missing()
    read_outcomes(folder)
    for row in run.rows():
        assert run.trace(row).actions.shape[1] == 7


@given(damaged_json(json.loads((FORMAT_1 / "run.json").read_bytes())))
def test_a_runs_header(scratch, content):
    folder = shutil.copytree(FORMAT_1, scratch / "header", dirs_exist_ok=True)
    saved(folder / "run.json", content)
    with read_or_refused():
        read_whole(folder)


@given(spliced((FORMAT_1 / "shard-0-of-1.sqlite").read_bytes()))
def test_a_runs_database(scratch, content):
    folder = shutil.copytree(FORMAT_1, scratch / "database", dirs_exist_ok=True)
    saved(folder / "shard-0-of-1.sqlite", content)
    with read_or_refused():
        read_whole(folder)


DETAILS = {"failed_on": "bowl", "in_air": True, "grasps": {"bowl": [0.01, 0.02, None]}}
CELLS = st.sampled_from([None, b"\xff", *(v for v in ODD_VALUES if not isinstance(v, list | dict))])


@pytest.fixture(scope="module")
def explained(scratch):
    episodes = with_accounts(rows({("base_pose", 3): 0}, starts=4, tasks=2))
    return write_run(episodes, scratch / "explained", Selection(["libero_goal"], [0]))


@settings(max_examples=settings().max_examples // 4)
@given(
    st.tuples(st.sampled_from(Row._fields), CELLS)
    | st.tuples(st.just("details"), altered(DETAILS).map(json.dumps)),
    st.sampled_from([0, 3]),
)
def test_the_cells_of_a_runs_episodes(scratch, explained, change, level):
    folder = shutil.copytree(explained, scratch / "cells", dirs_exist_ok=True)
    column, value = change
    # A key's column takes no NULL, and must stay unique.
    with suppress(sqlite3.IntegrityError):
        edit(folder, f"UPDATE episodes SET {column} = ? WHERE level = ? AND start", value, level)
    with read_or_refused():
        export_csv(RunFolder(folder), io.StringIO())
    with read_or_refused():
        report = Report.of(folder, max_replays=0)
        assert json.loads(report.json())["answers"] and printed(report) and report.html()


WEIGHTS = SHIPPED.read_bytes()
# The first holds the card, and the last the archive's index.
ENDS = 2000


@given(st.booleans(), st.data())
def test_weights(scratch, at_head, data):
    part = data.draw(spliced(WEIGHTS[:ENDS] if at_head else WEIGHTS[-ENDS:]))
    content = part + WEIGHTS[ENDS:] if at_head else WEIGHTS[:-ENDS] + part
    with read_or_refused():
        assert load_weights(saved(scratch / "weights.npz", content)).card.instructions
