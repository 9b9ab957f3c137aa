"""A scene's meshes, textures and lights in the cache, where tasks and processes share them."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from libero_rig._support.builders import build_in_subprocesses
from libero_rig._support.cache import cache_root, damaged, loaded_once
from libero_rig.errors import RigError
from libero_rig.render.software import layout
from libero_rig.render.software.occlusion import find_occluder
from libero_rig.render.software.packing import level_offsets, mesh_shapes, texture_bytes
from libero_rig.suites import TaskId
from libero_rig.tasks.scene import prepare_scenes
from libero_rig.tasks.sources import ensure_verified_sources


@dataclass(frozen=True, eq=False)
class RenderAssets:
    """What the CPU renderer draws of one scene: a record for each part, and the lights."""

    parts: np.ndarray
    # In the world's frame, but for the first, which is the headlight and in the eye's.
    lights: np.ndarray
    near_m: float
    # See `RenderPass`.
    occluder: int

    @cached_property
    def mirror(self) -> int:
        """The number of the part that mirrors the scene, or NO_PART. There is one at most."""
        return next(iter(self._with_role(layout.MIRROR)), layout.NO_PART)

    @cached_property
    def transparent(self) -> list[int]:
        """The numbers of the transparent parts."""
        return self._with_role(layout.TRANSPARENT)

    @cached_property
    def alone(self) -> np.ndarray:
        """For each part, the `is_drawn` of a pass that draws no other."""
        return np.eye(len(self.parts), dtype=bool)

    def _with_role(self, role: int) -> list[int]:
        return np.flatnonzero(self.parts["role"] == role).tolist()


def assets_root() -> Path:
    """Return the cache's folder for the assets of all scenes."""
    return cache_root() / "looks-1"


def assets_folder(suite: str, task: int) -> Path:
    """Return the folder that lists one task's parts and lights."""
    return assets_root() / f"{suite}-{task}"


def prepare_assets(tasks: Iterable[TaskId]) -> None:
    """Bake the assets of those tasks that the cache lacks."""
    missing = [task for task in dict.fromkeys(tasks) if not assets_folder(*task).is_dir()]
    if missing:
        prepare_scenes(missing)
        ensure_verified_sources()
        build_in_subprocesses("libero_rig.render.software.bake", missing, "Packing meshes")


@loaded_once
def load_assets(suite: str, task: int) -> RenderAssets:
    """Map a scene's meshes and textures, and check their sizes, which the kernels never do."""
    prepare_assets([(suite, task)])
    try:
        with np.load(assets_folder(suite, task) / "looks.npz") as stored:
            parts, lights = stored["parts"], stored["lights"]
            if (parts.dtype, lights.dtype) != (layout.PART, layout.LIGHT):
                raise ValueError("its parts or lights have another layout")
            _require_room(parts, f"{suite} task {task}")
            meshes, textures = stored["meshes"], stored["textures"]
            for part, mesh, texture in zip(parts, meshes, textures, strict=True):
                for name, shape in mesh_shapes(int(part["packets"])).items():
                    part[name] = _address(f"meshes/{mesh}/{name}.npy", shape, np.float32)
                part["texture"] = _texture_address(part, texture) if texture else 0
            corners = [_mapped(assets_root() / f"meshes/{mesh}/corners.npy") for mesh in meshes]
            near_m = float(stored["near_m"])
            return RenderAssets(parts, lights, near_m, find_occluder(parts, corners))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(assets_root(), error) from error


def _require_room(parts: np.ndarray, scene: str) -> None:
    triangles = sum(parts["packets"].tolist()) * layout.PACKET
    # The near plane can cut each triangle in two, and slots are read a packet at a time.
    most = layout.MAX_SLOTS // 2 - layout.PACKET
    if len(parts) > layout.MAX_PARTS or triangles > most:
        raise RigError(
            f"The scene of {scene} has {len(parts):,} parts and {triangles:,} triangles, and the "
            f"renderer holds {layout.MAX_PARTS} and {most:,}. Delete {assets_root()} to have it "
            "rebuilt, or use the gl renderer."
        )


def _texture_address(part: np.void, texture: str) -> int:
    width, height = part["texture_size"].tolist()
    if min(width, height) < 1 or (part["level_offsets"] != level_offsets(width, height)).any():
        raise ValueError(f"the texture {texture} has another layout")
    return _address(f"textures/{texture}/texels.npy", (texture_bytes(width, height),), np.uint8)


def _address(name: str, shape: tuple[int, ...], dtype: type) -> int:
    array = _mapped(assets_root() / name)
    if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
        raise ValueError(f"{name} has another layout")
    return array.ctypes.data


@loaded_once
def _mapped(path: Path) -> np.ndarray:
    """Map a file for the life of the process, since parts hold its address."""
    return np.load(path, mmap_mode="r")
