"""Tasks from a user's BDDL file: what they take, how they are stored, and what is refused."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import libero_rig
from benchmarks.pixels import MAX_FRAME_ERROR, MAX_SHARE_FAR_OFF, Difference
from libero_rig import InputError, Report, RunFolder
from libero_rig._support.cache import CACHE_VARIABLE, cache_root
from libero_rig.execution.player import Player
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.resolve import resolve_policy
from libero_rig.run.shards import deal
from libero_rig.spec import EpisodeSpec
from libero_rig.suites import CAMERAS, KNOWN_SUITES, file_suite_name, suite_named
from libero_rig.tasks import assemble, bddl, sampling, scene
from libero_rig.tasks.bddl import libero_task_of, load_bddl, task_file
from libero_rig.tasks.catalog import instruction_of
from libero_rig.tasks.problem import check_problem
from tests.command_line import call, command
from tests.stock import episode_of, play_scripted, stock_with_cameras, wander
from tests.tasks.goals import verdicts_near_the_goal

EXAMPLE = Path(__file__).parents[2] / "examples" / "bowl_on_plate.bddl"
TEXT = EXAMPLE.read_text()
SHORT = {"axis": "table_height", "level": 5, "starts": 2, "max_seconds": 0.2}
# What none of LIBERO's own files has: this room, these things, and these predicates.
UNUSUAL = """
(define (problem LIBERO_Coffee_Table_Manipulation) (:domain robosuite) (:language Lift it, Sam!)
  (:regions
    (left (:target coffee_table) (:ranges ((0.0 -0.31 0.01 -0.3))) (:yaw_rotation ((pi np.pi))))
    (right (:target coffee_table) (:ranges ((0.0 0.3 0.01 0.31))) (:yaw_rotation ((-pi/8 0))))
    (middle (:target coffee_table) (:ranges ((0.1 -0.02 0.14 0.02))) (:rgba (1 0 0 1)))
    (near (:target coffee_table) (:ranges ((-0.2 -0.13 -0.19 -0.12))))
    (far (:target coffee_table) (:ranges ((-0.2 0.12 -0.19 0.13)))))
  (:fixtures coffee_table - coffee_table tall - wooden_cabinet short - short_cabinet
    cold hot - flat_stove)
  (:objects bowl - white_bowl)
  (:init (On tall coffee_table_left) (On short coffee_table_right) (On bowl coffee_table_middle)
    (On cold coffee_table_near) (On hot coffee_table_far) (Turnon hot))
  (:goal (And (Up bowl) (Open tall) (Close short))))
