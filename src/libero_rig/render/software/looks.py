"""What a scene looks like, in the cache. Meshes and textures are shared by tasks and processes."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from libero_rig.cache import build_in_subprocesses, cache_root, loaded_once
from libero_rig.errors import RigError
from libero_rig.suites import TaskId
from libero_rig.tasks.scene import prepare_scenes
from libero_rig.tasks.sources import ensure_verified_sources

MESH_ARRAYS = ("bounds", "corners", "rows")


@dataclass(frozen=True, eq=False)
class Looks:
    parts: np.ndarray
    # In the world's frame, but for the first, which is the headlight and in the eye's.
    lights: np.ndarray
    near_m: float


def looks_root() -> Path:
    return cache_root() / "looks-1"


def looks_folder(suite: str, task: int) -> Path:
    return looks_root() / f"{suite}-{task}"


def prepare_looks(tasks: Iterable[TaskId]) -> None:
    missing = [task for task in dict.fromkeys(tasks) if not looks_folder(*task).is_dir()]
    if missing:
        prepare_scenes(missing)
        ensure_verified_sources()
        build_in_subprocesses("libero_rig.render.software.bake", missing, "Packing meshes")


@loaded_once
def load_looks(suite: str, task: int) -> Looks:
    prepare_looks([(suite, task)])
    try:
        with np.load(looks_folder(suite, task) / "looks.npz") as stored:
            parts = stored["parts"]
            for part, mesh, texture in zip(
                parts, stored["meshes"], stored["textures"], strict=True
            ):
                for name in MESH_ARRAYS:
                    part[name] = _mapped(f"meshes/{mesh}/{name}.npy").ctypes.data
                if texture:
                    part["texture"] = _mapped(f"textures/{texture}/texels.npy").ctypes.data
            return Looks(parts, stored["lights"], float(stored["near_m"]))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise RigError(
            f"The cache {looks_root()} is damaged ({error}). Delete it, and it will be rebuilt."
        ) from error


@loaded_once
def _mapped(name: str) -> np.ndarray:
    """Kept for the life of the process, since parts hold its address."""
    return np.load(looks_root() / name, mmap_mode="r")
