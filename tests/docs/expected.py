"""What each of the manual's examples should produce."""

import csv
import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from libero_rig.policies.baseline.weights import load_weights
from libero_rig.run.folder import RunFolder
from tests.docs.pages import ROOT

# For each command, a function of what it printed and of its parameters, by their names.
COMMANDS = {}


def after(check):
    COMMANDS[check.__name__] = check


def numbers(pattern, printed):
    found = re.search(pattern, " ".join(printed.split()))
    assert found, printed
    return [int(group.replace(",", "")) for group in found.groups()]


def table_in(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def scored_in(folder):
    rows = list(RunFolder(folder).rows())
    assert rows and all(row.scored for row in rows)
    return rows


@after
def check(printed, picture, **_):
    assert numbers(r"(\d+) valid replies .* ([\d,]+) episodes on \d+ workers", printed) > [0, 0]
    assert np.asarray(Image.open(picture)).std() > 10


@after
def launcher(printed, model, **_):
    words = [sys.executable, "-I", "rig_launcher.py", "--help"]
    assert "--port" in subprocess.check_output(words, text=True)
    assert "python rig_launcher.py" in printed
    assert not model or "class Policy" in Path(f"rig_{model}.py").read_text("utf-8")


@after
def preflight(printed, **_):
    assert numbers(r"libero_spatial \d+ \d of (\d+) .* no gap shown .* guideline", printed) == [1]


@after
def run(printed, out, name, suites, axes, rig, shard, **_):
    rows = [row for row in scored_in(out) if rig or not row.variant]
    assert sum(numbers(r"([\d,]+) reused, ([\d,]+) run\.", printed)) in range(1, len(rows) + 1)
    assert not name or RunFolder(out).provenance.policy == name
    assert {row.suite for row in rows} >= set(suites or ())
    assert not rig or any(Path(rig).stem in row.variant for row in rows)
    if shard == "0/1":
        assert not RunFolder(out).missing() and {row.axis for row in rows} >= set(axes or ())


@after
def report(printed, sources, html, figures, **_):
    sources = [source.rpartition("=")[2] for source in sources]
    episodes = sum(len(table_in(source)) for source in sources if source.endswith(".csv"))
    rows = [row for source in sources if Path(source).is_dir() for row in scored_in(source)]
    # A diagnostic's episodes are no part of a report.
    rows = [row for row in rows if not row.variant or row.key.condition.kind == "rig"]
    # A rig's summary counts its nominal twins, and so does the benchmark's if faults of it ran.
    on_rig = {row.key.nominal for row in rows if row.variant}
    episodes += len(rows) + len(on_rig) * any(row.level for row in rows)
    assert any(row.variant for row in rows) == (" on the rig " in printed)
    counts = re.findall(r"([\d,]+) episodes? scored", printed)
    assert sum(int(count.replace(",", "")) for count in counts) == episodes, printed
    if html:
        nominal = re.search(r"succeeded: (\S+%)", printed)[1]
        assert nominal in Path(html).read_text("utf-8")
    if figures:
        tags = {ElementTree.parse(file).getroot().tag for file in Path(figures).iterdir()}
        assert tags == {"{http://www.w3.org/2000/svg}svg"}


@after
def replay(_printed, out, size, twin, axes, count, **_):
    if count:
        sheet = Path(out) if Path(out).suffix else Path(out, "sheet.jpg")
        assert np.asarray(Image.open(sheet)).std() > 10
        if Path(out).suffix:
            return
        out = min(Path(out).glob("*.mp4"))
    video = imageio_ffmpeg.read_frames(str(out))
    width, height = next(video)["size"]
    frames = [np.frombuffer(frame, np.uint8) for frame in video]
    # Two cameras for each episode. A nominal one, which may be chosen, is its own twin.
    assert width == 2 * (1 + bool(twin and axes)) * size and height > size
    assert len(frames) > 1 and all(frame.std() > 10 for frame in frames)


@after
def tolerance(printed, out, axes, **_):
    found = json.loads(Path(out, "tolerance.json").read_text("utf-8"))
    assert found["episodes"] == len(scored_in(out))
    assert {point["axis"] for point in found["points"]} == set(axes)
    assert all(point["text"] in " ".join(printed.split()) for point in found["points"])


@after
def diagnose(printed, kind, out, **_):
    stem = Path(out, "diagnostics", kind)
    found = json.loads(stem.with_suffix(".json").read_text("utf-8"))
    assert found["findings"] and found["reading"][0] in printed and scored_in(out)
    assert found["title"] in "".join(ElementTree.parse(f"{stem}.svg").getroot().itertext())


@after
def gate(printed, holds, **_):
    assert "No regression is shown." in printed
    assert all(stated.partition("=")[0] in printed for stated in holds or ())


@after
def audit(printed, kind, table, **_):
    if kind == "solvability":
        solved, tasks = numbers(r"([\d,]+) of ([\d,]+) are solved", printed)
        assert 0.9 * tasks < solved <= tasks
    else:
        blind, episodes = numbers(r"all the same: ([\d,]+) of ([\d,]+)\.", printed)
        assert blind < episodes and (not table or len(table_in(table)) >= blind > 0)


@after
def export(_printed, folder, csv, timings, **_):
    table = table_in(csv)
    assert sorted(row["digest"] for row in table) == sorted(r.digest for r in scored_in(folder))
    assert ("wall_s" in table[0]) == timings


@after
def merge(printed, folders, out, **_):
    digests = sorted(row.digest for folder in folders for row in scored_in(folder))
    assert sorted(row.digest for row in scored_in(out) if row.digest in digests) == digests
    assert numbers(r"holds ([\d,]+) scored", printed) == [len(scored_in(out))]


@after
def verify(printed, folder, **_):
    assert (
        numbers(r"Confirmed (\d+) of (\d+) \S+ (\d+) bit", printed) == [len(scored_in(folder))] * 3
    )


@after
def manifest(_printed, out, **_):
    digest = hashlib.sha256(Path(out).read_bytes()).hexdigest()
    assert digest in (ROOT / "docs/reference/benchmark.md").read_text("utf-8")


@after
def collect(printed, out, suites, image_size, format, **_):
    kept, image_size = len(list(Path(out).glob("data/*/*.parquet"))), image_size or 128
    assert Path(out, "meta/info.json").exists() == (format != "hdf5")
    for path in Path(out).rglob("*.hdf5"):
        with h5py.File(path) as file:
            frames = [demo["obs/agentview_rgb"] for demo in file["data"].values()]
            assert all(shown.shape[1:] == (image_size, image_size, 3) for shown in frames)
            kept += len(frames) * (not suites or path.parent.name in suites)
    assert numbers(r"(\d+) of \d+ tries succeeded", printed) == [kept] and kept


@after
def train(_printed, out, cameras, **_):
    card, parameters = load_weights(Path(out))
    assert bool(card.cameras) == cameras and all(np.isfinite(p).all() for p in parameters.values())


def steps_taken(env):
    return len(env.unwrapped.episode.actions)


# For each Python example, a part of its text, and what holds of its variables and its output.
PROGRAMS = {
    "def successes_unsettled": lambda printed, **_: (
        printed == "2\n"
        and [row.variant for row in RunFolder("runs/unsettled").rows()] == ["unsettled"] * 2
    ),
    "frame = obs": lambda frame, env, **_: (
        frame.shape == (256, 256, 3) and frame.std() > 10 and steps_taken(env) == 1
    ),
    "chunks of eight": lambda envs, obs, **_: (
        [episode.steps for episode in envs.get_attr("episode")] == [9] * 4
        and len({frame.tobytes() for frame in obs["agentview_image"]}) == 4
    ),
    "plate_points": lambda plate_points, env, **_: (
        np.linalg.norm(plate_points.mean(axis=0) - env.data.body("plate_1_main").xpos) < 0.02
    ),
    "run.trace(row)": lambda actions, printed, **_: (
        actions.tolist() == [[0, 0, -0.5, 0, 0, 0, -1]] * 2 and printed.endswith(" 0\n")
    ),
    "zlib.decompress": lambda actions, **_: actions.tolist() == [[0, 0, -0.5, 0, 0, 0, -1]] * 2,
    "results.success_rate": lambda printed, **_: printed.startswith("0.0\n"),
    "analysis.analyze": lambda analysis, panel, **_: len(analysis.rank_axes(panel)) > 0,
    "TaskRates.from_counts": lambda value, **_: value.value == pytest.approx(0.97),
    'axis="camera_position", starts=2': lambda printed, **_: (
        "12 episodes scored" in printed and "fails even with no fault" in printed
    ),
}
