"""Faults of the cameras. A camera's frame has x to the right and y up, and looks along −z."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from libero_rig.faults.base import DIAGONALS, Fault, Vector
from libero_rig.suites import SCENE_CAMERA, WRIST_CAMERA

if TYPE_CHECKING:
    from libero_rig.sim.rig import Rig


@dataclass(frozen=True)
class CameraOrientation(Fault):
    """The scene camera turns in place, with a mix of pan, tilt and roll."""

    degrees: float = 0.0
    about: Vector = DIAGONALS[0]

    axis = "camera_orientation"
    searchable_to = 2.0
    label = "{degrees:g}°"
    limits = {"degrees": (0, 180)}
    directions = tuple({"about": diagonal} for diagonal in DIAGONALS)
    observable = True
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.turn_camera(SCENE_CAMERA, self.about, math.radians(self.degrees))


@dataclass(frozen=True)
class CameraPosition(Fault):
    """The scene camera moves on a sphere around the point that it looks at."""

    degrees: float = 0.0
    # 0 is to the camera's right, 90 is up.
    heading_degrees: float = 0.0

    axis = "camera_position"
    label = "{degrees:g}°"
    limits = {"degrees": (0, 90)}
    directions = tuple({"heading_degrees": h} for h in (0, 180, 90, 270, 45, 225, 135, 315))
    observable = True
    after_settling = True

    def apply(self, rig: Rig) -> None:
        angle, heading = math.radians(self.degrees), math.radians(self.heading_degrees)
        rig.orbit_scene_camera(
            azimuth_rad=angle * math.cos(heading), elevation_rad=angle * math.sin(heading) / 2
        )


@dataclass(frozen=True)
class CameraShift(Fault):
    """The scene camera moves in a straight line and is not aimed again. It is for rig files."""

    cm: float = 0.0
    along: Vector = DIAGONALS[0]

    axis = "camera_shift"
    label = "{cm:g} cm"
    limits = {"cm": (0, 50)}
    directions = tuple({"along": diagonal} for diagonal in DIAGONALS)
    observable = True
    after_settling = True
    scored = False

    def apply(self, rig: Rig) -> None:
        rig.slide_camera(SCENE_CAMERA, self.along, self.cm / 100)


@dataclass(frozen=True)
class CameraFov(Fault):
    """The scene camera's field of view, 45° at nominal, widens or narrows."""

    percent: float = 0.0

    axis = "camera_fov"
    searchable_to = 2.0
    label = "±{percent:g}%"
    limits = {"percent": (-90, 200)}
    signed = True
    observable = True
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.model.camera(SCENE_CAMERA).fovy[0] *= 1 + self.percent / 100


@dataclass(frozen=True)
class WristCamera(Fault):
    """The wrist camera's bracket twists and slides."""

    degrees: float = 0.0
    mm: float = 0.0
    along: Vector = (1, 0, 0)
    about: Vector = (1, 2, 2)

    axis = "wrist_camera"
    label = "{degrees:g}°, {mm:g} mm"
    limits = {"degrees": (0, 180), "mm": (0, 200)}
    # Sliding down or back enters the hand, and tilting up by over 10° loses the grasp point.
    directions = (
        {"along": (1, 0, 0), "about": (1, 2, 2)},
        {"along": (-1, 0, 0), "about": (1, -2, -2)},
        {"along": (1, 0, -1), "about": (-1, 2, -2)},
        {"along": (-1, 0, -1), "about": (-1, -2, 2)},
        {"along": (1, 1, 0), "about": (-1, 2, -2)},
        {"along": (-1, 1, 0), "about": (-1, -2, 2)},
        {"along": (0, 1, 0), "about": (-1, 2, 2)},
        {"along": (0, 1, -1), "about": (-1, -2, -2)},
    )
    observable = True
    after_settling = True

    def apply(self, rig: Rig) -> None:
        rig.slide_camera(WRIST_CAMERA, self.along, self.mm / 1000)
        rig.turn_camera(WRIST_CAMERA, self.about, math.radians(self.degrees))
