"""Follows each page from top to bottom, in an empty folder, on fewer and shorter episodes."""

import ast
import contextlib
import io
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import synthetic
from libero_rig.manifest import Selection
from libero_rig.run.folder import RunFolder
from tests.command_line import command
from tests.docs import expected
from tests.docs.pages import COMMANDS, PAGES, ROOT, blocks, commands, documented
from tests.policies import servers
from tests.policies.models import still
from tests.policies.test_adapters import CHECKOUTS
from tests.policies.test_python import launcher_process

BRIEF = {"--task": 0, "--starts": 1, "--workers": 1}
PLAYED = BRIEF | {"--max-seconds": 0.1}
# Put in place of the page's own values.
NARROWER = {
    "run": PLAYED,
    "tolerance": PLAYED | {"--per-task": 2},
    "diagnose": PLAYED | {"--level": 2},
    "preflight": BRIEF | {"--published": 2, "--suite": "libero_spatial"},
    "collect": {"--task": 0, "--tries": 1, "--workers": 1},
    "train": {"--steps": 2},
    "replay": {"--image-size": 32},
}
# Commands that start a model's own server. A stand-in that speaks its protocol takes their place.
MODEL_SERVERS = (
    "uv run ",
    "python vla-scripts/",
    "python deploy.py",
    "sed -i ",
    "python -m torch.distributed.run",
    "vla-eval serve",
)
# Other harnesses' commands. The test of each takes its command from the page.
HARNESS_TESTS = {"vla-eval": "test_vla_eval.py", "lerobot-eval": "test_lerobot.py"}
# Long pages, whose commands have quick tests of their own.
LONG_PAGES = {"cluster", "models", "reports", "scripts", "training", "tutorial"}
FOLLOWED = [page for page in PAGES if blocks(page)]
MY_POLICY = "def act(observation):\n    return [0, 0, -0.5, 0, 0, 0, -1]\n"


def narrowed(words):
    options = dict(NARROWER.get(words[0], {}))
    if words[0] == "run" and not {"--rig", "--axis", "--level"} & set(words):
        options |= {"--axis": "base_pose", "--level": 5}
    if "--shard" in words:
        options |= {"--starts": 2}
    return [*words, *(str(part) for option in options.items() for part in option)]


