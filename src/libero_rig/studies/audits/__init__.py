"""The audits' results. Reading them needs neither MuJoCo nor Numba; see docs/audits.md."""

from libero_rig.studies.audits.results import (
    CAMERA_OF_AXIS,
    PAPER_BLIND,
    Loss,
    Sighting,
    Solvability,
    Trial,
    Visibility,
    shipped_solvability,
    shipped_visibility,
)

__all__ = [
    "CAMERA_OF_AXIS",
    "PAPER_BLIND",
    "Loss",
    "Sighting",
    "Solvability",
    "Trial",
    "Visibility",
    "shipped_solvability",
    "shipped_visibility",
]
