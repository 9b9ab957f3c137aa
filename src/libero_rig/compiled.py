"""Decorators for Numba code."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from libero_rig.cache import cache_root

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


@cache
def _kernel_folder(package: Path) -> Path:
    # Numba notices a change to a kernel's own file only, not to the steps that it calls.
    sources = b"".join(
        path.read_bytes() for path in [Path(__file__), *sorted(package.glob("*.py"))]
    )
    return cache_root() / "kernels" / f"{package.name}-{hashlib.sha256(sources).hexdigest()[:16]}"
