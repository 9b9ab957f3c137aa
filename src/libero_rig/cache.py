"""The cache folder, which any number of processes may fill at once."""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import platformdirs
from filelock import FileLock

from libero_rig.errors import RigError
from libero_rig.progress import status

CACHE_VARIABLE = "LIBERO_RIG_CACHE"
# Each holds a whole compiled scene, up to 1.5 GB with MuJoCo's own asset cache.
MAX_BUILDERS = 4

Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")


def cache_root() -> Path:
    folder = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("libero-rig")
    return Path(folder).expanduser().absolute()


def loaded_once(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """`functools.cache`, but threads that ask at the same moment still get the one same result."""
    cached: Callable[..., Loaded] = functools.cache(load)
    lock = threading.Lock()

    @functools.wraps(load)
    def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Loaded:
        with lock:
            return cached(*args, **kwargs)

    return locked


def usable_cores() -> int:
    """How many cores this process may run on, which under a scheduler is not all of them."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def ensure_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`, having `fill` write its contents first if it is missing.

    The folder appears by a rename, so it is whole or absent whenever a process dies.
    """
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            prefix = f".{folder.name}.partial-"
            for abandoned in folder.parent.glob(f"{prefix}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=prefix, dir=folder.parent) as scratch:
                # A folder of its own, because a temporary one is closed to other users.
                contents = Path(scratch, "contents")
                contents.mkdir()
                fill(contents)
                contents.rename(folder)
    return folder


def run_module(module: str, arguments: Sequence[str], failure: str) -> None:
    """Run `python -m module` in silence. If it fails, raise `failure` with its last line."""
    done = subprocess.run(
        # -P keeps the user's working folder, and any LIBERO checkout in it, off the path.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"MUJOCO_GL": "disable", CACHE_VARIABLE: str(cache_root())},
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise RigError(failure.format(cause=lines[-1].strip().rstrip(".")))


def build_in_subprocesses(module: str, items: Sequence[tuple[Any, ...]], doing: str) -> None:
    """Share `items` between runs of `module`, which keeps a build's memory out of the caller."""
    builders = min(usable_cores(), MAX_BUILDERS, len(items))
    # Neighbouring tasks stay together: they share assets, which MuJoCo then reads once.
    cuts = [len(items) * index // builders for index in range(builders + 1)]
    shares = [[json.dumps(items[first:end])] for first, end in itertools.pairwise(cuts)]
    failure = f"{doing} failed: {{cause}}. Check the free space in the cache and try again."
    with status(f"{doing}, once"), ThreadPoolExecutor(builders) as pool:
        list(pool.map(lambda share: run_module(module, share, failure), shares))


def requested_items() -> list[list[Any]]:
    """Those that `build_in_subprocesses` gave to this process."""
    return json.loads(sys.argv[1])
