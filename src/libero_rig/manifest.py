"""The frozen list of the benchmark's episodes."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from libero_rig.errors import InputError, require_index, require_name
from libero_rig.faults import Fault, Ladders, load_ladders
from libero_rig.faults.rigfile import RigFile
from libero_rig.spec import EpisodeKey, EpisodeSpec, Settings
from libero_rig.suites import (
    DIRECTIONS,
    KNOWN_SUITES,
    LEVELS,
    NOMINAL,
    NOMINAL_HZ,
    SUITES,
    Suite,
    in_order,
    is_among,
    suite_named,
)
from libero_rig.tasks.catalog import task_record

# Any change to an episode under the built-in ladders needs a new version.
VERSION = 1


@dataclass(frozen=True)
class Selection:
    """Filters on the manifest. An empty one keeps all of the benchmark."""

    suites: Sequence[str] = ()
    tasks: Sequence[int] = ()
    axes: Sequence[str] = ()
    levels: Sequence[int] = ()
    # How many starts to take, from the first.
    starts: int = len(Suite.starts)
    # If set, each task keeps only this many of those: the first in its own order of turns.
    rounds: int | None = None

    def starts_of(self, task: int) -> list[int]:
        """Return the starts that are selected for the task of this number."""
        most = max(len(suite.starts) for suite in KNOWN_SUITES.values())
        count = require_index("count of starts", self.starts, range(1, most + 1))
        return [k for k in range(count) if turn_of(task, k, count) < (self.rounds or count)]

    def _starts_in(self, suite: Suite) -> dict[int, list[int]]:
        tasks = {require_index("task", task, suite.tasks) for task in self.tasks or suite.tasks}
        return {t: [k for k in self.starts_of(t) if k in suite.starts] for t in sorted(tasks)}


def turn_of(task: int, start: int, starts: int) -> int:
    """Return the round in which a task runs a start, such that each round mixes directions."""
    first = start - start % len(DIRECTIONS)
    return first + (start - first - task) % min(len(DIRECTIONS), starts - first)


class Manifest:
    """Every episode that can be run under one set of ladders, by default the built-in ones."""

    def __init__(self, ladders: Ladders | None = None) -> None:
        self.ladders = ladders or load_ladders()

    def keys(self, selection: Selection | None = None) -> list[EpisodeKey]:
        """Return the selected episodes and their tasks' nominal ones, in the manifest's order."""
        selection = selection or Selection()
        named = in_order(suite_named(suite).name for suite in selection.suites or SUITES)
        starts = {suite: selection._starts_in(KNOWN_SUITES[suite]) for suite in named}
        conditions = self._conditions(selection, sorted(named))
        return [
            EpisodeKey(suite, task, axis, level, start)
            for suite, by_task in starts.items()
            for axis, level in conditions
            if axis == NOMINAL or is_among(suite, self.ladders.faults[axis].suites)
            for task, own in by_task.items()
            for start in own
        ]

    def check(self, selection: Selection) -> None:
        """Raise if a filter names something that isn't there."""
        self.keys(dataclasses.replace(selection, rounds=1))

    def spec(self, key: EpisodeKey, settings: Settings | None = None) -> EpisodeSpec:
        """Return the episode that the manifest defines for a key's task, axis, level and start."""
        record = task_record(key.suite, key.task)
        start = require_index("start", key.start, suite_named(key.suite).starts)
        faults = self._faults(key.suite, key.axis, key.level, key.direction)
        seed, settings = _noise_seed(key.suite, key.task, start), settings or Settings()
        if key.condition.kind == "same-steps":
            hz = self.ladders.magnitudes(key.axis, key.level)["hz"]
            seconds = settings.time_limit_s(key.suite) * NOMINAL_HZ / hz
            settings = dataclasses.replace(settings, max_seconds=seconds)
        return EpisodeSpec(key, faults, seed, record.fixtures_at(start), settings)

    def spec_on(
        self, rig: RigFile, key: EpisodeKey, settings: Settings | None = None
    ) -> EpisodeSpec:
        """Return the episode of a key's task and start with the faults of a user's rig."""
        rig.require_suite(key.suite)
        nominal = self.spec(key.nominal, settings)
        faults = rig.draw(nominal.noise_seed, key.direction)
        return dataclasses.replace(nominal, key=key, faults=faults)

    def lines(self) -> Iterator[str]:
        """Yield each of the benchmark's episodes as a line of JSON."""

        @cache
        def faults_json(suite: str, axis: str, level: int, direction: int) -> str:
            faults = self._faults(suite, axis, level, direction)
            return json.dumps({fault.axis: fault.as_dict() for fault in faults})

        @cache
        def start_json(suite: str, task: int, start: int) -> str:
            fixtures = json.dumps(task_record(suite, task).fixtures_at(start))
            return f'"noise_seed": {_noise_seed(suite, task, start)}, "fixtures": {fixtures}'

        # Joined from parts that repeat, because every run takes the digest as it starts.
        for suite, task, axis, level, start, _ in self.keys():
            yield (
                f'{{"version": {VERSION}, "suite": "{suite}", "task": {task}, "axis": "{axis}", '
                f'"level": {level}, "start": {start}, '
                f'"faults": {faults_json(suite, axis, level, start % len(DIRECTIONS))}, '
                f"{start_json(suite, task, start)}}}\n"
            )

    def digest(self) -> str:
        """Return the SHA-256 of the file that `libero-rig manifest` writes."""
        return _built_in_digest() if self.ladders is load_ladders() else _digest(self)

    def _conditions(self, selection: Selection, suites: list[str]) -> list[tuple[str, int]]:
        for axis in selection.axes:
            self._require_axis(axis, suites)
        named = selection.axes or self.ladders.scored_axes
        axes = [axis for axis in self.ladders.by_axis if axis in named]
        # Level 0 is the nominal rig, which always runs.
        levels = {require_index("level", n, range(LEVELS.stop)) for n in selection.levels or LEVELS}
        return [(NOMINAL, 0), *((a, level) for a in axes for level in LEVELS if level in levels)]

    def _faults(self, suite: str, axis: str, level: int, direction: int) -> tuple[Fault, ...]:
        self._require_axis(axis, [suite])
        if axis != NOMINAL:
            return (self.ladders.fault(axis, level, direction),)
        if level != 0:
            raise InputError(f"The nominal rig has no level {level}. Name an axis, or use level 0.")
        return ()

    def _require_axis(self, axis: str, suites: Sequence[str]) -> None:
        if str(axis) in self.ladders.faults and axis not in self.ladders.by_axis:
            raise InputError(
                f"{axis} has no levels. Give its size in a file as `rig`, or five as `ladders`."
            )
        if require_name("axis", axis, (NOMINAL, *self.ladders.by_axis)) != NOMINAL:
            self.ladders.faults[axis].require_any_of(suites)


def _digest(manifest: Manifest) -> str:
    digest = hashlib.sha256()
    for line in manifest.lines():
        digest.update(line.encode())
    return digest.hexdigest()


@cache
def _built_in_digest() -> str:
    """It takes a quarter of a second, and a training loop may evaluate many times."""
    return _digest(Manifest())


def _noise_seed(suite: str, task: int, start: int) -> int:
    """The same at every level, so that levels are paired; 48 bits, so that JSON keeps it whole."""
    return int.from_bytes(hashlib.sha256(f"{suite}/{task}/{start}".encode()).digest()[:6])
