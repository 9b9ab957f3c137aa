"""The one import of MuJoCo, which needs no GL library whatever MUJOCO_GL says."""

import os

from libero_rig.gl_context import defer_mujocos_context

# Under these, `import mujoco` loads the library, and fails on a machine that lacks it.
if os.environ.get("MUJOCO_GL", "").lower() in ("egl", "osmesa"):
    defer_mujocos_context()

import mujoco

__all__ = ["mujoco"]
