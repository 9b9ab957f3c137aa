"""LIBERO-RIG as a benchmark of `vla-eval run`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from vla_eval import specs
from vla_eval.benchmarks.base import StepBenchmark, StepResult

from libero_rig.effect import require_effect
from libero_rig.episode import Episode
from libero_rig.errors import InputError
from libero_rig.faults import load_ladders
from libero_rig.faults.inference import require_no_latency
from libero_rig.manifest import Manifest
from libero_rig.policies.served.conversion import take_rows, to_commands
from libero_rig.policies.served.profile import load_profile
from libero_rig.policies.served.protocols.vla_eval import VlaEvalSession
from libero_rig.policies.served.wire import find_actions
from libero_rig.render import RENDERERS
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import NOMINAL, SCENE_CAMERA, suite_named
from libero_rig.tasks.scene import load_scene, prepare_scenes


class RigBenchmark(StepBenchmark):
    """One suite under one fault. vla-eval's episode k is the manifest's start k."""

    render_backends = frozenset({"gpu", "cpu"})
    _ALL_RECORD_FIELDS = frozenset({"reward", "done", "success", "action"})

    @classmethod
    def configure_render(cls, mode: str) -> dict[str, str]:
        """Leave it to the `renderer` parameter, so that both of vla-eval's modes score alike."""
        return {}

    def __init__(
        self,
        suite: str = "libero_spatial",
        axis: str = NOMINAL,
        level: int = 0,
        tasks: Sequence[int] | None = None,
        max_seconds: float | None = None,
        ladders: str | None = None,
        renderer: str = RENDERERS[0],
        # A server may ask for these.
        send_wrist_image: bool = False,
        send_state: bool = False,
        absolute_action: bool = False,
    ) -> None:
        super().__init__()
        tasks = suite_named(suite).tasks if tasks is None else tasks
        if not tasks:
            raise InputError("The list of tasks is empty. Leave it out to run them all.")
        self._manifest = Manifest(load_ladders(ladders))
        self._keys = [EpisodeKey(suite, task, axis, level, 0) for task in tasks]
        self._settings = Settings(absolute_action, max_seconds, renderer=renderer)
        first, *_ = [self._manifest.spec(key, self._settings) for key in self._keys]
        require_no_latency(first.faults)
        prepare_scenes([(suite, task) for task in tasks])
        self._episode = Episode(first)
        asks = {
            "send_wrist_image": send_wrist_image,
            "send_state": send_state,
            "absolute_action": absolute_action,
        }
        self._profile = VlaEvalSession.agreed(load_profile("vla-eval"), asks)

    def get_tasks(self) -> list[dict[str, Any]]:
        # vla-eval tells the server all of these, so they say nothing of the fault.
        return [
            {"name": load_scene(suite, task).instruction, "suite": suite, "task_id": task}
            for suite, task, *_ in self._keys
        ]

    def reset(self, task: Mapping[str, Any]) -> Mapping[str, Any]:
        key = self._keys[0]._replace(task=task["task_id"], start=task.get("episode_idx", 0))
        rig = self._episode.rig if self._episode.spec.key.task == key.task else None
        spec = self._manifest.spec(key, self._settings)
        require_effect(spec)
        self._episode = Episode(spec, rig)
        return self._observe()

    def step(self, action: Mapping[str, Any]) -> StepResult:
        meaning, episode = self._profile.actions, self._episode
        reply = find_actions(dict(action), ("actions" if "actions" in action else "action",))
        commands = to_commands(take_rows(reply, meaning, None), meaning)
        if len(commands) != 1:
            raise InputError("The server sent a whole chunk. Start it with a chunk_size.")
        episode.step(commands[0])
        self._recorder.record_step(
            reward=float(episode.success),
            done=episode.done,
            success=episode.success,
            action=commands[0].astype(np.float32),
        )
        return StepResult(self._observe(), float(episode.success), episode.done, {})

    def make_obs(self, raw_obs: Mapping[str, Any], task: Mapping[str, Any]) -> dict[str, Any]:
        return VlaEvalSession.request(self._profile, raw_obs)

    def get_step_result(self, step_result: StepResult) -> dict[str, Any]:
        return {"success": self._episode.success}

    def get_metadata(self) -> dict[str, Any]:
        return {
            "max_steps": self._episode.max_steps,
            "max_episodes_per_task": len(self._episode.rig.scene.starts),
            "suite": self._keys[0].suite,
        }

    def get_action_spec(self) -> dict[str, specs.DimSpec]:
        return {
            "position": specs.POSITION_DELTA,
            "rotation": specs.ROTATION_AA,
            "gripper": specs.GRIPPER_CLOSE_POS,
        }

    def get_observation_spec(self) -> dict[str, specs.DimSpec]:
        spec = dict.fromkeys(self._profile.images, specs.IMAGE_RGB) | {"language": specs.LANGUAGE}
        return spec | ({"state": specs.STATE_EEF_POS_AA_GRIP} if self._profile.states else {})

    def _observe(self) -> Mapping[str, Any]:
        observation = self._episode.observe()
        self._recorder.record_video(observation[f"{SCENE_CAMERA}_image"][::-1].copy())
        return observation
