import json
from pathlib import Path

import numpy as np
import pytest

import libero_rig
from libero_rig.analysis import TaskRates
from libero_rig.analysis.interaction import combination
from libero_rig.faults import FAULTS, load_ladders
from libero_rig.faults.plugins import PLUGINS_VARIABLE
from libero_rig.faults.rigfile import load_rig
from libero_rig.manifest import Manifest
from libero_rig.report import Report
from libero_rig.run.folder import RunFolder
from libero_rig.spec import EpisodeKey
from libero_rig.suites import LEVELS, Suite
from tests.command_line import call
from tests.run.support import policy

EXAMPLES = Path(__file__).parents[2] / "examples" / "rigs"
TINY = {"suite": "libero_object", "task": [0, 1], "starts": 2, "max_seconds": 0.4, "workers": 1}


@pytest.fixture
def write(tmp_path):
    def write(text, name="rig.toml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("axis", load_ladders().table)
def test_one_fault_at_a_ladders_value_is_that_condition(axis, write):
    manifest = Manifest()
    for level in LEVELS:
        sizes = manifest.ladders.magnitudes(axis, level)
        rig = load_rig(write(f"[{axis}]\n" + "".join(f"{k} = {v:g}\n" for k, v in sizes.items())))
        for key in (EpisodeKey("libero_goal", 4, axis, level, start) for start in Suite.starts):
            assert manifest.spec_on(rig, key) == manifest.spec(key)


def final_state(env):
    env.reset(options={"start": 3})
    for _ in range(6):
        seen = env.step([0.5, -0.3, 0.2, 0.1, 0, 0.2, 1])[0]
    return np.concatenate([env.data.qpos, seen["agentview_image"].ravel()])


def test_the_environment_gives_that_conditions_bits(write):
    on_rig = libero_rig.make("libero_goal", 0, rig=write("[actuation_gain]\npercent = 35"))
    by_axis = libero_rig.make("libero_goal", 0, "actuation_gain", 4)
    assert np.array_equal(final_state(on_rig), final_state(by_axis))


def test_order_letter_case_and_line_ends_change_nothing(write):
    tables = ["[camera_position]\ndegrees = 9", "[camera_orientation]\ndegrees = [2, 9]",
              "[action_frame]\ndegrees = 7", "[actuation_gain]\npercent = -20"]  # fmt: skip
    plain = write("\n".join(tables))
    expected, state = load_rig(plain), final_state(libero_rig.make("libero_goal", rig=plain))
    saved = write("\ufeff" + "\n\n".join(reversed(tables)).upper().replace("\n", "\r\n"))
    assert load_rig(saved) == expected
    assert np.array_equal(final_state(libero_rig.make("libero_goal", rig=saved)), state)


def test_ranges_signs_and_directions(write):
    def drawn(text, field):
        rig = load_rig(write(text))
        return [getattr(rig.draw(seed, seed % 8)[0], field) for seed in range(200)]

    rates = drawn("[control_rate]\nhz = [10, 30]", "hz")
    assert 10 <= min(rates) < 11 and 29 < max(rates) <= 30
    assert set(drawn("[table_height]\ncm = 4", "cm")) == {4, -4}
    assert set(drawn("[table_height]\ncm = 4\nsign = '+'", "cm")) == {4}
    assert set(drawn("[table_height]\ncm = 4\nsign = '-'", "cm")) == {-4}
    assert set(drawn("[table_height]\ncm = -4", "cm")) == {-4}
    assert set(drawn("[action_frame]\ndegrees = 4\nabout = [0, 0, 1]", "about")) == {(0, 0, 1)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[wrist_camera]\ncm = 1", "key of wrist_camera 'cm'.*mm"),
        ("[control_rate]\nhz = '15 Hz'", "hz = '15 Hz'"),
        ("[control_rate]\nhz = 0", "hz = 0.*from 1 to 250"),
        ("[control_rate]\nhz = [10, 900]", "hz = 900"),
        ("[control_rate]\nhz = [10, 20, 30]", "hz"),
        ("[control_rate]\nhz = nan", "hz = nan"),
        ("[control_rate]\nhz = 1,5", "line 2"),
        ("[control_rate]", "no size"),
        ("[actuation_latency]\nms = 20", "changes nothing at 20 Hz.*more than 25 ms"),
        ("[actuation_latency]\nms = 40\n[control_rate]\nhz = 10", "more than 50 ms"),
        ("[camera_fov]\npercent = 95", "percent = -95"),
        ("[camera_fov]\npercent = -5\nsign = '+'", "sign"),
        ("[action_frame]\ndegrees = 5\nabout = [0, 0, 0]", "about"),
        ("[camera_postion]\ndegrees = 5", "Did you mean 'camera_position'"),
        ("hz = 15", "not a fault's table"),
        ("plugins = ['absent.py']", "absent.py"),
        ("[table_height]\ncm = 1", "Use libero_spatial or libero_goal"),
    ],
)
def test_a_wrong_key_unit_or_value_is_named(write, text, message):
    with pytest.raises(libero_rig.InputError, match=message) as caught:
        libero_rig.make("libero_object", rig=write(text))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_changes_the_episode(example):
    faulty, nominal = (libero_rig.make("libero_goal", rig=rig) for rig in (example, None))
    assert (final_state(faulty) != final_state(nominal)).any()


