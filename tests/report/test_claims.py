"""The report says no more than it knows, and every form of it says the same."""

import csv
import html
import inspect
import itertools
import json
import re

import numpy as np
import pytest

from benchmarks import claims
from benchmarks.synthetic import write_table
from libero_rig import Outcomes, Report
from libero_rig.analysis import judge
from libero_rig.report import headline
from libero_rig.studies.tolerance import find_tolerances
from libero_rig.suites import SUITES
from tests.command_line import call, command
from tests.docs.pages import COMMANDS
from tests.report.made import on_rig, printed, rows, study

DEMO = claims.RUNS["The demo"]


def answer(report):
    """The text of the page's first section, and of the terminal."""
    section = report.html().partition('<section id="answer"')[2].partition("</section>")[0]
    text = html.unescape(re.sub(r"<code>.*?</code>|<[^>]*>", " ", section))
    return " ".join(text.split()), printed(report)


@pytest.mark.parametrize("seed", range(5))
def test_no_fault_is_blamed_for_chance(seed):
    random = np.random.default_rng(seed)
    report = Report.of(claims.play(random, claims.harmless(random, 0.8, 0), *DEMO))
    assert json.loads(report.json())["harmful"] == []
    assert headline.headline(report.views[0]) == "No fault is shown to hurt it yet"
    assert not report.views[0].worst


def test_the_headline_names_what_is_harmful_and_nothing_else():
    report = Report.of(study({("base_pose", 3): 2, ("camera_fov", 3): 8, ("action_frame", 3): 0}))
    harmful = json.loads(report.json())["harmful"]
    assert [(h["policy"], h["axis"]) for h in harmful] == [
        ("p", "action_frame"),
        ("p", "base_pose"),
    ]
    assert all("Broken by action frame and base pose" in text for text in answer(report))


def test_many_policies_get_no_more_chances_at_a_headline():
    def weak(policy):
        return rows({("base_pose", 3): lambda task, _: task > 4 or policy != "0"}, 1, policy=policy)

    assert Report.of(Outcomes.from_rows(weak("0"))).findings.harmful
    report = Report.of(Outcomes.from_rows([row for n in range(9) for row in weak(str(n))]))
    assert headline.pool_headline(report.views).startswith("No fault is shown")


@pytest.mark.parametrize("nominal", [0, 1])
def test_a_policy_that_fails_with_no_fault_is_told_to_check_the_wiring(nominal):
    report = Report.of(study({("nominal", 0): nominal, ("camera_orientation", 3): 0}))
    assert not report.findings.harmful
    assert {size.verdict for size in report.findings.verdicts} == {"not yet known"}
    assert all("check the wiring" in text and "may be flipped" in text for text in answer(report))


def test_errors_do_not_hide_a_policy_that_never_succeeds():
    episodes = [(*row[:6], "error" if row[5] < 3 else 0) for row in rows({("base_pose", 3): 0})]
    assert "check the wiring" in printed(Report.of(Outcomes.from_rows(episodes)))


def test_nothing_is_said_of_a_smaller_size_than_ran():
    for text in answer(Report.of(study({("table_height", 3): 0}))):
        assert "Breaks at +4 cm and −4 cm" in text and not re.search(
            r"[<≤]|[Hh]olds at [+−±]", text
        )


def test_faster_rates_say_nothing_of_slower_ones():
    page, terminal = answer(Report.of(study({("control_rate", 3): 8, ("control_rate", 5): 0})))
    assert "slower not run" in page and "faster holds at 50 Hz; breaks at 100 Hz" in page
    assert "control_rate slower not run" in terminal and "up to" not in page + terminal


def test_the_signs_are_judged_apart():
    def won(task, start):
        return start // 2 or task >= (6 if start % 2 else 2)

    found = Report.of(study({("actuation_gain", 5): lambda *at: bool(won(*at))})).findings.verdicts
    assert [(size.size, size.successes, size.episodes) for size in found] == [
        ("+50%", 38, 40),
        ("−50%", 34, 40),
    ]
    assert found[1].verdict == "not yet known"


def test_ten_episodes_give_a_count_and_an_interval_and_no_firm_verdict():
    report = Report.of(study({("base_pose", 3): lambda task, _: task > 1}, starts=1))
    page, terminal = answer(report)
    assert "not yet known 4 cm, 4° ? 8 of 10" in page and "n = 10 ? 80%" in terminal
    latex = report.tables()["profile.tex"].decode()
    assert "Base pose & ? 4 cm" in latex and "n = 10 & 80 (47--95)" in latex
    assert "base" + "\\_" not in latex and "& &" not in latex and "0.8" not in latex


def test_the_first_screen_needs_no_manual():
    wins = {("proprio_noise", 5): 1, ("proprio_noise", 1): 8, ("camera_fov", 2): 7}
    page, _ = answer(Report.of(study(wins)))
    assert "Breaks at 50 mm, 8°" in page
    assert not re.search(r"[σ≥≤]|\bstarts?\b|\blevels?\b", page, re.I)


def test_a_rig_has_a_verdict_its_faults_in_order_and_its_own_tables_and_figures():
    report = Report.of(on_rig())
    for text in answer(report):
        assert "This rig breaks it: 38% success, against 100% with no fault" in text
        assert text.index("Table height alone: −2 cm") < text.index("Action frame alone: 10°")
    assert [(h.rig, h.axis) for h in report.findings.harmful] == [
        ("bench", "together"),
        ("bench", "table_height"),
    ]
    assert "All faults together" in report.figures()["rig-bench.svg"].decode()
    tables = report.tables()
    assert (
        b"30/80 & 38 (" in tables["rig-bench.tex"]
        and tables["profile.tex"] == tables["rig-bench.tex"]
    )
    assert [row["verdict"] for row in csv.DictReader(tables["rigs.csv"].decode().splitlines())] == [
        *("breaks", "breaks", "holds")
    ]


