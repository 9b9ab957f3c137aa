"""Users' demonstrations: LIBERO's own files, OpenVLA's regenerated ones, or those of `collect`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import h5py
import msgspec
import numpy as np

from libero_rig.conditions import COLLECTED
from libero_rig.episode import ACTION_SIZE
from libero_rig.errors import InputError
from libero_rig.faults.plugins import fault_class
from libero_rig.learning.fixtures import fixtures_seen
from libero_rig.learning.layout import (
    FRAME_KEYS,
    demo_files,
    demo_names,
    numbers_of,
    reading,
    require_frames,
    rows_of,
    text_attribute,
)
from libero_rig.learning.redrawing import Recorded
from libero_rig.render import IMAGE_SIZES
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import KNOWN_SUITES, NOMINAL_HZ, SCENE_CAMERA, TaskId
from libero_rig.tasks.catalog import FixturePose, task_record
from libero_rig.tasks.scene import load_scene

MAX_SETTLE_STEPS = 1000
# OpenVLA's script idles for this many steps, but stores the state from before them as the first.
REGENERATED_SETTLE_STEPS = 10


class StoredDemo(NamedTuple):
    """Where one recorded demonstration is: its file, and its group in that file."""

    path: Path
    name: str
    task: TaskId

    def read(self) -> Recorded:
        """Return the episode as it was recorded, with its actions and states."""
        with reading(self.path) as data:
            demo, width = data[self.name], load_scene(*self.task).starts.shape[1]
            actions = numbers_of(demo["actions"], rows_of(demo["actions"]), ACTION_SIZE)
            intended = numbers_of(demo.get("intended_actions", demo["actions"]), *actions.shape)
            if demo["states"].shape[1:] != (width,):
                raise ValueError(f"the states of {self.name} don't fit its task")
            states = numbers_of(demo["states"], rows_of(demo["states"]), width).astype(float)
            spec = self._spec(demo.attrs, states[0])
            recorded = Recorded(spec, actions.astype(float), intended.astype(float), states)
            if "model_file" in demo.attrs:
                fixtures = _fixtures_in(demo.attrs["model_file"], self.task)
                return recorded._replace(spec=replace(spec, fixtures=fixtures))
            return self._regenerated(demo, recorded)

    def _spec(self, attributes: h5py.AttributeManager, first: np.ndarray) -> EpisodeSpec:
        state = np.asarray(attributes.get("unsettled_state", first), float)
        if state.shape != first.shape or not np.isfinite(state).all():
            raise ValueError(f"the first state of {self.name} doesn't fit its task")
        usual = 0 if "model_file" in attributes else REGENERATED_SETTLE_STEPS
        settle_steps = int(attributes.get("settle_steps", usual))
        if not 0 <= settle_steps <= MAX_SETTLE_STEPS:
            raise ValueError(f"{self.name} settles for {settle_steps:,} steps")
        faults = msgspec.json.decode(attributes.get("faults", "{}"))
        return EpisodeSpec(
            key=EpisodeKey.of(self.task, COLLECTED, 0),
            state=state,
            settings=Settings(settle_steps=settle_steps),
            fixtures=task_record(*self.task).fixtures_at(0),
            faults=tuple(msgspec.convert(faults[axis], fault_class(axis)) for axis in faults),
            noise_seed=int(attributes.get("noise_seed", 0)),
        )

    def _regenerated(self, demo: h5py.Group, recorded: Recorded) -> Recorded:
        """Fill in what a file without attributes doesn't say."""
        spec, states = recorded.spec, recorded.states
        row = min(1, len(states) - 1)
        has_idled = (states[row, 0] - states[0, 0]) * NOMINAL_HZ > REGENERATED_SETTLE_STEPS
        if spec.fixtures:
            frames = demo[f"obs/{FRAME_KEYS[SCENE_CAMERA]}"]
            if frames.shape[1] not in IMAGE_SIZES:
                raise ValueError(f"{frames.name} has frames of {frames.shape[1]:,} rows")
            require_frames(frames, len(states), frames.shape[1])
            if (fixtures := fixtures_seen(spec, states[row], frames[row])) is None:
                raise InputError(
                    f"{self.name} of {self.path} doesn't say where its furniture stood, and its "
                    "frames are unlike LIBERO's raw ones of this task, so they can't show it. "
                    "Give the files that these were made from."
                )
            spec = replace(spec, fixtures=fixtures)
        return recorded._replace(spec=spec, begins_unsettled=bool(has_idled))


def find_recordings(paths: Sequence[Path]) -> dict[TaskId, list[StoredDemo]]:
    """Return every demonstration in these files and folders, by task."""
    tasks = {
        task_record(suite.name, task).name: (suite.name, task)
        for suite in KNOWN_SUITES.values()
        for task in suite.tasks
    }
    found: dict[TaskId, list[StoredDemo]] = {}
    for path in demo_files(paths):
        with reading(path) as data:
            stated = PurePosixPath(text_attribute(data, "bddl_file_name")).stem
            if not (task := tasks.get(stated) or tasks.get(path.stem.removesuffix("_demo"))):
                raise InputError(
                    f"{path} is of none of LIBERO's {len(tasks)} tasks. Leave it out, or give it "
                    "LIBERO's name for its task, as in TASK_demo.hdf5."
                )
            for name in demo_names(data):
                found.setdefault(task, []).append(StoredDemo(path.absolute(), name, task))
    if not found:
        raise InputError("The files under `replay` hold no demonstration. Give others.")
    return found


def _fixtures_in(model_xml: str, task: TaskId) -> dict[str, FixturePose]:
    """Fixtures have no joint, so their poses are in the model and not in the state."""
    bodies = {body.get("name"): body for body in ElementTree.fromstring(model_xml).iter("body")}
    items, poses = load_scene(*task).description.items, {}
    for name in task_record(*task).fixtures:
        body = bodies[items[name].body]
        numbers = f"{body.get('pos', '0 0 0')} {body.get('quat', '1 0 0 0')}".split()
        poses[name] = msgspec.convert(numbers, FixturePose, strict=False)
    return poses
