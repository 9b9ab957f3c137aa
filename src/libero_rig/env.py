"""The Gymnasium environment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from libero_rig._support.gym_support import register_spec
from libero_rig._support.physics import mujoco
from libero_rig._support.read_ahead import ReadAhead
from libero_rig.environment.draws import Draws, Suites, Tasks, tasks_named
from libero_rig.environment.object_poses import most_objects, observe_objects
from libero_rig.environment.spaces import action_space, observation_space
from libero_rig.episode import Episode, as_action
from libero_rig.errors import InputError, require_name, require_type
from libero_rig.failures.monitor import Monitor
from libero_rig.faults import load_ladders
from libero_rig.faults.rigfile import RigSource, as_toml_values, load_rig
from libero_rig.manifest import Manifest
from libero_rig.observation import Deferred
from libero_rig.policies.scripted import Teacher
from libero_rig.render import RENDERERS, ImageSize
from libero_rig.render.software.renderer import EnvRenderer
from libero_rig.replies import ReplyQueue
from libero_rig.sim.rig import Rig
from libero_rig.spec import COLLIDERS, Settings
from libero_rig.suites import NOMINAL, NOMINAL_HZ, SCENE_CAMERA
from libero_rig.tasks.bddl import load_bddl
from libero_rig.tasks.scene import load_scene

REWARDS = ("success", "progress")
# Text or a list would pass for True, as in absolute="no" or cameras=["agentview"].
SWITCHES = ("fresh", "object_poses", "witness", "cameras", "absolute")

# The reward, `terminated`, `truncated` and `info`; and then the same after an observation.
Outcome = tuple[float, bool, bool, dict[str, Any]]
StepResult = tuple[dict[str, Any], float, bool, bool, dict[str, Any]]


def make(
    suite: Suites | None = None,
    task: Tasks = 0,
    axis: str = NOMINAL,
    level: int = 0,
    *,
    bddl: Path | str | None = None,
    rig: RigSource | None = None,
    fresh: bool = False,
    reward: str = REWARDS[0],
    object_poses: bool = False,
    witness: bool = False,
    cameras: bool = True,
    image_size: ImageSize = 256,
    depth: bool = False,
    segmentation: bool = False,
    camera_matrices: str | None = None,
    absolute: bool = False,
    max_seconds: float | None = None,
    renderer: str = RENDERERS[0],
    collider: str = COLLIDERS[0],
    ladders: Path | str | None = None,
    render_mode: str | None = None,
) -> "RigEnv":
    """Build the environment of one LIBERO task, under one fault or under a rig file.

    Args:
        suite, task: The suite's name, and the task's number in it. Given lists, or None for all
            of a suite's tasks, each reset draws a task.
        bddl: A BDDL file that defines a task of your own, in place of a suite.
        axis, level: One of the benchmark's faults, and its severity from 1 to 5.
        rig: A TOML file of faults, or a dict of its tables, in place of an axis.
        fresh: Whether each reset draws a new start and rig, and not one of the benchmark's.
        reward: "success", or "progress" for the change in how far the task has got, from 0 to 1.
        object_poses: Whether observations have the objects' true poses.
        witness: Whether `info["witness_action"]` is what the scripted witness would do next.
        cameras, image_size: Whether observations have frames, and their side or (height, width).
        depth, segmentation: Whether each frame has a depth image beside it, or each pixel's label.
        camera_matrices: "nominal" for the matrices as they were calibrated, which come with depth
            by default, or "true" for those of the cameras as the faults leave them.
        absolute: Whether an action is a world pose of the gripper, and not a change in it.
        max_seconds: The simulated time that an episode is allowed, in place of its suite's own.
        renderer: "cpu", or "gl" for OpenGL.
        collider: "libccd", which is LIBERO's, or "native", MuJoCo's default from release 3.3.
        ladders: A TOML file of severity levels, in place of the built-in ones.
        render_mode: With "rgb_array", `render()` gives the scene camera's frame.

    Example:
        env = libero_rig.make("libero_goal", task=3, axis="base_pose", level=2)
        observation, info = env.reset(options={"start": 0})
        bumped = {"camera_orientation": {"degrees": 10, "from_s": 1.0}}
        env = libero_rig.make("libero_goal", task=3, rig=bumped)
    """
    if bddl is not None and suite is None:
        # The suite's name holds the file's digest, so the environment's id outlasts an edit.
        suite, bddl = load_bddl(bddl)[0], None
    if bddl is not None or suite is None:
        raise InputError("Name the task by a `suite` or by a `bddl` file, and by only one of them.")
    suite, task = as_toml_values([suite, list(task) if isinstance(task, range) else task])
    arguments = dict(locals(), rig=as_toml_values(rig))
    require_type((int, np.bool_), "True or False", **{name: arguments[name] for name in SWITCHES})
    of_cameras = ("image_size", "depth", "segmentation", "camera_matrices", "renderer")
    settings = Settings(
        absolute, max_seconds, **{name: arguments[name] for name in of_cameras}, collider=collider
    )
    settings = settings if cameras else replace(settings, cameras=())
    if rig is not None and (axis, level) != (NOMINAL, 0):
        raise InputError("Both a rig file and an axis were given. Put every fault in the rig.")
    manifest, rig_file = Manifest(load_ladders(ladders)), None if rig is None else load_rig(rig)
    draws = Draws(tasks_named(suite, task), axis, level, rig_file, manifest, settings)
    env = RigEnv(draws, Training(fresh, reward, object_poses, witness), render_mode)
    env.spec = register_spec(arguments, make.__kwdefaults__ or {})
    return env


@dataclass(frozen=True)
class Training:
    """What an environment offers a learner, beyond what the benchmark does. See `make`."""

    fresh: bool
    reward: str
    object_poses: bool
    witness: bool

    def __post_init__(self) -> None:
        require_name("reward", self.reward, REWARDS)


class RigEnv(gymnasium.Env[dict[str, Any], np.ndarray]):
    """One task, or several, as a Gymnasium environment. A deep copy or a pickle goes on alone.

    `terminated` means success; `truncated` means that time ran out or `info["flag"]` is set.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": NOMINAL_HZ}  # noqa: RUF012

    def __init__(self, draws: Draws, training: Training, render_mode: str | None) -> None:
        if render_mode is not None:
            require_name("render mode", render_mode, self.metadata["render_modes"])
        if training.witness and draws.settings.absolute:
            raise InputError("The witness's actions are deltas. Leave out `absolute` or `witness`.")
        draws.prepare(training.fresh)
        self.draws, self._training, self.render_mode = draws, training, render_mode
        self._object_rows = most_objects(draws.tasks) if training.object_poses else 0
        instructions = [load_scene(*task).instruction for task in draws.tasks]
        self.observation_space = observation_space(draws.settings, instructions, self._object_rows)
        self._build_own_parts()

    def sibling(self) -> "RigEnv":
        """Return a new environment like this one, which shares its draws and observation space.

        That space holds four arrays as large as each image.
        """
        other = object.__new__(RigEnv)
        vars(other).update(vars(self), _np_random=None)
        other._build_own_parts()
        return other

    def _build_own_parts(self) -> None:
        settings = self.draws.settings
        self._rig, self.action_space = Rig(load_scene(*self.draws.tasks[0])), action_space(settings)
        self._renderer = EnvRenderer() if settings.renderer == "cpu" else None
        # OpenGL draws one frame at a time.
        cameras = settings.cameras if self._renderer else ()
        self._frame_keys, self._read_ahead = [f"{c}_image" for c in cameras], ReadAhead()
        self._episode: Episode | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Another process can't import the class of a plug-in's fault, so it travels by value.
        return vars(self) | {"draws": cloudpickle.dumps(self.draws)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, draws=cloudpickle.loads(state["draws"]))

    @property
    def model(self) -> mujoco.MjModel:
        """MuJoCo's model of the present task."""
        return self._rig.model

    @property
    def data(self) -> mujoco.MjData:
        """MuJoCo's data of the present task."""
        return self._rig.data

    @property
    def instruction(self) -> str:
        """The text of the present task."""
        return self._rig.scene.instruction

    @property
    def episode(self) -> Episode:
        """The episode that the last reset began."""
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("No episode has begun. Call reset() first.")
        return self._episode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Begin the manifest's episode at `options["start"]`, or an episode drawn from the seed."""
        info = self.begin(seed, options)
        return self.observe(), info

    def begin(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Do what `reset` does, and return only its `info`."""
        require_type(Mapping, "a dict", options=options)
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        training = self._training
        spec, start = self.draws.draw(
            self.np_random, options or {}, training.fresh, seed is not None
        )
        if self._rig.scene is not (scene := load_scene(*spec.key.task_id)):
            self._rig = Rig(scene)
        episode = self._episode = Episode(spec, self._rig)
        episode.renderer, self._replies = self._renderer, ReplyQueue(episode)
        self._monitor = Monitor(episode) if training.reward == "progress" else None
        self._teacher = Teacher(episode) if training.witness else None
        self._progress = 0.0
        task = {"suite": scene.suite, "task": scene.task} if self.draws.tasks[1:] else {}
        return self._info() | {"start": start} | task

    def step(self, action: ArrayLike) -> StepResult:
        """Run one action of seven numbers. By default the reward is 1 while the goal holds."""
        self.run(as_action(action)[None])
        return self.observe(), *self.outcome()

    def step_chunk(self, actions: Iterable[ArrayLike]) -> StepResult:
        """Run one reply of a policy, up to the episode's end, and return what `step` does.

        Under inference latency, each call of this or of `step` counts as one query.
        """
        if not (reply := [as_action(action) for action in actions]):
            raise InputError("The chunk is empty. Give one or more actions of 7 numbers.")
        self.run(np.array(reply))
        return self.observe(), *self.outcome()

    def render(self) -> Any:
        """Return the scene camera's frame, the right way up."""
        return self.render_mode and self.episode.frame(SCENE_CAMERA)[::-1].copy()

    def run(self, reply: np.ndarray) -> None:
        """Do only the motion of `step_chunk`. A vector environment calls its parts one by one."""
        episode, was_done = self.episode, self.episode.done
        for action in self._replies.actions_for(reply)[0]:
            episode.step(action)
            if self._teacher:
                self._teacher.after_step()
            if episode.done and not was_done:
                break

    def outcome(self) -> Outcome:
        """Return the reward since this was last called, `terminated`, `truncated` and `info`."""
        episode = self.episode
        reward, truncated = float(episode.success), episode.done and not episode.success
        if self._monitor:
            self._monitor.after_step()
            # Were it the progress itself, to linger near the goal would pay more than to reach it.
            before, self._progress = self._progress, self._monitor.progress
            reward = self._progress - before
        return reward, episode.success, truncated, self._info()

    def observe(self) -> dict[str, Any]:
        """Return the present observation."""
        observation = self.episode.observe()
        # As a plain dict would give them, which is undrawn.
        draws = {key: dict.__getitem__(observation, key).result for key in self._frame_keys}
        for key, draw in self._read_ahead.lazily(draws).items():
            observation[key] = Deferred(draw)
        observation.update(self.observe_objects())
        return observation

    def observe_objects(self) -> dict[str, Any]:
        """Return the keys that `object_poses` adds to an observation, if it was asked for."""
        return observe_objects(self._rig, self._object_rows) if self._object_rows else {}

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = {"is_success": self.episode.success, "flag": self.episode.flag or ""}
        if self._monitor:
            info["progress"] = self._progress
        if self._teacher:
            info["witness_action"] = self._teacher.action.copy()
        return info
