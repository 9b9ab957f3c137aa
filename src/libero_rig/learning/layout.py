"""The names in LIBERO's HDF5 files, and how to open them. This loads no simulator."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from libero_rig._support.text import one_line
from libero_rig.errors import InputError
from libero_rig.suites import SCENE_CAMERA, WRIST_CAMERA

# In one demonstration: ten minutes at 100 Hz.
MAX_STEPS = 60_000
FRAME_KEYS = {SCENE_CAMERA: "agentview_rgb", WRIST_CAMERA: "eye_in_hand_rgb"}
# From an observation's key to the file's, and its width. LIBERO's own files lack the last three.
READINGS = {
    "robot0_eef_pos": ("ee_pos", 3),
    "robot0_gripper_qpos": ("gripper_states", 2),
    "robot0_joint_pos": ("joint_states", 7),
    "robot0_eef_quat": ("ee_quat", 4),
    "robot0_gripper_qvel": ("gripper_velocities", 2),
    "robot0_joint_vel": ("joint_velocities", 7),
}


def demo_files(paths: Sequence[Path]) -> list[Path]:
    """Return these files, and the HDF5 files in these folders at any depth."""
    files: list[Path] = []
    for path in paths:
        # Unlike `Path.rglob`, this follows links to folders, and keeps out of hidden ones.
        names = glob.glob("**/*", root_dir=path, recursive=True)  # noqa: PTH207
        names = [name for name in names if name.lower().endswith((".hdf5", ".h5"))]
        found = sorted(path / name for name in names) if path.is_dir() else [path]
        if not (found and path.exists()):
            raise InputError(f"There are no demonstrations at {path}. Give .hdf5 files or folders.")
        files += found
    return list({file.resolve(): file for file in files}.values())


@contextmanager
def reading(path: Path) -> Iterator[h5py.Group]:
    """Yield a file's `data` group. Whatever turns out to be missing is reported in one line."""
    try:
        with h5py.File(path, "r") as file:
            yield file["data"]
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, SyntaxError, OverflowError) as error:
        raise InputError(
            f"Can't read demonstrations from {path} ({one_line(error, 200)}). "
            "It should be a whole HDF5 file in LIBERO's layout."
        ) from error


def demo_names(data: h5py.Group) -> list[str]:
    """Return the names demo_0, demo_1 and so on, in that order."""
    for name, member in data.items():
        if not (isinstance(member, h5py.Group) and "actions" in member):
            raise ValueError(f"data/{name} has no actions")
    return sorted(data, key=lambda name: (len(name), name))


def text_attribute(group: h5py.Group, name: str) -> str:
    """Return an attribute's text, which some writers store as bytes, or "" if it is absent."""
    value = group.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def require_frames(array: h5py.Dataset, count: int, side: int) -> h5py.Dataset:
    """Return an array if it holds this many square RGB frames, in bytes."""
    if (array.shape, array.dtype) != ((count, side, side, 3), np.uint8):
        raise ValueError(
            f"{array.name} is {array.dtype} of the shape {array.shape}, "
            f"not uint8 of {(count, side, side, 3)}"
        )
    return array


def rows_of(array: h5py.Dataset) -> int:
    """Return an array's length. Ask before reading, since a small file can declare any size."""
    if not 0 < len(array) <= MAX_STEPS:
        raise ValueError(f"{array.name} has {len(array):,} rows, not 1 to {MAX_STEPS:,}")
    return len(array)


def numbers_of(array: h5py.Dataset, *shape: int) -> np.ndarray:
    """Return an array's values, which must be finite and of this shape."""
    if array.shape != shape:
        raise ValueError(f"{array.name} has the shape {array.shape}, not {shape}")
    values: np.ndarray = array[()]
    if values.dtype.kind not in "uif" or not np.isfinite(values).all():
        raise ValueError(f"{array.name} holds values that are not finite numbers")
    return values
