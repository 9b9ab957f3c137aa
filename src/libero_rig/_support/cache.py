"""The cache folder, which any number of processes may fill at once."""

import contextlib
import functools
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import msgspec
import platformdirs
from filelock import FileLock

from libero_rig._support.host import CACHE_VARIABLE, anchor_paths
from libero_rig._support.text import one_line
from libero_rig.errors import RigError

Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")


def cache_root() -> Path:
    """Return the cache's folder, which may be read-only or not exist yet."""
    anchor_paths()
    return Path(os.environ.get(CACHE_VARIABLE) or _users_cache())


def writable_folder(name: str) -> Path:
    """Return the cache's folder of this name or, if that is read-only, one that stands in."""
    for root in _roots():
        if _make_writable(root / name):
            return root / name
    raise RigError(
        f"Can't write to the cache {cache_root()} or to a temporary folder. "
        f"Point {CACHE_VARIABLE} or TMPDIR at a folder that you can write to."
    )


def find_in_cache(folder: str, name: str) -> Iterator[Path]:
    """Yield the places where something that was put in `writable_folder(folder)` may be."""
    yield cache_root() / folder / name
    with contextlib.suppress(RigError):
        yield writable_folder(folder) / name


def cached_folder(folder: str, name: str) -> Path:
    """Return where a folder of the cache is, or else a place where it can be made."""
    found = next(filter(Path.is_dir, find_in_cache(folder, name)), None)
    return found or writable_folder(folder) / name


def loaded_once(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """Cache a function, so that even threads that ask at the same moment share one result."""
    cached: Callable[..., Loaded] = functools.cache(load)
    lock = threading.Lock()

    @functools.wraps(load)
    def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Loaded:
        with lock:
            return cached(*args, **kwargs)

    return locked


def ensure_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`, having `fill` write its contents first if it is missing.

    The folder appears by a rename, so it is whole or absent whenever a process dies.
    """
    if folder.is_dir():
        return folder
    if not _make_writable(folder.parent):
        raise RigError(
            f"The cache lacks {folder}, and can't be written to. Run `libero-rig prepare` as a "
            f"user who can write there, or point {CACHE_VARIABLE} at a folder of your own."
        )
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


def read_cached_json(file: Path, kind: type[Loaded]) -> Loaded:
    """Return the value in one of the cache's files, or raise an error that says to rebuild it."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise damaged(file.parent, error) from error


def damaged(folder: Path, cause: object) -> RigError:
    """Return the error for a part of the cache that can't be used as it is."""
    return RigError(
        f"The cache's {folder} is damaged ({one_line(cause, 200)}). "
        "Delete it, and it will be rebuilt."
    )


def _users_cache() -> Path:
    return Path(platformdirs.user_cache_dir("libero-rig")).absolute()


def _roots() -> Iterator[Path]:
    yield cache_root()
    if numbas := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(numbas, "libero-rig").absolute()
    yield _users_cache()
    with contextlib.suppress(OSError):
        private = Path(tempfile.gettempdir(), f"libero-rig-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        # Anyone could have made it first, and we run the kernels that it holds.
        found = private.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o77:
            yield private


def _make_writable(folder: Path) -> bool:
    """Create the folder if need be, and return whether a file can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