@pytest.mark.parametrize(
    ("wins", "share", "start"),
    [(8, 0.8, "It holds on this rig"), (8, 0.99, "Not yet known"), (6, 0.8, "This rig hurts it")],
)
def test_each_verdict_on_a_rig(wins, share, start):
    assert headline.headline(Report.of(on_rig(wins, 8), share=share).views[0]).startswith(start)


def test_figures_are_not_said_to_be_written_if_there_are_none(tmp_path):
    done = call("report", write_table(rows({}), tmp_path / "t.csv"), figures="figures")
    assert done.returncode == 0 and "Wrote" not in done.stderr and "no figure" in done.stderr


def test_directions_are_said_to_be_lacking_only_if_they_are():
    random = np.random.default_rng(0)
    assert "directions" not in printed(
        Report.of(claims.play(random, claims.harmless(random, 0.8), *DEMO))
    )
    assert "only some of their directions" in printed(Report.of(study({("base_pose", 3): 2}, 2)))


def test_a_rate_on_a_tie_is_rounded_one_way_and_no_leader_stands_beside_zero():
    # 1,969 and 1,949 of 2,000, with a lead on many tasks that the interval doesn't bear out.
    lost = {"pro": [0] * 24 + [1] * 15 + [16], "base": [1] * 24 + [2] * 12 + [1] * 3 + [0]}
    suites = ("libero_spatial", "libero_object", "libero_goal", "libero_10")
    episodes = [
        (name, suites[task // 10], task % 10, "nominal", 0, start, int(start >= count))
        for name, counts in lost.items()
        for task, count in enumerate(counts)
        for start in range(50)
    ]
    report = Report.of(Outcomes.from_rows(episodes))
    assert report.findings.leaders["all"].standings[1].behind.low < 0
    assert len(set(re.findall(r"98\.[45]%", printed(report) + report.html()))) == 1
    assert "Who leads? No leader is shown" in printed(report)


def test_real_results_name_no_leader_and_round_one_way(outside_data):
    columns = {"policy": "model", "task": "task_id", "start": "init_index"}
    path = outside_data / "vla_adapter_nominal_episodes.csv"
    text = printed(Report.of(path, columns=columns, fill={"axis": "nominal"}))
    assert len(set(re.findall(r"98\.[45]%", text))) == 1 and "No leader is shown" in text
    assert "p = 0.03" in text and "A small p is not enough" in text


def test_there_is_one_default_threshold():
    commands = (COMMANDS[name].params for name in ("report", "tolerance", "gate"))
    shares = [
        option.default for options in commands for option in options if option.name == "share"
    ]
    functions = (Report.of, judge, find_tolerances)
    shares += [inspect.signature(function).parameters["share"].default for function in functions]
    assert shares == [0.8] * 6


@pytest.mark.parametrize(
    ("wins", "verdict", "status"), [(8, "holds", 0), (6, "not yet known", 1), (2, "breaks", 3)]
)
def test_the_gate_gives_the_reports_verdict(wins, verdict, status, report, tmp_path):
    table = write_table(rows({("action_frame", 3): wins}), tmp_path / "t.csv")
    assert [size["verdict"] for size in report(table)["verdicts"]] == [verdict]
    done = call("gate", table, holds="action_frame=10")
    assert done.returncode == status and re.search(rf"at 10°.*{verdict}", done.stdout)


def test_the_gate_asks_for_both_signs_unless_one_is_named(tmp_path):
    raised = write_table(rows({("table_height", 3): lambda _, k: k % 2}), tmp_path / "t.csv")
    assert (
        "Regression: table_height at +4 cm." in call("gate", raised, holds="table_height=4").stdout
    )
    assert "No regression" in command("gate", raised, holds="table_height=-4")
    even = [row for row in rows({("table_height", 3): 8}) if not row[5] % 2]
    done = call("gate", write_table(even, tmp_path / "even.csv"), holds="table_height=4")
    assert done.returncode == 1 and "never ran at −4 cm" in done.stderr


def test_faults_that_differ_are_named():
    wins = {("base_pose", 3): 1, ("action_frame", 3): 8, ("camera_fov", 3): 8}
    assert "Which faults differ? Base pose: worse than every other." in printed(
        Report.of(study(wins))
    )


def test_a_trend_on_few_tasks_is_claimed_for_those_alone():
    wins = {("base_pose", level): 8 - level for level in range(1, 6)}
    few, many = (printed(Report.of(study(wins, tasks=tasks))) for tasks in (2, 6))
    assert "worse with level? Yes, on the tasks that ran." in few and "intervals are wider" in few
    assert "worse with level? Yes." in many and "intervals are wider" not in many


def test_more_tasks_are_advised_only_while_there_are_more():
    wins = {("base_pose", 1): lambda task, start: task < 8}
    by_suite = [rows(wins, starts=50, suite=suite) for suite in SUITES]
    one, every = (
        printed(Report.of(Outcomes.from_rows(itertools.chain(*by_suite[:n])))) for n in (1, 4)
    )
    assert "unlikely to settle it" in one and "unlikely to settle it" in every
    assert "Run more tasks" in one and "Run more tasks" not in every
