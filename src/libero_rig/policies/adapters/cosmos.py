"""Cosmos Policy for libero-rig's launcher. Run it in a checkout of NVlabs/cosmos-policy."""

from __future__ import annotations

import os
from typing import Any


class Policy:
    batch_size = 1

    def __init__(
        self, checkpoint: str = "nvidia/Cosmos-Policy-LIBERO-Predict2-2B", seed: int = 195
    ) -> None:
        os.environ["DETERMINISTIC"] = "True"
        from cosmos_policy.experiments.robot import cosmos_utils
        from cosmos_policy.experiments.robot.libero.run_libero_eval import PolicyEvalConfig

        config = PolicyEvalConfig(
            config="cosmos_predict2_2b_480p_libero__inference_only",
            ckpt_path=checkpoint,
            dataset_stats_path=f"{checkpoint}/libero_dataset_statistics.json",
            t5_text_embeddings_path=f"{checkpoint}/libero_t5_embeddings.pkl",
        )
        cosmos_utils.init_t5_text_embeddings_cache(config.t5_text_embeddings_path)
        statistics = cosmos_utils.load_dataset_stats(config.dataset_stats_path)
        self._loaded = (config, cosmos_utils.get_model(config)[0], statistics)
        self._seed = seed

    def act_batch(self, requests: list[dict[str, Any]]) -> list[Any]:
        from cosmos_policy.experiments.robot.cosmos_utils import get_action
        from cosmos_policy.utils.utils import set_seed_everywhere

        (request,) = requests
        # Its script does this before every step when it is told to be deterministic.
        set_seed_everywhere(0)
        instruction = request.pop("instruction")
        result = get_action(
            *self._loaded, request, instruction, seed=self._seed, num_denoising_steps_action=5
        )
        return [result["actions"]]
