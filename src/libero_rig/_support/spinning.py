"""Short waits that keep a thread awake, for the threads that share a batch of jobs.

A thread that finds the GIL taken goes to sleep, and can take 0.1 ms to wake, though Python's part
of a step lasts half of that. So a long kernel calls `leave_python` first and `await_python` last,
which spins until no other thread is in Python. These are hints: the GIL is still the lock.
"""

import time
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from libero_rig._support.compiled import inline_kernel, kernel

# A longer wait is for something other than a step's Python, so the thread may as well sleep.
MAX_PYTHON_NS = 100_000
# Whether threads are sharing a batch, and whether one of them is then running Python.
IS_SHARING, IN_PYTHON = range(2)
hints = np.zeros(2, np.int64)

# By name, since a kernel that holds an address can't be stored.
_SYMBOL = "libero_rig_hints"
llvmlite.binding.add_symbol(_SYMBOL, hints.ctypes.data)
_LONG, _INT = ir.IntType(64), ir.IntType(32)
_intrinsic: Callable[[Any], Callable[[], Any]] = extending.intrinsic


@_intrinsic
def _hints(_: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return context.get_c_value(builder, _LONG, _SYMBOL)

    return types.CPointer(types.int64)(), emit


@_intrinsic
def _now_ns(_: Any) -> Any:
    """Read the monotonic clock. Across this call, the compiler keeps no load of shared memory."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        timespec = cgutils.alloca_once(builder, ir.ArrayType(_LONG, 2))
        kind = ir.FunctionType(_INT, [_INT, timespec.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [_INT(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec))
        return builder.add(builder.mul(seconds, _LONG(10**9)), nanoseconds)

    return types.int64(), emit


@inline_kernel
def leave_python() -> None:
    """Tell other threads that this one has released the GIL, and will compute for a while."""
    _hints()[IN_PYTHON] = False


@inline_kernel
def await_python() -> None:
    """Wait a moment for the GIL to be free, and tell other threads that this one is taking it."""
    shared = _hints()
    if shared[IS_SHARING]:
        _spin_while(shared, IN_PYTHON, True, MAX_PYTHON_NS)
        shared[IN_PYTHON] = True


@kernel
def await_work(is_busy: np.ndarray, most_ns: int) -> None:
    """On a helper, clear its flag, and wait a moment for another thread to set that again."""
    is_busy[0] = False
    leave_python()
    if _spin_while(is_busy, 0, False, most_ns):
        await_python()


@kernel
def await_helper(is_busy: np.ndarray, most_ns: int) -> None:
    """Wait a moment for a helper to clear its flag."""
    leave_python()
    _spin_while(is_busy, 0, True, most_ns)
    await_python()


def load_kernels() -> None:
    """Load the two waits now. A helper would hold Numba's lock while its caller may fork."""
    for wait in (await_work, await_helper):
        wait(np.zeros(1, bool), 0)


@inline_kernel
def _spin_while(values: Any, index: int, value: bool, most_ns: int) -> bool:
    """Return whether the value changed in time."""
    until_ns = _now_ns() + most_ns
    while values[index] == value:
        if _now_ns() > until_ns:
            return False
    return True
