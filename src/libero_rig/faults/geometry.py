"""Faults of where things stand and how large they are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from libero_rig.faults.base import Fault

if TYPE_CHECKING:
    from libero_rig.sim.rig import Rig


@dataclass(frozen=True)
class BasePose(Fault):
    """The robot and its stand shift and turn on the floor, at the same joint angles."""

    cm: float = 0.0
    degrees: float = 0.0
    # 0 is toward the table, 90 is to the robot's left.
    heading_degrees: float = 90.0
    clockwise: bool = False

    axis = "base_pose"
    label = "{cm:g} cm, {degrees:g}°"
    limits = {"cm": (0, 50), "degrees": (0, 90)}
    # The stand already touches the table, and other moves put the arm into the furniture.
    directions = (
        {"heading_degrees": 90, "clockwise": False},
        {"heading_degrees": 90, "clockwise": True},
        {"heading_degrees": 135, "clockwise": False},
        {"heading_degrees": 135, "clockwise": True},
        {"heading_degrees": 180, "clockwise": False},
        {"heading_degrees": 180, "clockwise": True},
        {"heading_degrees": 225, "clockwise": False},
        {"heading_degrees": 270, "clockwise": False},
    )
    observable = True

    def apply(self, rig: Rig) -> None:
        heading, shift_m = math.radians(self.heading_degrees), self.cm / 100
        rig.move_base(
            shift_m=(shift_m * math.cos(heading), shift_m * math.sin(heading), 0.0),
            yaw_rad=math.radians(-self.degrees if self.clockwise else self.degrees),
        )


@dataclass(frozen=True)
class TableHeight(Fault):
    """The table, all that is on it and its goal regions move up or down."""

    cm: float = 0.0

    axis = "table_height"
    label = "±{cm:g} cm"
    limits = {"cm": (-40, 20)}
    signed = True
    observable = True
    # Objects start in the air; raised before they land, the wine bottle would hit the gripper.
    after_settling = True
    suites = ("libero_spatial", "libero_goal")

    def apply(self, rig: Rig) -> None:
        rig.raise_table(self.cm / 100)


@dataclass(frozen=True)
class GripperPads(Fault):
    """The finger pads are oversized (+), or worn to a smaller face and less friction (−)."""

    percent: float = 0.0

    axis = "gripper_pads"
    label = "±{percent:g}%"
    limits = {"percent": (-99, 200)}
    signed = True

    def apply(self, rig: Rig) -> None:
        scale = 1 + self.percent / 100
        # A worn pad keeps its thickness: it stands only 0.4 mm proud of the finger.
        rig.scale_pads(face=scale, thickness=max(scale, 1.0))
        rig.fingertip_friction = min(scale, 1.0)
