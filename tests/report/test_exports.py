import csv
import io
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from benchmarks import synthetic
from benchmarks.synthetic import write_run, write_table
from libero_rig import InputError, Outcomes
from libero_rig.analysis import COLUMNS
from libero_rig.faults import load_ladders
from libero_rig.report import Report
from tests.command_line import command
from tests.report.made import on_rig, printed, study
from tests.run.support import exported

NAMES = [
    "<script>alert(1)</script>",
    "=1+1",
    "[bold]a|b *c* _d_ `e`",
    r"\input{x} 5% & $#^~",
    "../π0.5",
]


@pytest.fixture
def awkward(episodes, tmp_path):
    path = tmp_path / "awkward.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *((n, *row[1:]) for n in NAMES for row in episodes)])
    return Report.of(path)


def test_the_json_has_the_pooled_rates(report, episodes, tmp_path):
    table = write_table(episodes, tmp_path / "table.csv")
    pooled = report(table)["pooled"]
    assert [row["level"] for row in pooled] == [0, 3, 4]
    for row in pooled:
        successes = [episode[6] for episode in episodes if episode[4] == row["level"]]
        assert row["low"] < row["rate"] == sum(successes) / len(successes) <= row["high"]
    paper = report(table, "--interval", "percentile", "--level", "4")
    assert paper["pooled"][2]["rate"] == pooled[2]["rate"]
    assert paper["pooled"][2]["low"] != pooled[2]["low"]
    assert paper["profiles"][0]["levels"] == [4]


def test_names_stay_text_in_json_and_csv(awkward):
    assert {row["policy"] for row in json.loads(awkward.json())["counts"]} == set(NAMES)
    files = awkward.tables()
    assert b"\n'=1+1," in files["counts.csv"]
    for name, content in files.items():
        cells = [c for row in csv.reader(io.StringIO(content.decode())) for c in row]
        assert not name.endswith(".csv") or not any(cell.startswith("=") for cell in cells)


def test_names_stay_text_in_markdown(awkward):
    tokens = MarkdownIt().enable("table").parse(awkward.tables()["counts.md"].decode())
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    assert set(NAMES) <= {part.content for part in parts}


def test_names_stay_text_in_latex(awkward):
    text = awkward.tables()["counts.tex"].decode()
    assert r"\textbackslash{}input\{x\} 5\% \& \$\#\textasciicircum{}\textasciitilde{} &" in text
    assert "\n{[}bold]" in text


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_tables_compile_and_fit_the_page(awkward, tmp_path):
    def log(*reports):
        tables = (found.tables() for found in reports)
        body = b"\n".join(text for own in tables for name, text in own.items() if ".tex" in name)
        start = rb"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "paper.tex").write_bytes(start + body + rb"\end{document}")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    assert b"Output written" in log(awkward, Report.of(study({}, policy="模型 é ß →")))
    usual = (
        Report.of(source) for source in (synthetic.study(starts=2), synthetic.study(1), on_rig())
    )
    assert b"Overfull" not in log(*usual)


def test_names_stay_text_in_figures_and_out_of_their_paths(awkward):
    files = awkward.figures()
    assert len(files) == 2 * (len(NAMES) + 1)
    assert not any("/" in name or "<" in name for name in files)
    trees = [ElementTree.fromstring(svg) for svg in files.values()]
    assert not any(node.tag.endswith("script") for tree in trees for node in tree.iter())
    texts = "".join(text for tree in trees for text in tree.itertext())
    assert all(f"{name}: success" in texts for name in NAMES)


def test_names_cannot_steer_a_terminal(episodes, tmp_path):
    table = write_table([("[red]x\x1b[2J", *row[1:]) for row in episodes], tmp_path / "t.csv")
    printed = command("report", table)
    assert "[red]x" in printed and "\x1b" not in printed


def test_tables_and_pdf_figures_are_written(episodes, tmp_path):
    pytest.importorskip("vl_convert")
    table = write_table(episodes, tmp_path / "table.csv")
    command("report", table, "--tables", "t", "--figures", "f", "--figure-format", "pdf")
    assert (tmp_path / "f/curves.pdf").read_bytes().startswith(b"%PDF")
    rows = list(csv.DictReader((tmp_path / "t/conditions.csv").read_text("utf-8").splitlines()))
    row = next(row for row in rows if row["size"] == "5 Hz")
    successes = [episode[6] for episode in episodes if episode[3:5] == ("control_rate", 4)]
    assert float(row["rate"]) == sum(successes) / len(successes)


def test_a_report_loads_no_simulator(episodes, tmp_path):
    table = write_table(episodes, tmp_path / "table.csv")
    script = (
        "import sys; from libero_rig.report import Report; Report.of(sys.argv[1]).html(); "
        "assert not {'mujoco', 'numba', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, table], check=True)


def test_a_data_frame_of_an_export_keeps_its_terms(episodes, tmp_path):
    def frame(name, **changes):
        text = exported(write_run(episodes, tmp_path / name, **changes))
        return pd.read_csv(io.StringIO(text))

    privileged = frame("a", privileged=True)
    assert Outcomes.from_columns(privileged).privileged == ["synthetic-a"]
    shorter = frame("b", policy="b", budget_s={"libero_goal": 5.0})
    with pytest.raises(InputError, match="different budgets"):
        Outcomes.from_columns(pd.concat([privileged, shorter]))
    ladders = load_ladders().table | {"control_rate": {"hz": [19, 18, 17, 16, 15]}}
    other = Outcomes.from_columns(frame("c", ladders=ladders))
    assert "ran with other ladders" in printed(Report.of(other))
