import dataclasses
import json
import re

from benchmarks.synthetic import write_run
from libero_rig.analysis import Outcomes
from libero_rig.analysis.interaction import rig_results
from libero_rig.conditions import TOGETHER
from libero_rig.faults.control import ActionFrame
from libero_rig.manifest import Selection
from libero_rig.report import Report
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row, Session
from libero_rig.run.writer import writing
from tests.command_line import command

ERROR = {"outcome": "error", "cause": "out of memory"}
RESAMPLED = {"outcome": "success", "resampled": True}
ASKED = Selection(["libero_goal"], (), ["base_pose"], [1, 2], starts=4)
ROWS = [
    ("p", "libero_goal", task, axis, level, start, success)
    for task in range(10)
    for axis, level, own in [
        ("nominal", 0, [1, 1, ERROR, RESAMPLED]),
        ("base_pose", 1, [1, 0, ERROR, RESAMPLED]),
        ("base_pose", 2, [ERROR] * 4),
    ]
    for start, success in enumerate(own)
]


def test_every_form_gives_bounds_where_errors_could_move_a_rate(report, tmp_path):
    run = write_run(ROWS, tmp_path / "run", ASKED)
    printed = " ".join(command("report", run, f"q={run}", "--html", "page.html").split())
    assert "succeeded: 50.0–100.0%" in printed and "? 25–75% ? 0–100%" in printed
    assert "base pose 12.5–87.5% 12.5–87.5% −75.0 to +75.0" in printed
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<b>50.0–100.0%</b>" in page and "? 10+ of 40" in page
    assert "Errors leave it open" in printed
    assert not re.search(r"Hurt by|Broken by|It holds at every", page)
    found = Report.of(run)
    assert b"0.500 to 1.000,0.250 to 0.750,0.000 to 1.000" in found.tables()["profile.csv"]
    assert all("25–75" in svg.decode().replace(".0", "") for svg in found.figures().values())
    stored = json.loads(found.json())
    assert [row["bounds"] for row in stored["conditions"]] == [[0.5, 1], [0.25, 0.75], [0, 1]]
    command("export", run, "--csv", "export.csv")
    assert report("export.csv") == report(run)


def test_a_rig_keeps_its_errors():
    rig = f"rig bench: {ActionFrame(10)}"
    rows = [Row("", "libero_goal", 0, "nominal", 0, start, "success") for start in range(4)]
    rows += [
        Row(rig, "libero_goal", 0, TOGETHER, 0, start, outcome, resampled=start == 1)
        for start, outcome in enumerate(["success", "success", "error", "failure"])
    ]
    table = dataclasses.replace(Outcomes.from_rows(ROWS[:1]), whole_rows={"p": rows})
    assert rig_results(table)[0].found.together.rate.bounds == (0.25, 0.75)


def test_no_secret_of_an_old_folder_is_shown_and_an_overruling_is(tmp_path):
    cause = "401 for 'hf_s3cret' and k3y-s3cret at ws://gpu7:80/s3cret-path, or /s3cret-path"
    rows = [*ROWS[:2], (*ROWS[2][:6], {"outcome": "error", "cause": "x" * 183 + " " + cause})]
    rows.append((*ROWS[3][:6], {"outcome": "error", "cause": cause}))
    run = write_run(rows, tmp_path / "a", identity={"arguments": {"token": "hf_s3cret"}})
    other = write_run(
        rows, tmp_path / "b", identity={"arguments": {"token": "hf_s3cret2", "chunk": 4}}
    )
    server = {"url": "ws://gpu7:80/s3cret-path", "about": {"arguments": {"key": "k3y-s3cret"}}}
    session = Session("second", 1.0, None, "0/1", {"servers": [server]}, None, "was hf_s3cret")
    with writing(run, RunFolder(run).provenance, "0/1") as database:
        database.add([], [session])
    printed = command("report", run, other, "--tables", "tables")
    assert "s3cret" not in printed
    printed = " ".join(command("report", run, "--html", "out.html", "--json", "out.json").split())
    assert "although this differed: “was <token>”" in printed
    for name in ("out.html", "out.json"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "401 for" in text and "s3c" not in text and "gpu7" not in text
