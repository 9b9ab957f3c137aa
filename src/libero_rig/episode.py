"""One episode: a pure function of its spec and its actions."""

import math
import threading
from collections.abc import Hashable
from typing import Any, Literal

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from libero_rig._support.physics import mujoco
from libero_rig.camera_observations import observe_cameras
from libero_rig.capture import Capture
from libero_rig.errors import InputError
from libero_rig.faults.base import CAMERA_HOOKS, Moment, steps_per_second
from libero_rig.faults.hooks import NoActionYet, acting, by_hook, through
from libero_rig.faults.onset import Onsets, step_times_s
from libero_rig.observation import Observation
from libero_rig.render import CameraView, ImageSize, Renderer
from libero_rig.sim.controller import SUBSTEP_HZ
from libero_rig.sim.engine import use_collider
from libero_rig.sim.goal import GoalChecker
from libero_rig.sim.readings import read_arm
from libero_rig.sim.rig import IDLE, NO_ERRORS, Rig
from libero_rig.spec import EpisodeSpec
from libero_rig.suites import CAMERAS, NOMINAL_HZ
from libero_rig.tasks.scene import load_scene

ACTION_SIZE = 7
# Far past any reach or turn that means something, and small enough that no product overflows.
MAX_COMMAND = 1e6
# Settled starts, 6 KB each. Most faults act only afterwards, so their episodes share one.
_SETTLED: dict[Hashable, tuple[np.ndarray, np.ndarray, np.ndarray, int]] = {}
MAX_SETTLED = 4000
_thread = threading.local()

# Why an episode failed at once.
Flag = Literal["nan_action", "diverged"]


