"""Schedule episodes and store their outcomes."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from libero_rig.run.benchmark import evaluate

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading a run folder needs neither MuJoCo nor Numba.
    if name != "evaluate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.benchmark").evaluate
