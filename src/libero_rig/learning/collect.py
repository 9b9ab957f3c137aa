"""Collect demonstrations on all cores."""

import hashlib
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from libero_rig import render
from libero_rig.conditions import COLLECTED
from libero_rig.errors import InputError, require_count, require_index, require_name
from libero_rig.execution.pool import parallel_map
from libero_rig.faults.inference import require_no_latency
from libero_rig.learning.demos import Demo, perform, shifted
from libero_rig.learning.folder import DemoFolder, TaskCounts
from libero_rig.learning.hdf5 import Hdf5Folder
from libero_rig.learning.lerobot import LeRobotFolder, OpenpiFolder
from libero_rig.learning.recordings import StoredDemo
from libero_rig.learning.redrawing import Recorded, changes_motion, repeat
from libero_rig.learning.rigs import Rigs
from libero_rig.policies.scripted import ScriptedPolicy
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import TaskId, is_among
from libero_rig.tasks.scene import prepare_scenes
from libero_rig.tasks.training_starts import prepare_starts, training_start

FORMAT = 1
FOLDERS = {kind.format: kind for kind in (Hdf5Folder, LeRobotFolder, OpenpiFolder)}
# As many as LIBERO has for a task.
DEFAULT_TRIES = 50
# Further, and things leave the table or the arm's reach.
MAX_SCATTER_CM = 10


@dataclass(frozen=True)
class DemoRecipe:
    """What decides each demonstration. A folder holds those of one recipe."""

    image_size: int = 128
    # Observations are stored for one step in this many.
    every: int = 1
    # Disturbs the witness's commands; see `perform`.
    noise: float = 0.0
    # The scene is moved by up to this much along each horizontal axis.
    scatter_cm: float = 0.0
    seed: int = 0
    # With none, the rig is nominal, or in a replay the one that was recorded.
    rigs: Rigs | None = None
    # What to replay. With none, the witness performs.
    recordings: Mapping[TaskId, Sequence[StoredDemo]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_index("image size", self.image_size, render.IMAGE_SIZES)
        require_index("seed", self.seed, range(2**32))
        require_count("every", self.every)
        if not 0 <= self.noise <= 1:
            raise InputError(f"`noise` can't be {self.noise:g}. Give a value from 0 to 1.")
        if not 0 <= self.scatter_cm <= MAX_SCATTER_CM:
            raise InputError(
                f"`scatter_cm` can't be {self.scatter_cm:g}. "
                f"Give 0 to {MAX_SCATTER_CM} centimetres."
            )
        if self.recordings and (self.noise or self.scatter_cm):
            raise InputError("Recorded actions can't adapt. Leave out `noise` and `scatter_cm`.")
        if self.recordings and self.rigs:
            require_no_latency(self.rigs.harshest())

    def described(self) -> dict[str, Any]:
        """Return plain data that is equal for any two recipes that give the same demonstrations."""
        source: Any = ScriptedPolicy(witness=True).spec.identity
        if self.recordings:
            files = Counter(r.path for listed in self.recordings.values() for r in listed)
            source = sorted((path.name, path.stat().st_size, n) for path, n in files.items())
        names = "image_size", "every", "noise", "scatter_cm", "seed"
        plain = {name: getattr(self, name) for name in names}
        rigs = self.rigs and self.rigs.described()
        return {"format": FORMAT, **plain, "rigs": rigs, "source": source}

    def demonstrate(self, task: TaskId, number: int) -> Demo | None:
        """Return the demonstration of a task's try of this number, or None if the try fails."""
        name = f"collect/{self.seed}/{task[0]}/{task[1]}/{number}"
        seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])
        if self.recordings:
            recordings = self.recordings[task]
            return self._repeated(recordings[number % len(recordings)].read(), seed)
        state, fixtures = training_start(*task, self.seed, number)
        key = EpisodeKey.of(task, COLLECTED, 0)
        spec = EpisodeSpec(key, (), seed, fixtures, state=np.array(state))
        shift_m = np.random.default_rng([seed, 2]).uniform(-1, 1, 2) * self.scatter_cm / 100
        return perform(self._adapted(shifted(spec, *shift_m.tolist()), seed), self.noise)

    def _repeated(self, recorded: Recorded, seed: int) -> Demo | None:
        spec = self._adapted(recorded.spec, seed)
        is_same_motion = self.rigs is None or not any(map(changes_motion, spec.faults))
        if self.rigs and is_same_motion:
            # Its states make sense only on the table, and with the arm, that they were made with.
            own = filter(changes_motion, recorded.spec.faults)
            spec = replace(spec, faults=(*own, *spec.faults))
        return repeat(recorded._replace(spec=spec), is_same_motion)

    def _adapted(self, spec: EpisodeSpec, seed: int) -> EpisodeSpec:
        """Give the episode this recipe's image size, and faults that are drawn from the seed."""
        spec = replace(spec, settings=replace(spec.settings, image_size=self.image_size))
        if self.rigs is None:
            return spec
        faults = tuple(
            fault for fault in self.rigs.draw(seed) if is_among(spec.key.suite, fault.suites)
        )
        return replace(spec, faults=faults, noise_seed=seed)


def folder_class(format: str) -> type[DemoFolder]:
    """Return the kind of folder that stores this format, or raise an error that lists them."""
    return FOLDERS[require_name("format", format, FOLDERS)]


def collect(
    folder: DemoFolder,
    tasks: Sequence[TaskId],
    recipe: DemoRecipe,
    tries: int | None = None,
    workers: int | None = None,
) -> dict[TaskId, TaskCounts]:
    """Make each task's first `tries` tries, unless the folder has them, and keep the successes."""
    require_count("tries", tries)
    require_count("workers", workers)
    wanted = _tries_by_task(tasks, recipe, tries)
    with folder.claimed(recipe.described()):
        tickets = [
            (task, number)
            for task, count in wanted.items()
            for number in range(folder.tally(task).tried, count)
            if not folder.has_part(task, number)
        ]
        left, waiting = Counter(task for task, _ in tickets), deque(wanted)

        def join_finished() -> None:
            # In the tasks' order, so that the episodes' numbers don't depend on the workers.
            while waiting and not left[waiting[0]]:
                folder.join(waiting[0], wanted[waiting.popleft()])

        join_finished()
        if tickets:
            prepare_scenes(left)
            render.prepare(Settings.renderer, left)
            if not recipe.recordings:
                prepare_starts(list(left), recipe.seed, max(wanted.values()))
            store = partial(_store, folder, recipe)
            for (task, _), _ in parallel_map(store, tickets, workers=workers, label="Collecting"):
                left[task] -= 1
                join_finished()
        return {task: folder.tally(task) for task in wanted}


def _tries_by_task(
    tasks: Sequence[TaskId], recipe: DemoRecipe, tries: int | None
) -> dict[TaskId, int]:
    if not recipe.recordings:
        return dict.fromkeys(tasks, tries or DEFAULT_TRIES)
    counts = {task: len(recipe.recordings[task]) for task in tasks if task in recipe.recordings}
    if not counts:
        raise InputError("Nothing under `replay` is of the chosen tasks. Check `suite` and `task`.")
    if recipe.rigs:
        return {task: tries or count for task, count in counts.items()}
    # On one rig, a second round would only repeat the first.
    return {task: min(tries or count, count) for task, count in counts.items()}


def _store(folder: DemoFolder, recipe: DemoRecipe, ticket: tuple[TaskId, int]) -> None:
    demo = recipe.demonstrate(*ticket)
    with folder.new_part(*ticket) as part:
        if demo:
            folder.write_part(part, demo._replace(every=recipe.every), ticket[1])