class Episode:
    """An episode, which starts settled and with its faults in place.

    A deep copy or a pickle of it has a simulation of its own, and goes on with the same bits.
    """

    actions: list[np.ndarray]
    success: bool
    # A bit for each stove whose flame the cameras show.
    burner_lit: int
    flag: Flag | None
    # What draws its frames, if not the process's own renderer of the settings' kind.
    renderer: Renderer | None = None
    # Each camera's view before each step, kept only for a fault that may show an earlier one.
    _past_views: dict[str, list[CameraView]]

    def __init__(self, spec: EpisodeSpec, rig: Rig | None = None, *, narrows: bool = True) -> None:
        """Begin the episode, on `rig` if one of this task can be used again.

        Without `narrows` it is slower, and has the last bits that release 0.1.0 gave.
        """
        self.spec = spec
        self.rig = rig or Rig(load_scene(spec.key.suite, spec.key.task))
        self.rig.narrows = narrows
        self.goal_checker = GoalChecker(self.rig)
        self._hooks = by_hook(spec.faults)
        self._times_s = step_times_s(spec.faults)
        self._reset()
        self.max_steps = max(1, self._steps_in(spec.settings.time_limit_s(spec.key.suite)))

    def __getstate__(self) -> dict[str, Any]:
        # Another process can't import the class of a plug-in's fault, so it travels by value.
        return vars(self) | {"spec": cloudpickle.dumps(self.spec), "_hooks": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        spec = cloudpickle.loads(state["spec"])
        vars(self).update(state, spec=spec, _hooks=by_hook(spec.faults))

    @property
    def steps(self) -> int:
        """How many actions have run."""
        return len(self.actions)

    @property
    def seconds(self) -> float:
        """How much simulated time has passed."""
        return self.now().seconds

    @property
    def done(self) -> bool:
        """Whether the goal holds, the episode is flagged, or its time is up."""
        return self.success or self.flag is not None or self.steps >= self.max_steps

    def now(self, camera: str = "") -> Moment:
        """Return the present moment, as the faults' hooks are told it."""
        return Moment(self.steps, self.rig.loop.hz, self.spec.noise_seed, camera, self._times_s)

    def step(self, action: ArrayLike) -> None:
        """Run one action. Once the episode is flagged, nothing more moves."""
        action = as_action(action)
        if self.flag:
            return
        now = self.now()
        for camera, views in self._past_views.items():
            views.append(self.view(camera))
        self.actions.append(action)
        # In plain Python: with the cache that a step leaves, each NumPy function costs 10 µs.
        if all(map(math.isfinite, action.tolist())):
            self._run(action, now)
        else:
            self.flag = "nan_action"
        self.success = self.flag is None and self.goal_checker.goal_holds()
        self._update_onsets()

    def observe(self) -> Observation:
        """Return what the policy is told. Nothing in it names the fault."""
        sample, rest = self.sense()
        return Observation(read_arm(sample), **rest)

    def sense(self) -> tuple[np.void, dict[str, Any]]:
        """Return an observation in two parts: a sample for `read_arm`, and the other keys."""
        sample = self.rig.sensed()
        if faults := self._hooks["on_reading"]:
            for fault in acting(faults, now := self.now()):
                fault.on_reading(sample, now)
        settings = self.spec.settings
        seen = observe_cameras(map(self.capture, settings.cameras), settings, sample)
        return sample, {"instruction": self.rig.scene.instruction} | seen

    def frame(self, camera: str) -> np.ndarray:
        """Draw the frame that a camera delivers now, bottom row first."""
        return self.capture(camera).image()

    def capture(
        self, camera: str, size: ImageSize | None = None, renderer: Renderer | None = None
    ) -> Capture:
        """Return what a camera delivers now, yet to be drawn, at the settings' size or another.

        Any camera of the scene will do, but faults of the pipeline act only on the rig's two.
        """
        settings, past = self.spec.settings, self._past_views.get(camera)
        size = settings.image_size if size is None else size
        views, faults = [*(past or ()), self.view(camera)], {} if past is None else self._hooks
        drawn_by = renderer or self.renderer or settings.renderer
        return Capture(drawn_by, size, views, faults, self.now(camera))

    def view(self, camera: str) -> CameraView:
        """Return what a camera faced when the sensors were last sampled."""
        rig = self.rig
        fov_degrees = rig.model.cam_fovy.item(rig.camera_ids[camera])
        body_poses, camera_pose = rig.buffers.poses.copy(), rig.camera_pose(camera)
        return CameraView(rig.scene, body_poses, camera_pose, fov_degrees, self.burner_lit)

    def checkpoint(self) -> np.ndarray:
        """Return the state between two steps, from which `resume` can go on."""
        return self.rig.checkpoint()

    def resume(self, checkpoint: np.ndarray, actions: ArrayLike) -> None:
        """Go to a checkpoint that was taken after `actions`. Observations follow from next step."""
        taken = [as_action(action) for action in np.asarray(actions)]
        if self._hooks["on_step"] or self._past_views:
            # A checkpoint holds neither what these hooks did to the rig, nor earlier views.
            self._reset()
            for action in taken:
                self.step(action)
        self.actions, self.success, self.flag = taken, False, None
        self._update_onsets()
        self.rig.load_checkpoint(checkpoint)
        self.rig.buffers.arm["skip_measurement"] = not (taken or self.spec.settings.settle_steps)

    def _reset(self) -> None:
        self.actions, self.success, self.flag = [], False, None
        has_pipeline = any(self._hooks[hook] for hook in CAMERA_HOOKS)
        self._past_views = {camera: [] for camera in CAMERAS if has_pipeline}
        self.rig.restore(self.spec.fixtures)
        use_collider(self.rig.model, self.spec.settings.collider)
        constant = [fault for fault in self._hooks["apply"] if not fault.is_timed]
        early = [fault for fault in constant if not fault.after_settling]
        for fault in early:
            fault.apply(self.rig)
        self._settle(is_shared=self.spec.state is None and not early)
        for fault in constant:
            if fault.after_settling:
                fault.apply(self.rig)
        self.rig.has_loose_gears = any(fault.loosens_gears for fault in self.spec.faults)
        self._onsets = Onsets()
        self._update_onsets()
        self.rig.refresh()

    def _update_onsets(self) -> None:
        if timed := [fault for fault in self._hooks["apply"] if fault.is_timed]:
            self._onsets.update(self.rig, timed, self.now())

    def _settle(self, is_shared: bool) -> None:
        """Load the start and settle it, or take it from an episode that has done just that."""
        rig, spec, settings, state = self.rig, self.spec, self.spec.settings, self.spec.state
        fixtures = np.array(list(spec.fixtures.values())).tobytes()
        settling = settings.settle_steps, settings.settle_gripper, settings.collider
        key = rig.scene, spec.key.start, fixtures, settling, rig.narrows
        if is_shared and (settled := _SETTLED.get(key)):
            checkpoint, rig.buffers.sample[:], rig.buffers.poses[:], self.burner_lit = settled
            mujoco.mj_resetData(rig.model, rig.data)
            rig.load_checkpoint(checkpoint)
            return
        rig.load_state(rig.scene.starts[spec.key.start] if state is None else state)
        self.burner_lit = self.goal_checker.burner_is_lit()
        idle = np.array([0.0] * 6 + [settings.settle_gripper])
        for _ in range(settings.settle_steps):
            self._advance(idle, False, round(SUBSTEP_HZ / NOMINAL_HZ), NO_ERRORS)
        if is_shared and settings.settle_steps and not self.flag and len(_SETTLED) < MAX_SETTLED:
            sample, poses = rig.buffers.sample.copy(), rig.buffers.poses.copy()
            _SETTLED[key] = rig.checkpoint(), sample, poses, self.burner_lit

    def _sent(self, step: int) -> np.ndarray:
        return self.actions[step].copy()

    def _run(self, action: np.ndarray, now: Moment) -> None:
        absolute, errors = self.spec.settings.absolute, NO_ERRORS
        if faults := self._hooks["on_step"]:
            for fault in acting(faults, now):
                fault.on_step(self.rig, now)
        if faults := self._hooks["on_action"]:
            try:
                action = through(faults, "on_action", self._sent, action, now)
            except NoActionYet:
                action, absolute = IDLE, False
        substeps = self._substeps_by(self.steps) - self._substeps_by(self.steps - 1)
        if faults := self._hooks["on_feedback"]:
            errors = np.zeros((substeps, 6))
            for fault in acting(faults, now):
                fault.on_feedback(errors, now)
            errors = errors if errors.any() else NO_ERRORS
        if math.hypot(*action.tolist()) > MAX_COMMAND:
            action = action.clip(-MAX_COMMAND, MAX_COMMAND)
        self._advance(action, absolute, substeps, errors)

    def _advance(
        self, action: np.ndarray, absolute: bool, substeps: int, errors: np.ndarray
    ) -> None:
        # Stock updates the burner after a step, so its frames show the state before it.
        self.burner_lit = self.goal_checker.burner_is_lit()
        if not self.rig.advance(action, absolute=absolute, substeps=substeps, errors=errors):
            self.flag = "diverged"

    def _substeps_by(self, steps: int) -> int:
        """Count from the start, so that time keeps to a rate that doesn't divide 500 Hz."""
        known = min(steps, len(self._times_s) - 1)
        steady = (steps - known) * SUBSTEP_HZ / self.rig.loop.hz
        return math.floor(self._times_s[known] * SUBSTEP_HZ + steady + 0.5)

    def _steps_in(self, seconds: float) -> int:
        """Return the number of steps whose time is nearest to this."""
        times_s = self._times_s
        if seconds < times_s[-1]:
            return int(np.abs(np.subtract(times_s, seconds)).argmin())
        final_hz = steps_per_second(self.spec.faults) if times_s[1:] else self.rig.loop.hz
        return len(times_s) - 1 + round((seconds - times_s[-1]) * final_hz)


def begin_episode(spec: EpisodeSpec) -> Episode:
    """Begin an episode on this thread's own rig, which ends the thread's previous episode."""
    scene = load_scene(spec.key.suite, spec.key.task)
    rig = getattr(_thread, "rig", None)
    if rig is None or rig.scene is not scene:
        rig = _thread.rig = Rig(scene)
    return Episode(spec, rig)


def as_action(action: ArrayLike) -> np.ndarray:
    """Return a copy of an action as seven floats, or raise `InputError`."""
    expected = "An action is 7 numbers: translation (3), rotation vector (3), gripper (1)."
    try:
        values = np.array(action, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Got a {type(action).__name__} that isn't numbers. {expected}") from error
    if values.shape != (ACTION_SIZE,):
        raise InputError(f"Got an action of shape {values.shape}. {expected}")
    return values
