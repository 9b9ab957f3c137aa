import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from libero_rig.analysis import TaskRates
from libero_rig.errors import InputError
from libero_rig.execution.plan import Plan, Resources
from libero_rig.faults import load_ladders
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.play import paced
from libero_rig.policies.resolve import resolve_policy
from libero_rig.policies.scripted import ScriptedPolicy
from libero_rig.report.diagnostics import write_up
from libero_rig.run.folder import RunFolder
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.studies.diagnostics import Subject, diagnose
from libero_rig.studies.diagnostics.control_rate import (
    AS_SCORED,
    SAME_INTERVAL,
    SAME_STEPS,
    ControlRateDiagnosis,
    Motion,
    top_speed_m_s,
    travel_m,
)
from libero_rig.studies.diagnostics.first_action import SIGNIFICANCE, judge_dependence
from libero_rig.studies.diagnostics.unscored import SweepDiagnosis
from tests.command_line import command
from tests.policies import servers
from tests.studies.built import Blinkered, Dawdler, Privileged, by_sight, by_state

ONE_WORKER = Resources(workers=1)
FIVE_HZ = 4
# Short tasks, and enough of them for an interval to exclude zero.
SHORT = Selection(["libero_goal"], [0, 1, 7, 8], levels=[FIVE_HZ], starts=2)


def first_action(policy):
    selection = Selection(["libero_goal"], [1, 7], levels=[3, 5], starts=10)
    return diagnose("first-action", Subject(resolve_policy(policy, name="built"), selection))


def first_harmful(kind, witness):
    selection = Selection(["libero_object"], range(8), levels=[5], starts=1)
    subject = Subject(ScriptedPolicy(witness), selection, Plan(resources=ONE_WORKER))
    diagnosis = diagnose(kind, subject)
    print(*diagnosis.reading)
    return diagnosis.findings["first_harmful_level"]


def sampling(policy):
    rng = np.random.default_rng(0)
    return lambda observation: policy(observation) + rng.normal(0, 0.01, 7)


@pytest.mark.parametrize(
    ("policy", "verdict", "is_random"),
    [
        (by_sight, "ignores", False),
        (by_state, "reads", False),
        (sampling(by_sight), "not_shown", True),
        (sampling(by_state), "reads", True),
    ],
)
def test_first_action_tells_who_reads_state(policy, verdict, is_random):
    findings = first_action(policy).findings
    assert (findings["verdict"], findings["is_random"]) == (verdict, is_random)


def test_one_start_gives_a_change_and_no_interval():
    selection = Selection(["libero_goal"], [7], levels=[5], starts=1)
    diagnosis = diagnose("first-action", Subject(resolve_policy(by_state), selection))
    assert "reads the arm's pose" in diagnosis.reading[0]
    assert float(write_up(diagnosis).tables[0].rows[1][1]) > 0


def test_a_share_of_a_loss_is_stated_only_for_a_cure_that_is_shown_to_help():
    def at_five_hz(successes):
        counts = {0: [8] * 10, FIVE_HZ: [successes] * 10}
        return {level: TaskRates.from_counts(own, 8) for level, own in counts.items()}

    success = {AS_SCORED: at_five_hz(2), SAME_STEPS: at_five_hz(1), SAME_INTERVAL: at_five_hz(8)}
    motion = {FIVE_HZ: Motion(5, 0.2, 0.18), 0: Motion(20, 0.06, 0.26)}
    reading = ControlRateDiagnosis("built", load_ladders(), success, motion).reading[0]
    assert "acts blind for too long" in reading and re.findall(r"\S+%", reading) == ["100%"]
    assert "count of steps is not shown to help: −12 (" in reading


def test_a_random_policy_is_seldom_said_to_read_state():
    draws = np.random.default_rng(0).normal(size=(500, 3, 60, 6))
    changes = np.linalg.norm(draws[:, 1:] - draws[:, :1], axis=-1)
    alarms = [judge_dependence(*pair)[0] == "reads" for pair in changes]
    assert np.mean(alarms) < 2.5 * SIGNIFICANCE


def test_too_few_starts_decide_nothing_about_a_random_policy():
    assert judge_dependence(np.full(3, 0.01), np.ones(3)) == ("not_shown", None)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("actor", "cause", "other"),
    [
        (Dawdler, "time_limit", "query_interval"),
        (Blinkered, "query_interval", "time_limit"),
    ],
)
def test_control_rate_names_the_cause(actor, cause, other):
    subject = Subject(
        Privileged(actor), SHORT, Plan(settings=Settings(max_seconds=7), resources=ONE_WORKER)
    )
    (found,) = diagnose("control-rate", subject).findings["rates"]
    assert found["causes"] == [cause], found
    assert found["shares"][cause] > 0.8 and found["shares"][other] < 0.3, found