def test_a_rig_is_reported_apart_from_the_score(tmp_path, write):
    rig = write("[control_rate]\nhz = 10\n[action_frame]\ndegrees = 25", "<b>=1.toml")
    out = tmp_path / "run"
    rows = libero_rig.evaluate(policy("wander"), out, rig=rig, **TINY).rows
    assert [row.axis for row in rows[:4]] == ["nominal", "together", "action_frame", "control_rate"]
    assert [row.steps for row in rows[:4]] == [8, 4, 8, 4]
    libero_rig.evaluate(policy("wander"), out, axis="action_frame", level=5, **TINY)
    folder = RunFolder(out)
    actions = {(bool(r.variant), r.key[:2], r.start): folder.trace(r).actions.tobytes()
               for r in folder.rows() if r.axis == "action_frame"}  # fmt: skip
    assert all(actions[True, *key[1:]] == actions[False, *key[1:]] for key in actions)

    report = Report.of(out)
    found = json.loads(report.json())
    assert found["counts"][0]["scored"] == 8
    assert found["rigs"][0]["found"]["episodes"] == 4
    assert list(found["rigs"][0]["found"]["alone"]) == ["action_frame", "control_rate"]
    assert "&lt;b&gt;=1" in report.html() and "<b>=1" not in report.html()


@pytest.mark.integration
def test_a_users_fault_runs_unscored_and_is_never_loaded_from_a_folder(tmp_path, write):
    plugin = write((EXAMPLES / "payload.py").read_text(), "payload.py")
    ladders = write("plugins = ['payload.py']\n[payload]\nkg = [0.2, 0.5, 1, 2, 3]")
    options = {"out": tmp_path / "run", "ladders": ladders, "axis": "payload", "level": 5} | TINY
    done = call("run", policy("wander"), **options)
    assert "payload (not scored)" in done.stdout, done.stderr
    assert PLUGINS_VARIABLE in call("report", tmp_path / "run").stderr
    named = {PLUGINS_VARIABLE: str(plugin)}
    assert call("verify", tmp_path / "run", env=named).returncode == 0
    plugin.write_text(plugin.read_text().replace("9.81", "1.62"))
    assert "plugins" in call("run", policy("wander"), **options).stderr
    assert "payload" not in FAULTS


def test_a_users_ladders_carry_its_fault_from_a_run_to_the_page(write):
    write((EXAMPLES / "payload.py").read_text(), "payload.py")
    ladders = write("plugins = ['payload.py']\n[payload]\nkg = [0.2, 0.5, 1, 2, 3]")
    table = libero_rig.evaluate(policy("wander"), ladders=ladders, axis="payload", level=5, **TINY)
    assert "The hand carries a weight" in Report.of(table).html()


def simulated(random, interaction):
    """Tasks differ in how much each fault hurts them, and the two hurt the same tasks."""
    nominal = random.beta(9, 1, (10, 1))
    kept = 1 - random.uniform(0, 0.4, (10, 1)) * np.array([1, 0.8])[:, None, None]
    chances = [nominal, nominal * kept[0] * kept[1] - interaction, *(nominal * kept)]
    nominal, together, a, b = (
        TaskRates.from_episodes(random.random((10, 16)) < c) for c in chances
    )
    return combination(nominal, together, {"a": a, "b": b}).interaction


def test_the_interactions_interval_covers_none_and_finds_a_planted_one():
    random = np.random.default_rng(0)
    assert np.mean([(f := simulated(random, 0)).low <= 0 <= f.high for _ in range(300)]) >= 0.93
    assert np.mean([simulated(random, 0.3).high < 0 for _ in range(100)]) >= 0.9
