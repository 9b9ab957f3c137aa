"""The launcher's adapters, each over a mock of its model's checkout."""

import sys
from pathlib import Path

import numpy as np
import pytest

from libero_rig import InputError
from libero_rig.policies.adapters import cosmos
from libero_rig.policies.resolve import resolve_policy
from tests.command_line import command
from tests.policies.models import played
from tests.policies.test_python import launcher_process

# The names and signatures that each adapter uses, as its model's repository has them.
CHECKOUTS = {
    "nora": {
        "experiments/libero/nora_utils.py": """
import types, numpy as np
class Nora:
    def __init__(self, model_path="", device=None):
        assert model_path == "declare-lab/nora-long-finetuned-libero-10"
        self.fast_tokenizer = types.SimpleNamespace(time_horizon=1)
    def inference(self, image, instruction, unnorm_key=None, unnormalizer=None):
        assert image.shape == (224, 224, 3) and instruction and unnorm_key == "libero_10"
        return np.tile([0, 0, 0, 0, 0, 0, 0.5], (self.fast_tokenizer.time_horizon, 1))
""",
    },
    "molmoact": {
        "experiments/libero/libero/__init__.py": "raise ImportError('LIBERO is not installed')",
        "experiments/libero/libero_utils.py": """
from libero.libero import get_libero_path
from libero.libero.envs import OffScreenRenderEnv
def resize_image(img, resize_size): return img
""",
        "experiments/libero/run_libero_eval.py": """
import libero_utils
from libero.libero import benchmark
def set_seed_everywhere(seed): ...
class AutoProcessor:
    @classmethod
    def from_pretrained(cls, checkpoint, *, trust_remote_code, torch_dtype, device_map,
                        padding_side="right"):
        assert checkpoint == "allenai/MolmoAct-7B-D-LIBERO-Long-0812"
        return cls()
class AutoModelForImageTextToText(AutoProcessor): ...
def step(img, wrist_img, language_instruction, model, processor, unnorm_key):
    assert type(processor) is AutoProcessor and unnorm_key == "libero_10_no_noops_modified"
    raise ValueError("parse_action produced no action (None/empty).")
""",
    },
    "cosmos": {
        "cosmos_policy/utils/utils.py": "def set_seed_everywhere(seed): ...",
        "cosmos_policy/experiments/robot/cosmos_utils.py": """
import os
loaded = []
def is_hf_checkpoint_path(path): return path.count("/") == 1 and path[0] not in "./"
def load(path):
    assert os.path.isfile(path) if path.startswith("/") else path.startswith("nvidia/"), path
    loaded.append(path)
def init_t5_text_embeddings_cache(path): load(path)
def load_dataset_stats(path): return load(path) or "statistics"
def get_model(cfg): return load(cfg.ckpt_path) or "model", None
def get_action(cfg, model, dataset_stats, obs, text, seed=1, num_denoising_steps_action=5,
               generate_future_state_and_value_in_parallel=True):
    assert (model, dataset_stats, seed) == ("model", "statistics", 195)
    assert not generate_future_state_and_value_in_parallel
    assert sorted(obs) == ["primary_image", "proprio", "wrist_image"]
    return {"actions": [[0, 0, 0, 0, 0, 0, 1]] * 16}
""",
    },
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("model", CHECKOUTS)
def test_each_adapter_calls_its_checkout(model, tmp_path):
    write(tmp_path, CHECKOUTS[model])
    command("launcher", model, "--out", tmp_path)
    suite = [] if model == "cosmos" else ["--arg", "suite=libero_10"]
    with launcher_process(tmp_path, f"rig_{model}.py:Policy", *suite) as url:
        assert np.array_equal(played(model, url, seconds=0.3).actions, [[0] * 6 + [1]] * 6)
        if suite:
            with resolve_policy(model, name="n", servers=[url]).started() as source:
                assert source.spec.suites == ("libero_10",)
            with pytest.raises(InputError, match="for libero_10, not libero_goal"):
                played(model, f"libero_goal={url}")


@pytest.fixture
def cosmos_files(tmp_path, monkeypatch):
    """Loads the adapter, and gives the embeddings, statistics and weights that it opened."""
    files = ["runs/a/w.pt", f"runs/a/{cosmos.STATISTICS}", f"runs/a/{cosmos.EMBEDDINGS}"]
    others = ["b/1.pt", "b/2.pt", "data/mine/ranges.json"]
    write(tmp_path, CHECKOUTS["cosmos"] | dict.fromkeys(files + others, ""))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DETERMINISTIC", "")

    def load(**arguments):
        cosmos.Policy(**arguments)
        loaded = sys.modules["cosmos_policy.experiments.robot.cosmos_utils"].loaded
        return [path.removeprefix(f"{Path.cwd()}/") for path in loaded]

    yield load
    for name in [name for name in sys.modules if name.startswith("cosmos_policy")]:
        del sys.modules[name]


@pytest.mark.parametrize("checkpoint", ["runs/a", "./runs/a/", "runs/a/w.pt"])
def test_cosmos_loads_a_local_checkpoint_with_the_files_beside_it(cosmos_files, checkpoint):
    names = cosmos.EMBEDDINGS, cosmos.STATISTICS, "w.pt"
    assert cosmos_files(checkpoint=checkpoint) == [f"runs/a/{name}" for name in names]


def test_cosmos_takes_statistics_from_elsewhere_and_the_released_embeddings(cosmos_files):
    loaded = cosmos_files(checkpoint="b/1.pt", statistics="data/mine/ranges.json")
    assert loaded == [f"{cosmos.RELEASED}/{cosmos.EMBEDDINGS}", "data/mine/ranges.json", "b/1.pt"]


@pytest.mark.parametrize(
    ("checkpoint", "message"),
    [("b", "holds 2 .pt files"), ("b/1.pt", "--arg statistics="), ("b/3.pt", "--arg checkpoint=")],
)
def test_cosmos_guesses_neither_weights_nor_statistics(cosmos_files, checkpoint, message):
    with pytest.raises(FileNotFoundError, match=message):
        cosmos_files(checkpoint=checkpoint)