class Reader(contextlib.ExitStack):
    """Has what a page takes for granted, and does what it says."""

    def __init__(self, page):
        super().__init__()
        self.variables, self.launched = {}, None
        Path("my_policy.py").write_text(MY_POLICY)
        Path("examples").symlink_to(ROOT / "examples")
        getattr(self, f"before_{page.stem.replace('-', '_')}", lambda: None)()

    def short_run(self, out):
        self.libero_rig(["run", "my_policy.py:act", "--out", out])

    def before_tolerance(self):
        episodes = synthetic.rows(synthetic.study(policies=1, starts=1))
        for name in ("old", "new"):
            synthetic.write_run(
                [(*row[:6], 1) for row in episodes], Path("runs", name), Selection(starts=1)
            )

    def before_cluster(self):
        for shard in range(2):
            run = f"run pi05 --name mine --server URL --out runs/shard-{shard} --shard {shard}/2"
            self.libero_rig(run.split())

    def before_models(self):
        for name, text in (file for checkout in CHECKOUTS.values() for file in checkout.items()):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    def before_reports(self):
        self.short_run("runs/mine")
        self.libero_rig(["run", "scripted", "--out", "runs/tuned"])
        Path("results.csv").write_text("model,suite,task_id,start,success\nm,libero_10,0,0,1\n")

    def before_formats(self):
        self.short_run("runs/mine")

    def before_python(self):
        self.short_run("runs/mine")
        episodes = synthetic.rows(synthetic.study(policies=2, starts=1))
        synthetic.write_table(episodes, Path("episodes.csv"))

    def before_training(self):
        self.libero_rig(["collect", "--out", "datasets", "--suite", "libero_spatial"])

    def broken_run(self):
        """The runs here are too short to show that a fault breaks a policy, and this one does."""
        rows = synthetic.rows(synthetic.study(policies=1, starts=8))
        weak = [(*r[:6], int(r[3] != "table_height")) for r in rows if r[1] == "libero_spatial"]
        synthetic.write_run(weak, Path("broken"), Selection(["libero_spatial"], starts=8))
        return "broken"

    def follow(self, language, text):
        named = re.match(r"# (\S+\.(?:py|toml))", text)
        if "lerobot-train" in text:
            road = (ROOT / "tests/learning/test_lerobot_road.py").read_text("utf-8")
            assert "docs/guides/training.md" in road, "that test runs this with the real lerobot"
        elif language == "sh":
            for words in commands(text, self.variables):
                self.shell(words)
        elif named:
            Path(named[1]).write_text(text)
        elif language == "python":
            self.python(text)
        else:
            assert language == "text", "a file needs its name in a comment, and a command to use it"

    def python(self, text):
        checks = [check for part, check in expected.PROGRAMS.items() if part in text]
        assert checks, "say in expected.py what this example should produce"
        # As in a notebook, a last line that is an expression has a value.
        last = ast.parse(text).body[-1]
        lines = text.splitlines()
        lines[last.lineno - 1] = "value = " * isinstance(last, ast.Expr) + lines[last.lineno - 1]
        Path("example.py").write_text("\n".join(lines))
        with contextlib.redirect_stdout(io.StringIO()) as out:
            names = runpy.run_path("example.py", run_name="__main__")
        assert all(check(**names, printed=out.getvalue()) for check in checks), out.getvalue()

    def shell(self, words):
        line = " ".join(words)
        print("$", line)
        if line.startswith(MODEL_SERVERS):
            return
        if words[0] == "make":
            self.make(words[1])
        elif words[0] == "ray":
            # Started, it would listen on every interface. tests/run/test_ray.py starts a cluster.
            ray = pytest.importorskip("ray.scripts.scripts").cli
            assert ray.commands[words[1]].make_context(words[1], words[2:]).args == []
        elif words[0] in HARNESS_TESTS:
            test = (ROOT / "tests" / "integrations" / HARNESS_TESTS[words[0]]).read_text("utf-8")
            assert f'documented("{words[0]}")' in test and documented(words[0]) == words
        elif line.startswith("python rig_launcher.py"):
            self.launched = self.enter_context(launcher_process(".", *words[2:]))
        else:
            assert words[0] == "libero-rig"
            self.libero_rig(words[1:])

    def make(self, target):
        """Run the target's own commands, with the package that is installed here."""
        makefile = (ROOT / "Makefile").read_text("utf-8")
        (recipe,) = re.findall(rf"^{target}:.*\n((?:\t.*\n)*)", makefile, re.M)
        for words in commands(recipe.replace("$(BIN)/", ""), {}):
            self.shell(words)

    def exec(self, words, script):
        """A script that isn't an example is the tests' own. A harness has a test of its own."""
        if script[0] in HARNESS_TESTS:
            test = (ROOT / "tests" / "integrations" / HARNESS_TESTS[script[0]]).read_text("utf-8")
            assert f'under_exec("{script[0]}")' in test
            COMMANDS["exec"].make_context("exec", [*words[1:], "--", *script])
            return
        for name in (word for word in script if word.endswith(".py") and not Path(word).exists()):
            Path(name).write_bytes((ROOT / "tests/scoring/stock_script.py").read_bytes())
        script = [sys.executable if word == "python" else word for word in script]
        if "--out" not in words:
            command(*words, "--", *script, "--max-steps", 2)
            return
        if "--axis" in words:
            # The page's own faults would each launch the script.
            words = [*words[: words.index("--axis")], "--axis", "table_height", "--level", "3"]
        brief = PLAYED | {"--axis": "nominal"}
        brief |= {} if "--suite" in words else {"--suite": "libero_spatial"}
        words = [*words, *(str(part) for option in brief.items() for part in option), "--", *script]
        given = COMMANDS["exec"].make_context("exec", words[1:]).params
        expected.COMMANDS["run"](command(*words), **given)

    def libero_rig(self, words):
        if words[0] == "exec":
            self.exec(words[: words.index("--")], words[words.index("--") + 1 :])
            return
        words = narrowed(words)
        if words[0] == "train":
            pytest.importorskip("torch")
        if "--aim" in words:
            words[words.index("--aim") + 1] = self.broken_run()
        if "--server" in words:
            place = words.index("--server") + 1
            suite, equals, _ = words[place].rpartition("=")
            words[place] = suite + equals + self.server_for(words[1])
        given = COMMANDS[words[0]].make_context(words[0], words[1:]).params
        if given.get("ray"):
            del words[words.index("--ray") : words.index("--ray") + 2]
        expected.COMMANDS[words[0]](command(*words), **given)

    def server_for(self, policy):
        model = "pi05" if policy.endswith(".toml") else policy
        if servers.SERVERS[model] is servers.launched:
            return self.launched
        return self.enter_context(servers.SERVERS[model](lambda request: still(model)(request)))


def case(page):
    return pytest.param(
        page, id=page.stem, marks=[pytest.mark.integration] * (page.stem in LONG_PAGES)
    )


@pytest.mark.parametrize("page", [case(page) for page in FOLLOWED])
def test_the_page_can_be_followed(page, in_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader(page) as reader:
        for language, text in blocks(page):
            reader.follow(language, text)


@pytest.mark.integration
def test_the_slurm_script_runs_its_shard(tmp_path):
    port = next(filter(is_free, range(20_000, 30_000)))
    command("launcher", "--out", tmp_path)
    (tmp_path / "my_policy.py").write_text(MY_POLICY)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SERVE": "python rig_launcher.py my_policy.py:act --port $PORT",
        "SLURM_JOB_ID": str(port),
        "SLURM_ARRAY_TASK_ID": "3",
    }
    words = "launcher --name mine --out run --suite libero_10 --task 0 --axis nominal --starts 32"
    script = ["bash", ROOT / "examples" / "slurm_array.sh", *words.split(), "--max-seconds", "0.1"]
    subprocess.run(script, cwd=tmp_path, env=environment, check=True)
    assert [file.name for file in (tmp_path / "run").glob("*.sqlite")] == ["shard-3-of-16.sqlite"]
    assert len(list(RunFolder(tmp_path / "run").scored())) == 2


def is_free(port):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False
