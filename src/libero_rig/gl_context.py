"""An OpenGL context, for the reference renderer and for stock LIBERO."""

import atexit
import importlib
import os
import sys
from typing import Any

from libero_rig.errors import RigError

BACKENDS = ("egl", "osmesa", "glfw", "cgl")
DEFAULT_BACKEND = {"linux": "egl", "darwin": "cgl"}.get(sys.platform, "glfw")
# robosuite's.
BUFFER_SIZE = (640, 480)


def open_context() -> Any:
    """A context that is current on this thread, through the back end that MUJOCO_GL names."""
    backend = os.environ.get("MUJOCO_GL", "").lower()
    backend = backend if backend in BACKENDS else DEFAULT_BACKEND
    try:
        context = importlib.import_module(f"mujoco.{backend}").GLContext(*BUFFER_SIZE)
        context.make_current()
    except Exception as error:  # Each back end fails in its own way.
        raise RigError(
            f"Can't start OpenGL through {backend} ({' '.join(str(error).split())}). Install that "
            "library, name another in MUJOCO_GL, or use the default renderer, which needs none."
        ) from error
    # Before the interpreter has torn down the modules that this needs.
    atexit.register(context.free)
    return context