@pytest.mark.integration
def test_a_served_model_also_runs_its_whole_chunks(tmp_path):
    with servers.pi05(lambda _: np.zeros((10, 7))) as url:
        options = ["--suite", "libero_goal", "--task", 7, "--starts", 1, "--level", FIVE_HZ]
        options += ["--server", url, "--name", "still", "--max-seconds", 2, "--workers", 1]
        printed = command("diagnose", "control-rate", "pi05", "--out", tmp_path, *options)

    def steps_per_query(folder):
        rows = RunFolder(tmp_path / folder).scored()
        return {row.level: row.steps / row.queries for row in rows}

    assert steps_per_query(".") == {0: 5, FIVE_HZ: 5}
    assert steps_per_query("diagnostics/whole-chunks") == {0: 10, FIVE_HZ: 10}
    assert steps_per_query(f"diagnostics/same-interval-{FIVE_HZ}") == {FIVE_HZ: 1}
    frozen = [row.steps for row in RunFolder(tmp_path).rows() if row.variant]
    assert frozen == [40]
    assert "Whole chunks" in printed


@given(st.integers(1, 50), st.sampled_from([5, 10, 20, 25, 50, 100]))
def test_a_paced_chunk_lasts_as_long_and_keeps_its_order(steps, hz):
    order = paced(np.arange(steps), hz / 20)
    assert len(order) == 1 or abs(len(order) / hz - steps / 20) <= 0.5 / hz + 1e-9
    assert order[0] == 0 and set(np.diff(order)) <= {0, 1}


def test_motion_follows_the_controllers_spring():
    spec = Manifest().spec(EpisodeKey("libero_spatial", 0, "nominal", 0, 0))
    # A critically damped spring, stretched by 5 cm at each step, covers this share in the step.
    share = {20: 0.266, 5: 0.738}
    for hz in share:
        assert top_speed_m_s(spec, hz) == pytest.approx(0.05 * share[hz] * hz, rel=0.1)
    chunk = np.tile([0, 0.5, 0, 0, 0, 0, -1], (8, 1))
    assert travel_m(spec, chunk, 5) == pytest.approx(8 * 0.025 * share[5], rel=0.1)


@pytest.mark.integration
@pytest.mark.parametrize(("witness", "level"), [(False, 5), (True, None)])
def test_latency_harms_only_a_policy_that_does_not_allow_for_it(witness, level):
    assert first_harmful("latency", witness=witness) == {"actuation_latency": level}


@pytest.mark.integration
def test_noise_in_the_loop_is_told_apart_from_noise_in_the_report():
    harmful = first_harmful("controller-noise", witness=True)
    assert harmful == {"controller_noise": 5, "proprio_noise": None}


@pytest.mark.parametrize(
    ("successes", "level"), [([40, 40, 5, 5], 2), ([40, 5, 40, 5], 3), ([40, 5, 40, 40], None)]
)
def test_a_dip_at_one_level_is_not_where_harm_begins(successes, level):
    rates = [TaskRates.from_counts(np.array([[won]]), np.array([[40]])) for won in successes]
    found = SweepDiagnosis("mine", load_ladders(), {"actuation_latency": dict(enumerate(rates))})
    assert found.first_harmful_level("actuation_latency") == level


def test_each_rate_is_drawn_and_listed_at_its_own_level(in_process):
    selection = Selection(["libero_goal"], [7], levels=[5], starts=1)
    plan = Plan(settings=Settings(max_seconds=6), resources=ONE_WORKER)
    subject = Subject(ScriptedPolicy(witness=True), selection, plan)
    found = write_up(diagnose("controller-noise", subject))
    assert found.figure.places[0] == "none"
    assert [point.value for point in found.figure.lines["Noise in the controller"]] == [1, 0]
    assert [table.rows[0][0] for table in found.tables] == ["none", "none"]


def test_the_command_saves_its_figure_and_uses_stored_episodes_again(tmp_path):
    options = ["--suite", "libero_goal", "--task", 7, "--starts", 1, "--level", 1]
    options += ["--out", tmp_path, "--name", "<b>&", "--workers", 1]
    printed = command("diagnose", "latency", "scripted", *options)
    stored = list(RunFolder(tmp_path).rows())
    assert command("diagnose", "latency", "scripted", *options) == printed
    assert list(RunFolder(tmp_path).rows()) == stored and len(stored) == 2

    figure = ElementTree.parse(tmp_path / "diagnostics" / "latency.svg")
    assert figure.find("{*}title").text.startswith("<b>&")
    saved = json.loads((tmp_path / "diagnostics" / "latency.json").read_text("utf-8"))
    assert saved["reading"][0] in printed
    with pytest.raises(InputError):
        command("diagnose", "first-action", "witness", *options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["latncy"], "Did you mean 'latency'"),
        (["latency", "--level", 0], "from 1 to 5"),
        (["latency", "--suite", "goal"], "Unknown suite"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        command("diagnose", arguments[0], "scripted", "--out", tmp_path / "run", *arguments[1:])
    assert not list(tmp_path.iterdir())
