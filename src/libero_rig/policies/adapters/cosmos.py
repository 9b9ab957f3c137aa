"""Cosmos Policy for libero-rig's launcher. Run it in a checkout of NVlabs/cosmos-policy."""

from __future__ import annotations

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

RELEASED = "nvidia/Cosmos-Policy-LIBERO-Predict2-2B"
STATISTICS, EMBEDDINGS = "libero_dataset_statistics.json", "libero_t5_embeddings.pkl"
# What its code reads of the published LIBERO settings. Their own class comes with a script that
# imports LIBERO, which the model doesn't need.
SETTINGS = {
    "suite": "libero",
    "config": "cosmos_predict2_2b_480p_libero__inference_only",
    "config_file": "cosmos_policy/config/config.py",
    "chunk_size": 16,
    "use_third_person_image": True,
    "num_third_person_images": 1,
    "use_wrist_image": True,
    "num_wrist_images": 1,
    "use_proprio": True,
    "normalize_proprio": True,
    "unnormalize_actions": True,
    "use_jpeg_compression": True,
    "trained_with_image_aug": True,
    "use_variance_scale": False,
}


class Policy:
    """Cosmos Policy, from a hub id, a `.pt` file or a folder that holds one.

    `statistics` and `embeddings` name those files if they are not beside the weights.
    """

    batch_size = 1

    def __init__(
        self,
        checkpoint: str = RELEASED,
        seed: int = 195,
        statistics: str = "",
        embeddings: str = "",
    ) -> None:
        os.environ["DETERMINISTIC"] = "True"
        from cosmos_policy.experiments.robot import cosmos_utils

        on_hub = cosmos_utils.is_hf_checkpoint_path(checkpoint) and not checkpoint.endswith(".pt")
        if on_hub and not Path(checkpoint).exists():
            beside = f"{checkpoint}/{STATISTICS}", f"{checkpoint}/{EMBEDDINGS}"
        else:
            weights = _local_weights(checkpoint)
            checkpoint, texts = str(weights), weights.with_name(EMBEDDINGS)
            # The embeddings are of LIBERO's instructions, and are the same for any weights.
            beside = (
                statistics or _local(weights.with_name(STATISTICS), "statistics"),
                str(texts) if texts.exists() else f"{RELEASED}/{EMBEDDINGS}",
            )
        cosmos_utils.init_t5_text_embeddings_cache(
            _local(embeddings, "embeddings") if embeddings else beside[1]
        )
        ranges = cosmos_utils.load_dataset_stats(
            _local(statistics, "statistics") if statistics else beside[0]
        )
        config = SimpleNamespace(ckpt_path=checkpoint, **SETTINGS)
        self._loaded = (config, cosmos_utils.get_model(config)[0], ranges)
        self._seed = seed

    def act_batch(self, requests: list[dict[str, Any]]) -> list[Any]:
        """Return the 16 actions for the one request."""
        from cosmos_policy.experiments.robot.cosmos_utils import get_action
        from cosmos_policy.utils.utils import set_seed_everywhere

        (request,) = requests
        # Its script does this before every step when it is told to be deterministic.
        set_seed_everywhere(0)
        instruction = request.pop("instruction")
        result = get_action(
            *self._loaded,
            request,
            instruction,
            seed=self._seed,
            num_denoising_steps_action=5,
            # This only decodes a video and a value, once the actions are drawn.
            generate_future_state_and_value_in_parallel=False,
        )
        return [result["actions"]]


def _local_weights(checkpoint: str) -> Path:
    path = Path(_local(checkpoint, "checkpoint"))
    found = sorted(path.glob("*.pt")) if path.is_dir() else [path]
    if len(found) != 1:
        raise FileNotFoundError(
            f"{path} holds {len(found)} .pt files. Name the weights with --arg checkpoint=FILE."
        )
    return found[0]


def _local(place: str | Path, argument: str) -> str:
    """An absolute path, because Cosmos takes most relative ones for names on the hub."""
    path = Path(place).expanduser().absolute()
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Give its place with --arg {argument}=PATH.")
    return str(path)
