import csv
import re
from collections import defaultdict
from statistics import mean

import pytest

from benchmarks import synthetic
from benchmarks.synthetic import write_table
from tests.command_line import command

HEADER = "policy,suite,task,axis,level,start,success\n"
ROW = "p,libero_goal,0,base_pose,1,0,1\n"


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "upper case": lambda text: text.upper().replace("SYNTHETIC-A", "synthetic-a"),
    "spoken names": lambda text: text.replace("libero_goal", "LIBERO-Goal").replace("_p", " P"),
    "TRUE and FALSE": lambda text: text.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
    "decimals": lambda text: text.replace(",1", ",1.0").replace(",0", ",0.0"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,\n  \n"),
    "title line": lambda text: 'Success by policy, task and 3" gripper\n\n' + text,
    "title with an open quote": lambda text: '"Results\n' + text,
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "other order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "empty columns": each_line(lambda line: f",{line},,"),
    "all at once": lambda text: (
        "\ufeffRun 7;;\r\n" + text.replace(",", ";").replace("\n", "\r\n;\r\n")
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_same_report(form, report, episodes, tmp_path):
    clean = write_table(episodes, tmp_path / "clean.csv")
    (tmp_path / "saved.csv").write_bytes(SAVED_AS[form](clean.read_text()).encode())
    assert report("saved.csv") == report(clean)


def test_a_name_is_one_policy_however_its_accents_are_stored(report, refusal, tmp_path):
    other_start = ROW.replace(",0,1", ",1,1").partition(",")[2]
    lines = [HEADER, "mod\u00e8le," + ROW.partition(",")[2], "mode\u0300le," + other_start]
    (tmp_path / "t.csv").write_text("".join(lines), "utf-8")
    assert [(c["policy"], c["scored"]) for c in report("t.csv")["counts"]] == [("modèle", 2)]
    (tmp_path / "t.csv").write_text("".join([*lines[:2], "MODÈLE," + other_start]), "utf-8")
    assert "one policy?" in refusal("t.csv")


def test_two_policies_are_compared_axis_by_axis_in_the_terminal(episodes, tmp_path):
    lost = [("[red]b", *row[1:6], int(row[3] != "base_pose")) for row in episodes]
    won = [("a", *row[1:6], 1) for row in episodes]
    printed = command("report", synthetic.write_table(won + lost, tmp_path / "two.csv"))
    assert re.search(r"Fault +\[red\]b +a ", printed)
    assert re.search(r"base pose +0.0% +100.0% +−100.0 .* p = 0.00", printed)


def test_order_and_splitting_change_nothing(report, episodes, tmp_path):
    halves = [write_table(episodes[i::2][::-1], tmp_path / f"{i}.csv") for i in (0, 1)]
    assert report(*halves) == report(write_table(episodes, tmp_path / "whole.csv"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (HEADER + ROW + "\n" + ROW, "line 4: Duplicate episode: policy 'p', libero_goal, task 0"),
        ("title\n" + HEADER + ROW.replace("pose", "pos"), "line 3: Unknown axis 'base_pos'"),
        (HEADER.replace("start", "seed") + ROW, "has no column 'start'"),
        (HEADER.replace("\n", ",task\n"), "two columns named 'task'"),
        (HEADER + ROW.replace("goal", "80"), "Unknown suite 'libero_80'"),
        (HEADER + ROW.replace("goal,0", "goal,10"), "no task 10"),
        (HEADER + ROW.replace("pose,1", "pose,0"), "no base_pose level 0"),
        (HEADER + ROW.replace("base_pose", "nominal"), "nominal can't have level '1'"),
        (HEADER + ROW.replace("0,1\n", "50,1\n"), "no start 50"),
        (HEADER + ROW.replace("1\n", "0.5\n"), "success can't be '0.5'"),
        (HEADER + "p,libero_10,0,table_height,1,0,1\n", "doesn't exist on libero_10"),
        (HEADER + ROW + ROW[:17], "line 3: The row has 4 fields"),
        (HEADER + "a," + ROW, "The row has 8 fields"),
        (HEADER + '"' + ROW * 10_000, "unclosed quote"),
        (HEADER + "".join(f"{n}{ROW}" for n in range(51)), "over 50 policies"),
        (HEADER + ROW.replace("1\n", "\n"), "no scored episode"),
        ("\n", "is empty"),
        (HEADER + ROW + "Total,,,,,,1\n", "line 3: A row has no suite"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_table_gets_one_line_that_names_the_cause(text, named, refusal, tmp_path):
    (tmp_path / "bad.csv").write_text(text)
    assert named in refusal("bad.csv", "--html", "out.html")
    assert not (tmp_path / "out.html").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.csv"], "There is no absent.csv"),
        (["wide.csv"], "isn't UTF-8"),
        (["."], "has no run.json"),
        (["good.csv"], "Duplicate episode"),
        (["--column", "model=policy"], "Unknown column 'model'"),
        (["--fill", "axis"], "KEY=VALUE"),
        (["--level", "6"], "no level 6"),
        (["--interval", "wald"], "Unknown interval 'wald'"),
        (["--figures", "f", "--figure-format", "png"], "Unknown figure format 'png'"),
        (["--json", "good.csv"], "would overwrite an input"),
    ],
)
def test_a_bad_argument_gets_one_line_and_loses_nothing(arguments, named, refusal, tmp_path):
    (tmp_path / "good.csv").write_text(HEADER + ROW)
    (tmp_path / "wide.csv").write_text(HEADER + ROW, encoding="utf-16")
    assert named in refusal("good.csv", *arguments)
    assert (tmp_path / "good.csv").read_text() == HEADER + ROW


def test_real_results_give_the_rates_of_a_direct_count(outside_data, report, refusal):
    path = outside_data / "vla_adapter_nominal_episodes.csv"
    columns = [f"--column={pair}" for pair in ("policy=model", "task=task_id", "start=init_index")]
    assert "no column 'axis', 'level'" in refusal(path, *columns)
    found = report(path, *columns, "--fill", "axis=nominal")

    counted = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        for policy in (row["model"], None):
            for suite in (row["suite"], None):
                counted[policy, suite].append(int(row["success"]))
    rows = found["pooled"] + found["by_policy"] + found["by_suite"] + found["by_policy_and_suite"]
    assert {(row["policy"], row["suite"]): row["rate"] for row in rows} == {
        key: mean(successes) for key, successes in counted.items()
    }
    assert found["leaders"]["all"]["standings"][0]["policy"] == "vla-adapter-pro"


@pytest.mark.parametrize("form", [form for form in SAVED_AS if "title" not in form][:-1])
def test_tables_joined_end_to_end_are_read_whole(form, report, episodes, tmp_path):
    first, second = (write_table(episodes[i::2], tmp_path / f"{i}.csv") for i in (0, 1))
    joined = first.read_text() + SAVED_AS[form](second.read_text())
    (tmp_path / "joined.csv").write_bytes(joined.encode())
    assert report("joined.csv") == report(first, second)


def with_column(name, *values, row=ROW):
    rows = (row.replace(",0,1\n", f",{start},1,{value}\n") for start, value in enumerate(values))
    return HEADER.replace("\n", f",{name}\n") + "".join(rows)


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [(HEADER + ROW, ["--column", "success=sucess_once"], "No table has the column 'sucess_once'"),
     (HEADER + ROW, ["--fill", "level=2"], "Can't use --fill level=2"),
     (with_column("variant", "small", "large"), [], "'variant' has both 'small' and 'large'"),
     (with_column("steps", 300, 301), [], "line 3: The episode took 301 steps"),
     (with_column("max_steps", 300, 400), [], "different budgets"),
     (with_column("max_steps", "nan"), [], "max_steps can't be"),
     (with_column("max_steps", '"1,000"'), [], "comma of the max_steps '1,000' is ambiguous"),
     (with_column("budget_s", "inf"), [], "budget_s can't be 'inf'"),
     (with_column("manifest_version", "1e308"), [], "Give a whole number"),
     (HEADER + ROW + HEADER + ROW, [], "line 4: Duplicate"),
     (HEADER + ROW + HEADER.replace("start", "seed") + ROW, [], "no column 'start'")],
)  # fmt: skip
def test_a_table_that_would_be_misread_is_refused_by_name(text, options, named, refusal, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert named in refusal("t.csv", *options)


@pytest.mark.parametrize(
    ("text", "options", "budget_s"),
    [(with_column("variant,renderer", "v2,gl", "v2,gl"), [], {"libero_goal": 15}),
     (with_column("variant", "a", "b"), ["--column", "policy=variant"], {"libero_goal": 15}),
     (with_column("seed", 1, 2), ["--fill", "level=1"], {"libero_goal": 15}),
     (with_column("max_steps", 400, 400), [], {"libero_goal": 20}),
     (with_column("limit", 400, 400), ["--column", "max_steps=limit"], {"libero_goal": 20}),
     (with_column("steps", 350, 400), ["--fill", "max_steps=400"], {"libero_goal": 20}),
     (with_column("max_steps", 750, 750).replace("base_pose", "control_rate"), [],
      {"libero_goal": 15}),
     (with_column("steps", 1, 520).replace("libero_goal", "LIBERO-Long"), [], {"libero_10": 26})],
)  # fmt: skip
def test_another_harnesss_columns_are_read_rightly(text, options, budget_s, report, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    found = report("t.csv", *options)
    assert (sum(count["scored"] for count in found["counts"]), found["budget_s"]) == (2, budget_s)


def test_a_table_that_pandas_or_r_saved_again_keeps_its_marks(report, tmp_path):
    text = with_column("privileged", "1.0", "1.0", "1.0").replace(",2,1,", ",2,NA,")
    (tmp_path / "t.csv").write_text(text)
    found = report("t.csv")
    assert found["privileged"] == ["p"] and found["counts"][0]["errors"] == 1
