"""Clocks that the benchmarks share. Importing this loads nothing heavy."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

# The cores that this process began with. Only Linux can keep a process to some of them.
ALL_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []


def keep_to_one_core():
    """Call it before NumPy or Mesa can start threads."""
    os.environ |= {"LP_NUM_THREADS": "0", "OPENBLAS_NUM_THREADS": "1"}
    if ALL_CORES:
        os.sched_setaffinity(0, ALL_CORES[-1:])


class Clock(defaultdict):
    def __init__(self):
        super().__init__(float)

    @contextmanager
    def __call__(self, name):
        began = time.perf_counter()
        yield
        self[name] += time.perf_counter() - began


class Timing(NamedTuple):
    seconds: float
    # Until it first printed anything, or ended.
    silent_s: float
    # Of its largest process. A child's peak starts from its parent's, so keep the caller small.
    peak_mb: float


def time_python(*words) -> Timing:
    words = [sys.executable, "-u", *map(str, words)]
    began = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with process.stdout as printed:
        first = printed.readline()
        silent_s = time.perf_counter() - began
        rest = printed.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed:\n{(first + rest).decode()}")
    return Timing(time.perf_counter() - began, silent_s, usage.ru_maxrss / 1024)


def time_command(*words) -> Timing:
    return time_python("-m", "libero_rig", *words)
