"""The simulator's side of one of a script's environments, which behaves as stock LIBERO's does."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from libero_rig.effect import require_effect
from libero_rig.episode import Episode
from libero_rig.errors import InputError, RigError
from libero_rig.faults.base import Fault
from libero_rig.faults.control import ControlRate
from libero_rig.manifest import Manifest
from libero_rig.scripts.clock import SensorClock
from libero_rig.scripts.options import EnvOptions, Unsupported
from libero_rig.sim.controller import JOINTS, SUBSTEP_HZ
from libero_rig.sim.placement import Placer
from libero_rig.sim.rig import IDLE, Rig
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import NOMINAL, NOMINAL_HZ, TaskId
from libero_rig.tasks.scene import load_scene
from libero_rig.tasks.stock_facts import load_facts

CONTROLLER_POSE = ["controller_pos", "controller_mat"]
FAILURES = {
    "nan_action": "An action held NaN or infinity",
    "diverged": "The simulation diverged",
}


class ScriptEnv:
    """One `OffScreenRenderEnv`. After each call, the script is sent what `episode` observes.

    A subclass may override what the calls do, as scoring does. `spec_for` gives the faults of a
    task's start, and `settings` the renderer and the collider.
    """

    episode: Episode
    # If a call sets this, the script's global random number generators are then seeded with it.
    script_seed: int | None = None

    def __init__(
        self,
        task: TaskId,
        options: EnvOptions,
        spec_for: Callable[[TaskId, int], EpisodeSpec] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.task, self.options, self.settings = task, options, settings or Settings()
        # In this order, since assembling a scene records its facts too.
        self.rig, self.facts = Rig(load_scene(*task)), load_facts(*task)
        self.clock = SensorClock(options.control_freq)
        # The control rate that a fault sets, in place of the script's own.
        self._fault_hz: float | None = None
        self._spec_for = spec_for or _nominal_spec
        self._placer = Placer(
            self.rig.scene,
            self.facts,
            hard_reset=options.hard_reset,
            noise_rad=options.joint_noise.magnitude or 0.0,
            noise_type=options.joint_noise.type,
        )
        self._steps_since_reset, self._success = 0, False

    @property
    def success(self) -> bool:
        """Whether the task's goal holds, which is `check_success()` and the reward."""
        return self._success

    @property
    def done(self) -> bool:
        """What the script gets as a step's `done`, which in stock is success."""
        return self.success

    def construct(self, random: np.random.RandomState) -> None:
        """Place the scene as stock's constructor does, with the script's random numbers."""
        self._place(self._placer.place(random, is_reset=False), grip=0.0)

    def reset(self, random: np.random.RandomState) -> None:
        """Place the scene anew. A soft reset keeps the gripper's command, as stock's does."""
        grip = 0.0 if self.options.hard_reset else self.rig.buffers.memory["grip"].item()
        self._place(self._placer.place(random, is_reset=True), grip)

    def set_init_state(self, state: np.ndarray) -> None:
        """Load time, qpos and qvel. The fixtures stay, and so does what the controller holds."""
        buffers, data = self.rig.buffers, self.rig.data
        memory, pose = buffers.memory.copy(), buffers.sample[CONTROLLER_POSE].copy()
        ctrl, warm_start = data.ctrl.copy(), data.qacc_warmstart.copy()
        if self._begin_at(state, is_initial=self.start_of(state) is not None):
            return
        buffers.memory["grip"], buffers.sample[CONTROLLER_POSE] = memory["grip"], pose
        if self._steps_since_reset:
            buffers.memory[:], buffers.arm["skip_measurement"] = memory, False
            data.ctrl, data.qacc_warmstart = ctrl, warm_start

    def set_state(self, state: np.ndarray) -> None:
        """Load a state, and take no reading of it."""
        buffers = self.rig.buffers
        sample, poses = buffers.sample.copy(), buffers.poses.copy()
        self.set_init_state(state)
        # At such a rate some steps have no reading either, and show the last one again.
        if SUBSTEP_HZ % self.options.control_freq:
            buffers.sample[:], buffers.poses[:] = sample, poses

    def step(self, action: np.ndarray, absolute: bool) -> None:
        """Run one action, which is a world pose of the gripper if `absolute`."""
        episode, options = self.episode, self.options
        horizon = options.horizon * max(1.0, (self._fault_hz or 0) / options.control_freq)
        if self._steps_since_reset >= horizon and not options.ignore_done:
            raise InputError(
                f"executing action in terminated episode: its `horizon` is {horizon:g} steps. "
                "Call reset(), or open the environment with ignore_done=True."
            )
        self.set_absolute(absolute)
        if not self._fault_hz:
            self.rig.buffers.arm["sample_shift"] = self.clock.step()
        episode.step(action)
        self._steps_since_reset, self._success = self._steps_since_reset + 1, episode.success
        if episode.flag:
            raise RigError(f"{FAILURES[episode.flag]}, so the episode can't go on. Call reset().")

    def sample_sensors(self) -> None:
        """Observe the present instant, which is a little after that of a step's observation."""
        buffers = self.rig.buffers
        arm, pose = buffers.arm.copy(), buffers.sample[CONTROLLER_POSE].copy()
        self.rig.advance(IDLE, absolute=False, substeps=0)
        buffers.arm[:], buffers.sample[CONTROLLER_POSE] = arm, pose

    def forward(self) -> None:
        """Bring the poses and contacts up to date with the joints, as `sim.forward()` does."""
        self.rig.refresh()
        self._success = self.episode.goal_checker.goal_holds()

    def close(self) -> None:
        """Note that the script has closed or dropped the environment, or has ended."""

    def forked(self) -> None:
        """Note that this is now a copy, in a process that the script has forked."""

    def begin(self, spec: EpisodeSpec) -> None:
        """Begin an episode in place of the present one."""
        require_effect(spec)
        self.episode = Episode(spec, self.rig)

    def set_absolute(self, absolute: bool) -> None:
        """Say whether the episode's actions are world poses from now on."""
        spec = self.episode.spec
        if spec.settings.absolute != absolute:
            self.episode.spec = replace(spec, settings=replace(spec.settings, absolute=absolute))

    def start_of(self, state: np.ndarray) -> int | None:
        """Return which of the task's initial states this is, to single precision, or None."""
        with np.errstate(over="ignore"):
            equal = self.rig.scene.starts.astype(np.float32) == state.astype(np.float32)
        return next(iter(np.flatnonzero(equal.all(axis=1)).tolist()), None)

    def _place(self, state: np.ndarray, grip: float) -> None:
        buffers = self.rig.buffers
        # The controller's null space pulls toward the pose that the arm was reset to.
        buffers.arm["rest_pose"] = state[1 : 1 + JOINTS]
        self._steps_since_reset = 0
        self.clock.reset()
        if not self._begin_at(state, is_initial=True):
            buffers.memory["grip"] = grip
            # Stock draws a stove's flame only once it has stepped or loaded a state.
            self.episode.burner_lit = 0

    def _begin_at(self, state: np.ndarray, is_initial: bool) -> bool:
        """Begin an episode at a state, and return whether a fault needed it settled first."""
        start = self.start_of(state)
        if start is None:
            # The start picks each fault's direction and noise.
            start = zlib.crc32(state.tobytes()) % len(self.rig.scene.starts)
        spec = self._spec_for(self.task, start)
        moving = [fault.axis for fault in spec.faults if _moves_settled_scene(fault)]
        if moving and not is_initial:
            raise Unsupported(
                f"set_init_state() of a state of the script's own under {moving[0]}",
                "Give one of the task's initial states, or use reset().",
            )
        faults = spec.faults
        rates = [fault.steps_per_second for fault in faults if fault.overrides("steps_per_second")]
        self._fault_hz = next(iter(rates), None)
        if not rates and self.options.control_freq != NOMINAL_HZ:
            faults = (*faults, ControlRate(SUBSTEP_HZ / self.clock.substeps))
        # A script waits for a number of steps, which at a fault's rate is the wrong time.
        settles = is_initial and bool(moving or rates)
        settle_steps = self.settings.settle_steps if settles else 0
        settings = replace(self.settings, cameras=(), absolute=False, settle_steps=settle_steps)
        fixtures = self._placer.fixtures
        self.begin(replace(spec, faults=faults, fixtures=fixtures, settings=settings, state=state))
        self._success = self.episode.goal_checker.goal_holds()
        return settles


def _moves_settled_scene(fault: Fault) -> bool:
    """Return whether a fault moves things, as table height does, that must have landed first."""
    is_seen = fault.observable and fault.camera is None
    return is_seen and fault.after_settling and fault.overrides("apply")


def _nominal_spec(task: TaskId, start: int) -> EpisodeSpec:
    return Manifest().spec(EpisodeKey(*task, NOMINAL, 0, start))
