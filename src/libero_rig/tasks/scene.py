"""A task's cached scene: the model that physics runs on, the starts and the goal."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from libero_rig._support.builders import build_in_subprocesses
from libero_rig._support.cache import cache_root, damaged, loaded_once, read_cached_json
from libero_rig._support.physics import mujoco
from libero_rig.errors import InputError, RigError
from libero_rig.suites import TaskId, is_file_suite
from libero_rig.tasks.bddl import keep_texts, task_file, text_of
from libero_rig.tasks.catalog import TaskRecord, digest_starts, task_record
from libero_rig.tasks.description import TaskDescription
from libero_rig.tasks.sources import ensure_more_assets, ensure_sources, ensure_verified_sources

MUJOCO_VERSION = "3.2.7"
# These stand for the private copy's folders in cached XML, so that a cache can be moved.
SOURCES_PLACEHOLDER, MORE_PLACEHOLDER = "{sources}", "{more}"


@dataclass(frozen=True, eq=False)
class Scene:
    """One task as it is cached. A process holds one of each, which its episodes share."""

    suite: str
    task: int
    instruction: str
    description: TaskDescription
    # Shared by every episode of the task: copy it, never change it.
    model: mujoco.MjModel
    # One row per start: time, qpos, qvel.
    starts: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy is this same scene, and another process loads its own.
        if is_file_suite(self.suite):
            return _load_file_scene, (self.suite, text_of(self.suite))
        return load_scene, (self.suite, self.task)

    def compile_full_model(self) -> mujoco.MjModel:
        """Compile LIBERO's own model, with textures and visual meshes: 300 MB at most, in 1 s."""
        return mujoco.MjModel.from_xml_string(self.full_xml())

    def full_xml(self) -> str:
        """Return the XML of LIBERO's own model, which names its files in this machine's cache."""
        xml = (scene_folder(self.suite, self.task) / "full.xml").read_text("utf-8")
        if MORE_PLACEHOLDER in xml:
            xml = xml.replace(MORE_PLACEHOLDER, html.escape(str(ensure_more_assets())))
        return xml.replace(SOURCES_PLACEHOLDER, html.escape(str(ensure_sources())))


def scene_folder(suite: str, task: int) -> Path:
    """Return where a task's scene is cached, whether or not it is there yet."""
    return cache_root() / "scenes-1" / f"{suite}-{task}"


def prepare_scenes(tasks: Iterable[TaskId]) -> None:
    """Put these tasks' scenes in the cache, downloading LIBERO first if any is missing."""
    _require_pinned_mujoco()
    missing = [task for task in dict.fromkeys(tasks) if not scene_folder(*task).is_dir()]
    if not missing:
        return
    # Any download happens here, where the user sees it.
    for task in missing:
        task_file(*task)
    ensure_verified_sources()
    try:
        build_in_subprocesses("libero_rig.tasks.assemble", missing, "Assembling scenes")
    except RigError as error:
        if all(is_file_suite(suite) for suite, _ in missing):
            raise InputError(str(error)) from None
        raise


@cache
def file_record(suite: str) -> TaskRecord:
    """Return the record of a BDDL file's task, which is assembled first if the cache lacks it."""
    prepare_scenes([(suite, 0)])
    return read_cached_json(scene_folder(suite, 0) / "record.json", TaskRecord)


@loaded_once
def load_scene(suite: str, task: int) -> Scene:
    """Return a task's scene, which is assembled first if the cache lacks it."""
    record = task_record(suite, task)
    prepare_scenes([(suite, task)])
    folder = scene_folder(suite, task)
    try:
        starts = np.load(folder / "starts.npy")
        if digest_starts(starts) != record.starts_digest:
            raise ValueError("its starts differ from the recorded ones")
        model = mujoco.MjModel.from_binary_path(str(folder / "physics.mjb"))
    except (OSError, ValueError, EOFError) as error:
        raise damaged(folder, error) from error
    starts.flags.writeable = False
    description = read_cached_json(folder / "scene.json", TaskDescription)
    return Scene(suite, task, record.instruction, description, model, starts)


def _load_file_scene(suite: str, text: str) -> Scene:
    keep_texts({suite: text})
    return load_scene(suite, 0)


def _require_pinned_mujoco() -> None:
    if mujoco.__version__ != MUJOCO_VERSION:
        raise RigError(
            f"MuJoCo {mujoco.__version__} is installed, and other releases than {MUJOCO_VERSION} "
            "change LIBERO's pixels and physics, so scores would not be comparable. "
            f"Run `pip install mujoco=={MUJOCO_VERSION}`."
        )