"""


def written(folder, text, name=EXAMPLE.name):
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture
def unbuilt(monkeypatch, tmp_path):
    """Name files without assembling their scenes, and leave no text in the machine's cache."""
    monkeypatch.setattr(scene, "prepare_scenes", lambda _: None)
    monkeypatch.setattr(bddl, "_texts", {})
    monkeypatch.setattr(bddl, "writable_folder", lambda _: tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run of a copy of the example beside one of the benchmark's tasks. The copy is then lost."""
    folder = tmp_path_factory.mktemp("bddl")
    file = written(folder, TEXT)
    command("run", "scripted", out=folder / "run", bddl=file, suite="libero_goal", task=0, **SHORT)
    file.unlink()
    return folder / "run"


def test_the_example_is_an_environment_that_can_be_solved_and_copied():
    env = libero_rig.make(bddl=EXAMPLE, cameras=False)
    seen, _ = env.reset(options={"start": 3})
    assert seen["instruction"] == "put the black bowl on the plate"
    assert len(np.unique(env.episode.rig.scene.starts, axis=0)) == 50
    twin = pickle.loads(pickle.dumps(env))
    for each in (env, twin):
        each.step([0, 0, -1, 0, 0, 0, 1])
    np.testing.assert_array_equal(env.data.qpos, twin.data.qpos)
    solved = libero_rig.evaluate("scripted", bddl=EXAMPLE, axis="nominal", starts=2)
    assert solved.success_rate() == 1 and solved.main_suites == (load_bddl(EXAMPLE)[0],)


def test_it_is_reported_apart_and_resumes(run):
    suite, _ = load_bddl(EXAMPLE)
    report = Report.of(run)
    assert report.outcomes.suites_apart == [suite]
    assert sum(row.episodes for row in report.findings.pooled) == 4
    assert "bowl_on_plate.bddl" in command("report", run)
    assert "4 reused, 0 run" in command("run", "scripted", out=run, bddl=EXAMPLE, **SHORT)


def test_an_export_is_read_without_the_file(run, tmp_path):
    command("export", run, csv=tmp_path / "run.csv")
    np.testing.assert_array_equal(
        *(libero_rig.read_outcomes(source).states for source in (run, tmp_path / "run.csv"))
    )


@pytest.mark.integration
def test_a_merged_folder_is_all_that_another_machine_needs(run, tmp_path):
    command("merge", run, out=tmp_path / "merged")
    for part in cache_root().iterdir():
        own = tmp_path / "cache" / part.name
        own.parent.mkdir(exist_ok=True)
        if part.name == "scenes-1":
            shutil.copytree(part / "libero_goal-0", own / "libero_goal-0")
        elif part.name != bddl.FOLDER:
            own.symlink_to(part)
    elsewhere = {CACHE_VARIABLE: str(tmp_path / "cache")}
    assert not call(
        "report", tmp_path / "merged", html=tmp_path / "p.html", env=elsewhere
    ).returncode
    assert "put the black bowl on the plate" in (tmp_path / "p.html").read_text()
    shutil.rmtree(tmp_path / "cache" / bddl.FOLDER)
    done = call("verify", tmp_path / "merged", workers=1, env=elsewhere)
    assert done.returncode == 0, done
    where = {"suite": load_bddl(EXAMPLE)[0], "size": 16, "out": tmp_path / "a.gif"}
    assert not call("replay", tmp_path / "merged", **where, env=elsewhere).returncode


def test_a_stored_text_with_an_easier_goal_is_refused(run):
    folder = RunFolder(run)
    row = next(row for row in folder.rows() if row.suite.startswith("bddl"))
    setup = json.loads(folder.trace(row).setup)
    for text in (setup["bddl"].replace("bowl_1 plate_1)))", "bowl_1 flat_stove_1)))"), ""):
        assert text != setup["bddl"]
        with pytest.raises(ValueError, match="BDDL text is not that of"):
            EpisodeSpec.from_json(row.key, json.dumps(setup | {"bddl": text}))


def test_a_worker_on_another_machine_is_sent_the_text(unbuilt, tmp_path):
    suite, _ = load_bddl(written(tmp_path, TEXT.replace("put the", "send the")))
    sent = pickle.dumps(Player(resolve_policy("scripted")))
    bddl._texts.clear()
    assert not bddl.can_be_played(suite)
    pickle.loads(sent)
    assert instruction_of(suite, 0) == "send the black bowl on the plate"


def test_an_edit_makes_another_task_and_layout_does_not(unbuilt, tmp_path):
    def named(text):
        return load_bddl(written(tmp_path, text))

    assert named(TEXT) == named("\ufeff; A note.\n" + TEXT.upper().replace("\n", " \r\n\t"))
    assert named(TEXT) != named(TEXT.replace("-0.14", "-0.15")) != named(TEXT.replace("put", "lay"))


@given(st.text(max_size=60), st.booleans())
def test_any_files_name_gives_a_suite_that_tables_keep(stem, has_table):
    name = file_suite_name(stem, has_table, "0123456789abcdef")
    table = libero_rig.Outcomes.from_rows([("p", name, 0, "nominal", 0, 0, 1)])
    assert table.main_suites == (name,) and not suite_named(name).in_benchmark


def test_a_scene_on_the_floor_takes_every_fault_but_the_tables():
    table, floor = (file_suite_name("a", has_table, "0" * 16) for has_table in (True, False))
    axes = [{k.axis for k in Manifest().keys(Selection([s], starts=1))} for s in (table, floor)]
    assert len(axes[0]) == 12 and axes[0] - axes[1] == {"table_height"}
    with pytest.raises(InputError, match="floor has no table"):
        Manifest().keys(Selection([floor], axes=["table_height"]))
    takers = deal(Manifest().keys(Selection([table, floor, "libero_10"], [0], starts=2)), 2)
    assert {(key.suite, shard) for key, shard in takers.items()} >= {(table, 0), (table, 1)}


def test_a_served_model_takes_a_file_unless_its_checkpoint_is_in_doubt():
    def spec(*servers):
        return resolve_policy("openvla-oft", name="n", servers=servers).spec

    files = [file_suite_name(stem, True, "0" * 16) for stem in "ab"]
    goal, long = "libero_goal=127.0.0.1:1", "libero_10=127.0.0.1:2"
    spec("127.0.0.1:1").require_suites([*files, "libero_90"])
    spec(goal).require_suites(files)
    with pytest.raises(InputError, match="only the `server` that is to play it"):
        spec(goal, long).require_suites(files)


def test_liberos_own_files_are_known_by_name_and_text(tmp_path):
    own = task_file("libero_goal", 4)
    assert libero_task_of(shutil.copy(own, tmp_path)) == ("libero_goal", 4)
    assert libero_task_of(written(tmp_path, TEXT, own.name)) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not one .define"),
        (TEXT + TEXT, "not one .define"),
        (TEXT + ")", "never opened"),
        (TEXT.rstrip()[:-1], "never closed"),
        ("(" * 60_000, "never closed"),
        (TEXT * 100, "over 64 KB"),
        (
            TEXT.replace("Kitchen_Tabletop", "Kitchen_Table"),
            "Did you mean 'libero_kitchen_tabletop",
        ),
        (TEXT.replace(":language", ":words"), r"no \(:language"),
        (TEXT.replace("the black", "(the) black"), "plain words"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_problem_gets_one_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"^{tmp_path}/.*{cause}[^\n]*$"):
        libero_rig.make(bddl=written(tmp_path, text))


def test_a_task_is_named_in_one_way(tmp_path):
    for arguments, cause in [
        ({}, "only one"),
        ({"suite": "libero_goal", "bddl": EXAMPLE}, "only one"),
        ({"suite": str(EXAMPLE)}, "Give it as `bddl`"),
        ({"bddl": tmp_path / "absent.bddl"}, "No such file"),
        ({"bddl": EXAMPLE, "task": 1}, "no task 1"),
        ({"suite": file_suite_name("lost", True, "0" * 16)}, "lacks the file"),
    ]:
        with pytest.raises(InputError, match=cause):
            libero_rig.make(**arguments)


GOAL = "(And (On akita_black_bowl_1 plate_1))"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("- plate", "- plates", "type of objects 'plates'. Did you mean 'plate'"),
        ("- plate", "- corn", "lacks its own corn.xml"),
        ("plate_1 - plate", "plate_1 plate_1 - plate", "'plate_1' twice"),
        ("(bowl_region (:target kitchen_table", "(bowl_region (:target desk", "name in its :init"),
        ("table_plate_region", "table_plate", "Did you mean 'kitchen_table_plate_region'"),
        ("(On plate_1 kitchen_table_plate_region)", "(On plate_1)", "two names"),
        ("(On plate_1 kitchen_table_plate_region)", "", "doesn't place plate_1"),
        ("(bowl_region (:target", "(bowl_region (:targets", "region bowl_region ':targets'"),
        ("(bowl_region (:target kitchen_table)", "(bowl_region", "bowl_region has no :target"),
        ("(bowl_region (", "((", "A region is not as in"),
        *(("-0.04", slip, "bowl_region has a wrong range") for slip in ("", "0,1", "nan", "-0.2")),
        ("(:domain robosuite)", "(:domain omnigibson)", "LIBERO can't build it .*domain"),
        ("-0.08))))", "-0.08))) (:yaw_rotation ((exit 0))))", "yaw_rotation can't be 'exit'"),
        ("-0.08))))", "-0.08))) (:yaw_rotation ((9**9**9 0))))", "yaw_rotation can't be"),
        (GOAL, "(And)", "goal is empty"),
        (GOAL, "(Or (Up plate_1) (Up plate_1))", "predicate in its goal 'or'"),
        (GOAL, "(On plate_1 plate_2)", "name in its goal 'plate_2'"),
        (GOAL, "(In akita_black_bowl_1 plate_1)", "Name a region"),
        (GOAL, "(Open flat_stove_1)", "can't check .open flat_stove_1"),
    ],
)
def test_what_libero_would_crash_on_or_ignore_is_named(unbuilt, tmp_path, old, new, cause):
    assert old in TEXT
    task = load_bddl(written(tmp_path, TEXT.replace(old, new)))
    with pytest.raises(InputError, match=cause):
        assemble._assemble(*task, tmp_path)


