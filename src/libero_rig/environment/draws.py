"""The episodes that an environment's resets choose from: the benchmark's, or fresh ones."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from libero_rig.effect import require_effect
from libero_rig.environment.spaces import MAX_VALUE
from libero_rig.errors import InputError, require_index, require_name, require_type
from libero_rig.faults import Fault
from libero_rig.faults.rigfile import RigFile
from libero_rig.manifest import Manifest
from libero_rig.sim.placement import Placer
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import DIRECTIONS, TaskId, suite_named
from libero_rig.tasks.scene import load_scene, prepare_scenes
from libero_rig.tasks.stock_facts import load_facts, prepare_facts

RESET_OPTIONS = ("start", "state", "settle", "fixtures")
# The number of a fresh start.
NO_START = -1
# robosuite's default noise on the arm's joints, with which the benchmark's starts were made.
ARM_NOISE_RAD = 0.02
# As wide as the manifest's own.
NOISE_SEEDS = 2**48

Suites = str | Sequence[str]
# None is every task of a suite.
Tasks = int | Sequence[int] | None


def tasks_named(suites: Suites, tasks: Tasks) -> list[TaskId]:
    """Return these tasks of each of these suites, once each."""
    found = [
        (suite.name, require_index("task", task, suite.tasks))
        for suite in map(suite_named, _listed(suites))
        for task in (suite.tasks if tasks is None else _listed(tasks))
    ]
    if not found:
        raise InputError("An empty list names no task. Give at least one `suite` and one `task`.")
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Draws:
    """The episodes of some tasks, under one of the benchmark's conditions or on a user's rig."""

    tasks: Sequence[TaskId]
    axis: str
    level: int
    rig: RigFile | None
    manifest: Manifest
    settings: Settings

    def prepare(self, fresh: bool) -> None:
        """Refuse a condition that one of the tasks lacks, and cache what their resets need."""
        for task in self.tasks:
            self._at_start(task, 0)
        prepare_scenes(self.tasks)
        if fresh:
            prepare_facts(self.tasks)

    def draw(
        self, random: np.random.Generator, options: Mapping[str, Any], fresh: bool, is_seeded: bool
    ) -> tuple[EpisodeSpec, int]:
        """Return the episode of a reset with these options, and its start or else `NO_START`."""
        for name in options:
            require_name("reset option", name, RESET_OPTIONS)
        if self.tasks[1:] and {"state", "fixtures"} & set(options):
            raise InputError(
                "A state or fixtures belong to one task. Make it with a single `task`."
            )
        task = self.tasks[int(random.integers(len(self.tasks))) if self.tasks[1:] else 0]
        starts, state = load_scene(*task).starts, options.get("state")
        if state is not None:
            state = _checked("state (time, qpos, qvel)", state, starts.shape[1])
        if fresh and "start" not in options:
            spec = _changed_by(options, self._fresh(task, random), state)
            require_effect(replace(spec, faults=self._largest_faults() or spec.faults))
            return spec, NO_START
        if "start" in options:
            start = options["start"]
        elif state is not None and not is_seeded:
            # The number of the start that has this state, or 0 if none has.
            start = (starts == state).all(axis=1).argmax()
        else:
            start = random.integers(len(starts))
        spec = _changed_by(options, self._at_start(task, start), state)
        require_effect(spec)
        return spec, int(start)

    def _at_start(self, task: TaskId, start: int) -> EpisodeSpec:
        key = EpisodeKey(*task, self.axis, self.level, start)
        if self.rig is None:
            return self.manifest.spec(key, self.settings)
        return self.manifest.spec_on(self.rig, key, self.settings)

    def _fresh(self, task: TaskId, random: np.random.Generator) -> EpisodeSpec:
        # The start's number is left to choose only the faults' direction.
        spec = self._at_start(task, direction := int(random.integers(len(DIRECTIONS))))
        seed = int(random.integers(NOISE_SEEDS))
        faults = spec.faults if self.rig is None else self.rig.draw(seed, direction)
        placer = Placer(load_scene(*task), load_facts(*task), noise_rad=ARM_NOISE_RAD)
        # A sequence seeds NumPy along another path than the manifest's whole numbers do.
        state = placer.place(np.random.RandomState(random.integers(2**32, size=4)), is_reset=True)
        return replace(spec, faults=faults, noise_seed=seed, fixtures=placer.fixtures, state=state)

    def _largest_faults(self) -> tuple[Fault, ...]:
        """Return the faults to try in place of each fresh size, which may be too small to show."""
        stated = self.rig.faults if self.rig else ()
        return tuple(max(map(fault.extreme, (0, 1)), key=_departure) for fault in stated)


def _changed_by(
    options: Mapping[str, Any], spec: EpisodeSpec, state: np.ndarray | None
) -> EpisodeSpec:
    fixtures, given = dict[str, Any](spec.fixtures), options.get("fixtures", {})
    if not isinstance(given, Mapping):
        raise InputError("The fixtures can't be used. Give a dict of poses by name.")
    for name, pose in given.items():
        require_name("fixture", name, spec.fixtures)
        fixtures[name] = _checked(f"pose of {name} (position, w-x-y-z quaternion)", pose, 7)
    require_type((int, np.bool_), "True or False", settle=(settles := options.get("settle", True)))
    settle_steps = spec.settings.settle_steps if settles else 0
    settings = replace(spec.settings, settle_steps=settle_steps)
    state = spec.state if state is None else state
    return replace(spec, fixtures=fixtures, settings=settings, state=state)


def _checked(what: str, values: ArrayLike, length: int) -> np.ndarray:
    with contextlib.suppress(TypeError, ValueError):
        vector = np.array(values, dtype=float)
        if vector.shape == (length,) and (np.abs(vector) < MAX_VALUE).all():
            return vector
    raise InputError(f"The {what} can't be used. For this task, give {length} finite numbers.")


def _departure(fault: Fault) -> float:
    return sum(abs(getattr(fault, size) - getattr(type(fault), size, 0)) for size in fault.limits)


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, list) else [given]
