"""The Gymnasium vector environment, which steps and draws on all cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.typing import ArrayLike

from libero_rig import render
from libero_rig._support.host import usable_cores
from libero_rig._support.read_ahead import spare_threads
from libero_rig._support.threads import Threads
from libero_rig.camera_observations import camera_keys
from libero_rig.env import RigEnv, make
from libero_rig.environment.draws import Suites, Tasks
from libero_rig.episode import ACTION_SIZE
from libero_rig.errors import InputError, require_count, require_name, require_type
from libero_rig.sim.readings import read_arm
from libero_rig.sim.stepping import SAMPLE

Batch = dict[str, Any]
Info = dict[str, Any]


def make_vec(
    suite: Suites | None = None,
    num_envs: int = 1,
    task: Tasks = None,
    *,
    fresh: bool = True,
    threads: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> "RigVectorEnv":
    """Build environments to train in, as one Gymnasium `VectorEnv` that runs on all cores.

    Args:
        suite, task: One or several of each; by default, every task. Each reset draws one.
        num_envs: How many environments there are.
        fresh: Whether each reset draws a new start and rig, or one of the benchmark's episodes.
        threads: How many step at once; by default, one for each core. It changes no result.
        autoreset_mode: Gymnasium's "NextStep", "SameStep" or "Disabled".
        options: Any other arguments of `make`, such as `rig`, `image_size` and `reward`.

    Example:
        rig = {"camera_orientation": {"degrees": [0, 10]}}
        envs = libero_rig.make_vec("libero_object", num_envs=8, rig=rig, image_size=128)
        observations, infos = envs.reset(seed=0)
    """
    require_count("num_envs", num_envs or 0)
    require_count("threads", threads)
    if not isinstance(autoreset_mode, AutoresetMode):
        modes = [mode.value for mode in AutoresetMode]
        autoreset_mode = AutoresetMode(require_name("autoreset mode", autoreset_mode, modes))
    template = make(suite, task, fresh=fresh, **options)
    return RigVectorEnv([template.sibling] * num_envs, threads or usable_cores(), autoreset_mode)


class RigVectorEnv(SyncVectorEnv):
    """Gives what `SyncVectorEnv` would, from threads. `step` also takes chunks of actions."""

    envs: list[RigEnv]  # type: ignore[assignment]
    observation_space: gymnasium.spaces.Dict
    single_observation_space: gymnasium.spaces.Dict

    def __init__(
        self, env_fns: Sequence[Callable[[], RigEnv]], threads: int, autoreset_mode: AutoresetMode
    ) -> None:
        super().__init__(env_fns, autoreset_mode=autoreset_mode)
        # Gymnasium 1.1 writes the mode into the metadata that all environments share.
        self.metadata = self.metadata | {"autoreset_mode": autoreset_mode}
        self._threads = Threads(min(threads, self.num_envs))
        # A single environment's two cameras may use a second core, if that is idle.
        self._spare_threads = spare_threads() if self.num_envs == 1 < threads else None
        self._has_begun, self._has_ended = False, np.zeros(self.num_envs, bool)
        tasks, settings = self.envs[0].draws.tasks, self.envs[0].draws.settings
        self._camera_keys = [
            [f"{camera}_{key}" for key in camera_keys(settings)] for camera in settings.cameras
        ]
        drawn = [(key, self.observation_space[key]) for keys in self._camera_keys for key in keys]
        self._drawn_layout: list[Any] = [(key, space.shape, space.dtype) for key, space in drawn]
        if settings.cameras:
            render.prepare(settings.renderer, tasks)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Batch, Info]:
        """Reset every environment, or those in `options["reset_mask"]`.

        Environment `i` is seeded with `seed + i`, or with `seed[i]`. Each gets the other options.
        """
        require_type(Mapping, "a dict", options=options)
        seeds, options = self._seeds(seed), dict(options or {})
        is_chosen = self._checked_mask(options.pop("reset_mask", np.ones(self.num_envs, bool)))

        def begin(index: int) -> Info:
            if not is_chosen[index]:
                return {}
            info = self.envs[index].begin(seeds[index], options)
            self._has_ended[index] = False
            return info

        observations, infos = self._observed_after(begin)
        self._has_begun = True
        return observations, infos

    def step(self, actions: ArrayLike) -> tuple[Batch, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Run an action in each environment, or with shape (num_envs, steps, 7) a chunk of them.

        A chunk stops where its episode ends, and only the frames at its end are drawn.
        """
        chunks, mode = self._checked_chunks(actions), self.autoreset_mode
        if not self._has_begun:
            raise gymnasium.error.ResetNeeded("No episode has begun. Call reset() first.")
        if mode == AutoresetMode.DISABLED and self._has_ended.any():
            raise gymnasium.error.ResetNeeded(
                f"Environment {self._has_ended.argmax()} has ended, and autoreset is disabled. "
                'Call reset(options={"reset_mask": terminated | truncated}) first.'
            )
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        resets_at_once = mode == AutoresetMode.SAME_STEP

        def move(index: int) -> Info:
            env = self.envs[index]
            if self._has_ended[index]:
                return env.begin()
            env.run(chunks[index])
            rewards[index], terminated[index], truncated[index], info = env.outcome()
            if resets_at_once and env.episode.done:
                return {"final_obs": env.observe(), "final_info": info} | env.begin()
            return info

        observations, infos = self._observed_after(move)
        if not resets_at_once:
            self._has_ended = terminated | truncated
        return observations, rewards, terminated, truncated, infos

    step_chunk = step

    def close_extras(self, **kwargs: Any) -> None:
        """Close the environments, and end the threads."""
        super().close_extras(**kwargs)
        if hasattr(self, "_threads"):
            self._threads.close()

    def _observed_after(self, change: Callable[[int], Info]) -> tuple[Batch, Info]:
        """On the threads, call `change` with each environment's index, and then observe that."""
        count, cameras = self.num_envs, self._camera_keys
        infos, samples, others = [Info()] * count, np.empty(count, SAMPLE), [Batch()] * count
        batch: Batch = {key: np.empty(shape, dtype) for key, shape, dtype in self._drawn_layout}

        def draw(index: int, camera: int) -> None:
            for key in cameras[camera]:
                batch[key][index] = others[index].pop(key).result()

        def job(index: int) -> Iterator[None]:
            env, infos[index] = self.envs[index], change(index)
            samples[index], seen = env.episode.sense()
            others[index] = seen | env.observe_objects()
            if self._spare_threads:
                self._spare_threads.run(partial(draw, index), len(cameras))
                return
            # The scene camera's is the shorter part, which leaves less to wait for at the end.
            for camera in reversed(range(len(cameras))):
                yield
                draw(index, camera)

        self._threads.run(job, count)
        batch |= read_arm(samples)
        for key, first in others[0].items():
            values = tuple(seen[key] for seen in others)
            batch[key] = values if isinstance(first, str) else np.array(values)
        return {key: batch[key] for key in self.observation_space}, self._batched(infos)

    def _batched(self, infos: list[Info]) -> Info:
        """Return what Gymnasium's `_add_info` makes of these, sooner if they share their keys."""
        batch, keys = Info(), infos[0].keys()
        if "final_obs" in keys or any(info.keys() != keys for info in infos):
            for index, info in enumerate(infos):
                batch = self._add_info(batch, info, index)
            return batch
        for key in keys:
            values = [info[key] for info in infos]
            batch[key] = np.array(values, object if isinstance(values[0], str) else None)
            batch[f"_{key}"] = np.ones(len(infos), bool)
        return batch

    def _seeds(self, seed: Any) -> Sequence[int | None]:
        if seed is None or isinstance(seed, Integral):
            return [seed if seed is None else int(seed) + i for i in range(self.num_envs)]
        if np.shape(seed) != (self.num_envs,):
            raise InputError(
                f"`seed` can't be {seed!r:.80}. Give a whole number, or a list of {self.num_envs}."
            )
        return list(seed)

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise InputError(
                f"`reset_mask` can't be used. Give {self.num_envs} booleans, at least one true."
            )
        if not (self._has_begun or mask.all()):
            raise gymnasium.error.ResetNeeded("The first reset is of all. Leave out `reset_mask`.")
        return mask

    def _checked_chunks(self, actions: ArrayLike) -> np.ndarray:
        count = self.num_envs
        fix = f"Give an array of shape ({count}, {ACTION_SIZE}) or ({count}, steps, {ACTION_SIZE})."
        try:
            values = np.asarray(actions, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The actions aren't one array of numbers. {fix}") from error
        is_shaped = values.ndim in (2, 3) and values.shape[-1] == ACTION_SIZE
        if not (is_shaped and len(values) == count and values.size):
            raise InputError(f"Got actions of shape {values.shape}. {fix}")
        return values.reshape(count, -1, ACTION_SIZE)
