"""Causes, offsets and clips in the terminal, the JSON and the page, from real episodes."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest

import libero_rig
from benchmarks import synthetic
from libero_rig import InputError, Report
from libero_rig.failures.account import Details
from libero_rig.report import failure_rows, failures
from tests.command_line import command
from tests.failures.test_stored import FORGET
from tests.report.made import rows
from tests.run.support import contents, edit

WHERE = {"suite": "libero_goal", "task": 7, "workers": 1}


@pytest.fixture(scope="module")
def miswired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("still") / "run"
    brief = {"axis": "actuation_gain", "level": 1, "starts": 4, "max_seconds": 0.2}
    libero_rig.evaluate(lambda _: np.zeros(7), folder, name="still", **WHERE, **brief)
    return folder


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """`scripted` turns the stove on in time, but not on a rig whose arm hardly moves."""
    folder = tmp_path_factory.mktemp("weak")
    (rig := folder / "weak.toml").write_text("[actuation_gain]\npercent = -90")
    libero_rig.evaluate("scripted", folder / "run", rig=rig, starts=8, max_seconds=4.5, **WHERE)
    return folder / "run"


def failures_in(*sources, **options):
    return json.loads(Report.of(*sources, **options).json())["failures"]


def test_a_policy_that_fails_with_no_fault_is_told_how(miswired):
    printed = " ".join(command("report", miswired).split())
    assert re.search(r"With no fault, it never gets to the object in all 4 failures", printed)
    assert re.search(r"Actuation gain, \+\d+% 2 of 2 2 never reached \+0 ", printed)
    assert Report.of(miswired).html().count("<video") == 1


def test_the_json_and_the_tables_keep_the_signs_apart(miswired):
    nominal, plus, minus = failures_in(miswired)
    assert (nominal["axis"], nominal["failures"], nominal["causes"][0]["failures"]) == (
        "nominal",
        4,
        4,
    )
    assert (plus["side"], minus["side"], plus["episodes"], minus["episodes"]) == ("+", "−", 2, 2)
    gap = plus["causes"][0]["rate"]["against_nominal"]
    assert gap["low"] < gap["value"] == 0 < gap["high"]
    assert Report.of(miswired).tables()["failures.csv"].count(b"never_reached") == 3


def test_only_the_episodes_of_a_table_are_counted(miswired, tmp_path):
    folder = shutil.copytree(miswired, tmp_path / "run")
    edit(folder, "UPDATE episodes SET outcome = 'error' WHERE start = 0")
    table = libero_rig.read_outcomes(folder)
    edit(folder, "UPDATE episodes SET outcome = 'failure'")
    assert [entry["episodes"] for entry in failures_in(table)] == [3, 1, 2]
    shutil.rmtree(folder)
    assert failures_in(table) == [] and "Why it fails" not in Report.of(table).html()


def test_an_older_folder_is_replayed_up_to_a_limit(miswired, tmp_path, own_accounts, monkeypatch):
    edit(older := shutil.copytree(miswired, tmp_path / "older"), FORGET)
    before = contents(older)
    monkeypatch.setattr(failure_rows, "REPLAYS", 3)
    for _ in range(2):
        printed = " ".join(command("report", older).split())
        assert "all 3 replayed failures" in printed and "report --max-replays 8" in printed
    assert failures_in(older, max_replays=8) == failures_in(older) == failures_in(miswired)
    assert "--max-replays" not in command("report", older) and contents(older) == before
    with pytest.raises(InputError, match="`max_replays` can't be -1"):
        failures_in(older, max_replays=-1)


def test_a_report_builds_no_scene(miswired, tmp_path, own_accounts, monkeypatch):
    edit(older := shutil.copytree(miswired, tmp_path / "older"), FORGET)
    monkeypatch.setattr("libero_rig.tasks.scene.scene_folder", lambda *_: tmp_path / "absent")
    monkeypatch.setattr("libero_rig.tasks.scene.prepare_scenes", None)
    page = Report.of(older).html()
    assert "4 not replayed" in page and "<video" not in page


@pytest.mark.integration
def test_a_rigs_typical_failure_plays_offline_beside_its_twin(broken, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (file := tmp_path / "page.html").write_text(Report.of(broken).html(), "utf-8")
    assert file.stat().st_size < 1_000_000
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        page.goto(file.as_uri())
        assert "still on its way when time runs out in all 8" in page.inner_text("#answer")
        video = page.locator("#failures video")
        video.evaluate("video => video.play()")
        page.wait_for_function("() => document.querySelector('video').currentTime > 0")
        shape = video.evaluate("video => [video.videoWidth, video.duration]")
        assert shape == [2 * 192, pytest.approx(5.6, abs=0.11)]
        shown = page.text_content("#failures .command code")
    assert "--twin" in shown
    command(*shlex.split(shown)[1:], size=16, out=tmp_path / "again.gif")
    assert (tmp_path / "again.gif").stat().st_size


def test_the_headline_gives_the_offset_of_a_harsher_size_if_its_own_is_in_doubt(tmp_path):
    def episode(task, level, start):
        height_m = {0: 0, 3: 0.03 * (-1) ** task, 5: 0.08}[level]
        details = Details(grasps={"bowl": (0, 0, height_m)}).to_json()
        ending = (
            {"outcome": "failure", "failure": "missed_grasp"} if level else {"outcome": "success"}
        )
        axis, account = (
            "table_height" if level else "nominal",
            {"progress": 0.2, "details": details},
        )
        return "p", "libero_goal", task, axis, level, start, ending | account

    episodes = [episode(task, level, 1) for task in range(10) for level in (0, 3, 5)]
    printed = " ".join(command("report", synthetic.write_run(episodes, tmp_path)).split())
    assert (
        "in all 10 failures. At −8 cm, the fingers close 8.0 cm too high (8.0 to 8.0)." in printed
    )


@pytest.mark.integration
def test_workers_give_the_causes_that_one_process_does(tmp_path, monkeypatch):
    wins = {("base_pose", 3): 2, ("table_height", 5): 5}
    episodes = (synthetic.with_accounts(rows(wins, policy=name)) for name in "abc")
    runs = [synthetic.write_run(own, tmp_path / own[0][0]) for own in episodes]
    alone = Report.of(*runs).json()
    monkeypatch.setattr(failures, "LARGE_RUN", 1)
    monkeypatch.setattr(failures, "usable_cores", lambda: 2)
    monkeypatch.delattr(failures, "breakdown")
    assert Report.of(*runs).json() == alone
