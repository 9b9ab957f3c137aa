"""The real lerobot on what `collect` wrote: reading, merging, training, and then the benchmark."""

import json
import subprocess

import numpy as np
import pytest

from libero_rig.run.folder import RunFolder
from libero_rig.tasks.catalog import task_record
from tests.command_line import command
from tests.docs.pages import ROOT, blocks, commands
from tests.integrations import conftest
from tests.learning.support import TASK, shortened
from tests.policies.test_python import launcher_process

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("in_process")]

environment = conftest.environment

MERGE = """
import json
import numpy as np
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

# HuggingFaceVLA/libero was made by openpi's script, and then converted, which adds each "fps".
convert_dataset("me/openpi", root="openpi", push_to_hub=False)
converted, ours = (LeRobotDataset(f"me/{name}", name) for name in ("openpi", "lerobot"))
keys = {"image": "observation.images.image", "wrist_image": "observation.images.image2"}
keys |= {"state": "observation.state", "actions": "action"}
assert {keys.get(key, key): value for key, value in converted.features.items()} == ours.features

image = {"dtype": "image", "shape": (32, 32, 3), "names": ["height", "width", "channel"]}
features = [image, image, {"dtype": "float32", "shape": (8,), "names": ["state"]}]
features.append({"dtype": "float32", "shape": (7,), "names": ["actions"]})
features = dict(zip(keys.values(), features))
own = LeRobotDataset.create("me/own", 10, features, "own", "panda", use_videos=False)
for row in (ours[index] for index in range(4)):
    frame = {key: row[key].movedim(0, -1) for key in features}
    own.add_frame(frame | {"task": "another task"})
own.save_episode()
own.finalize()
info = json.load(open("own/meta/info.json"))
info["features"] = {key: value | {"fps": 10.0} for key, value in info["features"].items()}
json.dump(info, open("own/meta/info.json", "w"))

merged = merge_datasets([LeRobotDataset("me/own", "own"), ours], "me/merged", "merged")
for old, key in keys.items():
    assert np.array_equal(merged[len(merged) - 1][key], converted[len(ours) - 1][old]), key
    assert np.array_equal(merged[2][key], merged[4 + 2][key]), key
    for name in ("mean", "std"):
        theirs = merged.meta.stats[key][name], converted.meta.stats[old][name]
        assert theirs[0].shape == theirs[1].shape
        assert np.allclose(theirs[1], ours.meta.stats[key][name], atol=1e-6), (key, name)
rows = [merged[index] for index in range(len(merged))]
json.dump([(int(row["episode_index"]), row["task"]) for row in rows], open("rows.json", "w"))
"""


def test_lerobot_reads_both_formats_and_merges_ours_with_its_own(environment, collected, tmp_path):
    python, short = environment("lerobot") / "python", shortened(collected, tmp_path, 4)
    for name in ("lerobot", "openpi"):
        command("collect", out=name, format=name, replay=short, image_size=32, workers=1)
    subprocess.run([python, "-c", MERGE], check=True)
    tasks = ["another task"] + [task_record(*TASK).instruction] * 3
    expected = [[episode, task] for episode, task in enumerate(tasks) for _ in range(4)]
    assert json.loads((tmp_path / "rows.json").read_text()) == expected


def test_the_manuals_road_from_demonstrations_to_a_run(environment, monkeypatch):
    programs = environment("lerobot")
    collect, train, run = commands(blocks(ROOT / "docs/guides/training.md")[-1][1], {})
    command(*collect[1:], tries=1, workers=1)
    # Where the CPU lacks bfloat16, emulating it is slow.
    train.remove("--accelerator.mixed_precision=bf16")
    subprocess.run([programs / train[0], *train[1:], "--steps=2", "--batch_size=2"], check=True)
    ours, theirs = run[1 : run.index("--")], run[run.index("--") + 1 :]
    brief = ["--starts", 1, "--axis", "nominal", "--max-seconds", 0.5]
    command(*ours, *brief, "--", programs / theirs[0], *theirs[1:])
    rows = [(row.task, row.outcome, row.steps) for row in RunFolder("runs/act").rows()]
    assert rows == [(8, "failure", 10)]

    # The example gives the model what lerobot's own evaluation does.
    monkeypatch.setenv("LIBERO_RIG_TEST_OLD_PYTHON", str(programs / "python"))
    command("launcher")
    policy, checkpoint = ROOT / "examples/lerobot_policy.py", theirs[1].partition("=")[2]
    given = ["--arg", f"checkpoint={checkpoint}", "--arg", "n_action_steps=10"]
    with launcher_process(".", f"{policy}:Policy", *given) as server:
        chosen = {"suite": "libero_spatial", "task": 8, "workers": 1}
        command("run", "launcher", *brief, server=server, name="act", out="served", **chosen)
    first, second = (f.trace(*f.rows()).actions for f in map(RunFolder, ("runs/act", "served")))
    assert np.allclose(first, second, atol=1e-4)
