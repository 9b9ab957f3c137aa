"""Decorators for Numba code."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from libero_rig.cache import cache_root
from libero_rig.progress import status

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: results must not depend on how the compiler orders a sum. No reference counts
# either, which cost more than a small function's work; so compiled code can't allocate.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in our cache."""
    config = vars(numba.config)
    users_folder = config["CACHE_DIR"]
    config["CACHE_DIR"] = str(_kernel_folder(Path(inspect.getfile(function)).parent))
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        config["CACHE_DIR"] = users_folder


def step(function: Function) -> Function:
    """Compile a part of a kernel, which LLVM inlines into its caller."""
    wrapperless: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, **wrapperless, **_OPTIONS)(function))


class _Announcer(event.Listener):
    """Shows that one of our kernels is being compiled. Numba compiles one function at a time."""

    def __init__(self) -> None:
        self._shown: list[ExitStack] = []

    def on_start(self, begun: Any) -> None:
        self._shown.append(ExitStack())
        if len(self._shown) == 1 and begun.data["dispatcher"].__module__.startswith("libero_rig."):
            self._shown[0].enter_context(status("Compiling for this CPU, once"))

    def on_end(self, _: Any) -> None:
        self._shown.pop().close()


event.register("numba:compile", _Announcer())


@cache
def _kernel_folder(package: Path) -> Path:
    # Numba notices a change to a kernel's own file only, not to the steps that it calls.
    sources = b"".join(
        path.read_bytes() for path in [Path(__file__), *sorted(package.glob("*.py"))]
    )
    return cache_root() / "kernels" / f"{package.name}-{hashlib.sha256(sources).hexdigest()[:16]}"
