"""Faults of the command, its timing and the arm's readings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from libero_rig.faults.base import DIAGONALS, Fault, Vector
from libero_rig.suites import NOMINAL_HZ

if TYPE_CHECKING:
    from libero_rig.sim.rig import Rig


@dataclass(frozen=True)
class ActionFrame(Fault):
    """Commanded motion is turned about a fixed axis, as by a poor camera-to-arm calibration."""

    degrees: float = 0.0
    about: Vector = DIAGONALS[0]

    axis = "action_frame"
    searchable_to = 3.0
    label = "{degrees:g}°"
    limits = {"degrees": (0, 180)}
    directions = tuple({"about": diagonal} for diagonal in DIAGONALS)
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.turn_commands(self.about, math.radians(self.degrees))


@dataclass(frozen=True)
class ActuationGain(Fault):
    """The arm moves more or less than commanded; the gripper is unchanged."""

    percent: float = 0.0

    axis = "actuation_gain"
    searchable_to = 1.9
    label = "±{percent:g}%"
    limits = {"percent": (-100, 900)}
    signed = True
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.loop.command_map *= 1 + self.percent / 100


@dataclass(frozen=True)
class ControlRate(Fault):
    """The loop runs at another rate than 20 Hz, with the same cap on motion per step."""

    hz: float = NOMINAL_HZ

    axis = "control_rate"
    searchable_to = 1.3
    label = "{hz:g} Hz"
    # Sensors are sampled one substep before a step ends, so a step needs two.
    limits = {"hz": (1, 250)}
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.loop.hz = self.hz


@dataclass(frozen=True)
class _PoseNoise(Fault):
    """Standard deviations along and about each of the world's axes."""

    mm: float = 0.0
    degrees: float = 0.0

    label = "σ {mm:g} mm, {degrees:g}°"
    limits = {"mm": (0, 500), "degrees": (0, 30)}
    after_settling = True

    @property
    def sigma(self) -> list[float]:
        return [self.mm / 1000] * 3 + [math.radians(self.degrees)] * 3


@dataclass(frozen=True)
class ProprioNoise(_PoseNoise):
    """The arm pose that the policy is told is noisy; the controller's own stays clean."""

    axis = "proprio_noise"
    searchable_to = 3.0

    def apply(self, rig: Rig) -> None:
        rig.loop.reading_sigma[:] = self.sigma


@dataclass(frozen=True)
class ControllerNoise(_PoseNoise):
    """The pose that the controller measures is noisy, afresh at every substep."""

    axis = "controller_noise"
    searchable_to = 3.0
    scored = False

    def apply(self, rig: Rig) -> None:
        rig.loop.feedback_sigma[:] = self.sigma


@dataclass(frozen=True)
class ActuationLatency(Fault):
    """Each command reaches the arm late, by the nearest whole number of steps."""

    ms: float = 0.0

    axis = "actuation_latency"
    searchable_to = 3.0
    label = "{ms:g} ms"
    limits = {"ms": (0, 5000)}
    after_settling = True
    scored = False

    def apply(self, rig: Rig) -> None:
        rig.loop.delay_s = self.ms / 1000