@pytest.mark.integration
def test_objects_with_no_room_are_not_tried_for_ever(unbuilt, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "FIRST_TRIES", 1)
    crowded = re.sub(r"\(-0.\d+ -?0.1\d.*?\)", "(0 0 0.001 0.001)", TEXT)
    with pytest.raises(InputError, match="no room"):
        assemble._assemble(*load_bddl(written(tmp_path, crowded)), tmp_path)


@pytest.mark.integration
def test_a_bad_file_ends_the_command_in_one_line(tmp_path):
    bad = written(tmp_path, TEXT.replace("- plate", "- plates"))
    done = call("run", "scripted", out=tmp_path / "run", bddl=bad)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "'plates'" in done.stderr
    assert str(tmp_path / EXAMPLE.name) in done.stderr and not (tmp_path / "run").exists()


@pytest.mark.integration
def test_an_unusual_file_matches_stock(tmp_path):
    task = load_bddl(written(tmp_path, UNUSUAL, "unusual.bddl"))
    episode = episode_of(*task, settle_steps=0)
    with stock_with_cameras(*task, image_size=256) as stock:
        assert episode.observe()["instruction"] == stock.env.language_instruction == "lift it, sam!"
        stock.env.reset()
        model = stock.env.sim.model
        model.body_pos[:], model.body_quat[:] = (
            episode.rig.model.body_pos,
            episode.rig.model.body_quat,
        )
        stock.env.set_init_state(episode.rig.scene.starts[0])
        for action in wander(0, 4, upward=0.4):
            theirs = stock.env.step(action)[0]
            episode.step(action)
        assert np.abs(episode.rig.data.qpos - stock.qpos).max() < 1e-9
        # One flame and the red region are too small to show in a whole frame's error.
        gaps = np.abs(theirs["agentview_image"].astype(int) - episode.frame("agentview"))
        assert episode.burner_lit == 0b10 and (gaps.max(axis=2) > 40).sum() < 10
        for camera in CAMERAS:
            difference = Difference.between(episode.frame(camera), theirs[f"{camera}_image"])
            assert (
                difference.mean <= MAX_FRAME_ERROR and difference.share_far_off < MAX_SHARE_FAR_OFF
            )
        verdicts = verdicts_near_the_goal(episode, stock, np.random.default_rng(0))
    assert 10 < sum(verdicts) < len(verdicts) - 10
    # The scripted policy has no skill for part of this goal, which is a plain failure.
    ended = play_scripted(episode_of(*task, max_seconds=1))
    assert not ended.success and not ended.flag


@pytest.mark.integration
def test_none_of_liberos_own_files_is_refused():
    for suite in KNOWN_SUITES.values():
        for task in suite.tasks:
            check_problem(file := task_file(suite.name, task))
            assert bddl.instruction_in(bddl._read(file))
