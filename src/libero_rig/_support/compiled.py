"""Decorators for Numba code, and the cache of what they compile."""

import hashlib
import inspect
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from libero_rig._support.cache import find_in_cache, writable_folder
from libero_rig._support.files import write_whole
from libero_rig._support.progress import status
from libero_rig.errors import RigError

Function = TypeVar("Function", bound=Callable[..., Any])
# One element of a structured array, whose fields compiled code reads as attributes.
Struct = Any

# No fast-math: results must not depend on how the compiler orders a sum. No reference counts
# either, which cost more than a small function's work; so compiled code can't allocate.
_OPTIONS = {"nopython": True, "error_model": "numpy", "nogil": True, "_nrt": False}
# People export these to debug their own Numba code. Ours calls C, and can't run as Python.
_SETTINGS = {"DISABLE_JIT": 0, "BOUNDSCHECK": None, "DEBUGINFO_DEFAULT": 0}
PACKAGE = Path(__file__).parents[1]
# Kernels' modules import these two, and take no compiled code from them or from their imports.
_DECORATORS, _MUJOCO = Path(__file__), Path(__file__).with_name("physics.py")
_IMPORT = re.compile(r"^from libero_rig([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result in our cache."""
    return cast(Function, _Kernel(function))


def unchecked_kernel(function: Function) -> Function:
    """Compile a `kernel` for its first arguments' types, and trust that later ones have them too.

    Numba takes 3 µs to tell the types in a few tuples of arrays, which is ten times the call.
    """
    return cast(Function, _UncheckedKernel(function))


def inline_kernel(function: Function) -> Function:
    """Compile a part of a kernel, which LLVM inlines into its caller. Python can't call it."""
    inlined = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, _InlineKernel(function, targetoptions=_OPTIONS | inlined))


class _InlineKernel(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Take a constant for its type, or Numba would compile once more for each of its values."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


class _Kernel(CPUDispatcher):
    """Compiles as `numba.njit(cache=True)` does, but with our own cache and settings."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=dict(_OPTIONS))
        self._cache: Any = KernelCache(function)
        # Numba calls this only where the cache has nothing.
        numbas = vars(self)["_compiler"]
        numbas.compile = status("Compiling for this CPU, once")(numbas.compile)

    def compile(self, sig: Any) -> Any:
        """Load or compile the kernel for these argument types. Numba calls this on first use."""
        with global_compiler_lock:
            # Now, or Numba would read a changed environment in mid-compilation and undo ours.
            numba.config.reload_config()
            config = vars(numba.config)
            users = {name: config[name] for name in _SETTINGS}
            config.update(_SETTINGS)
            try:
                return super().compile(sig)
            finally:
                config.update(users)


class _UncheckedKernel(_Kernel):
    _entry_point: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._entry_point is None:
            self._entry_point = self.compile(tuple(map(numba.typeof, arguments)))
        return self._entry_point(*arguments)


class KernelCache(caching.NullCache):
    """Keeps one kernel in a file that is named by all that its machine code depends on.

    Numba's own cache can't be read from a read-only folder, is tied to where the package is
    installed, and misses a change to any file but the kernel's own.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        # Read now: by the first call, the files may no longer be what was imported.
        self._sources = [_text(path) for path in source_files(Path(inspect.getfile(function)))]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored kernel for these argument types, or None if it must be compiled."""
        target_context.refresh()
        for path in find_in_cache("kernels", self._file_name(sig, target_context.codegen())):
            with suppress(OSError):
                stored = path.read_bytes()
                digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if hashlib.sha256(payload).digest() == digest:
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store a compiled kernel. With no room for it, the next process compiles it again."""
        if cres.library.has_dynamic_globals:
            raise TypeError(f"The kernel {self._name} holds an address, so it can't be stored.")
        payload = serialize.dumps(cres._reduce())
        with suppress(OSError, RigError):
            path = writable_folder("kernels") / self._file_name(sig, cres.codegen)
            write_whole(path, hashlib.sha256(payload).digest() + payload)

    def _file_name(self, sig: Any, codegen: Any) -> str:
        config = vars(numba.config)
        tools = sys.implementation.cache_tag, *(m.__version__ for m in (numba, llvmlite, np))
        optimiser = [config[name] for name in ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE")]
        key = repr((self._sources, str(sig), codegen.magic_tuple(), tools, optimiser))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"


def source_files(module: Path) -> list[Path]:
    """Return a kernel's file, and every file of ours that it imports, directly or not."""
    found = [module]
    for path in found:
        if path != _DECORATORS:
            found += [new for new in _imported_files(path) if new not in (*found, _MUJOCO)]
    return found


@cache
def _imported_files(path: Path) -> list[Path]:
    files = []
    for dotted, names in _IMPORT.findall(_text(path)):
        source = PACKAGE.joinpath(*dotted.split("."))
        if source.is_dir():
            # Each name is a module of that package, or else comes from its __init__.py.
            modules = [source / f"{name}.py" for name in re.findall(r"(\w+)(?: as \w+)?", names)]
            files += [module if module.is_file() else source / "__init__.py" for module in modules]
        else:
            files.append(source.with_suffix(".py"))
    return list(dict.fromkeys(files))


@cache
def _text(path: Path) -> str:
    return path.read_text("utf-8")
