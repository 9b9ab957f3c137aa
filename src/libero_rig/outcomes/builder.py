"""Collects episodes from any number of sources, and refuses the first one that is wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from libero_rig.errors import InputError, require_index, require_name
from libero_rig.faults.plugins import FAULTS, FaultClasses, known_faults
from libero_rig.outcomes.spelling import (
    folded,
    identifier,
    natural_order,
    policy_name,
    suite_name,
    whole_number,
)
from libero_rig.outcomes.states import (
    State,
    exists_on,
    grid_shape,
    is_failure,
    side_by_side,
    state_of,
    suites_holding,
)
from libero_rig.outcomes.terms import PoolingCheck
from libero_rig.run.records import Row
from libero_rig.suites import KNOWN_SUITES, LEVELS, NOMINAL, SUITES, is_among, suite_named

COLUMNS = ("policy", "suite", "task", "axis", "level", "start", "success")
MAX_POLICIES = 50
MAX_NAME_LENGTH = 200
RUN, TABLE = "run folder", "table"


@dataclass(frozen=True)
class Source:
    """Where some of a table's episodes came from."""

    path: str
    kind: str
    provenance: dict[str, str]
    # These two are known of a run: its policy, and its failures by a NaN action or a divergence.
    policy: str | None = None
    flagged: int = 0


@dataclass(frozen=True)
class Note:
    """A caution about some policies that only their sources could give."""

    policies: tuple[str, ...]
    text: str


class TableBuilder:
    """Takes each source's episodes and then the source itself. `Outcomes.of` finishes the table."""

    def __init__(self, faults: FaultClasses = FAULTS, pooling: PoolingCheck | None = None) -> None:
        self.pooling = pooling or PoolingCheck()
        self.faults = {**known_faults(), **faults}
        self.axes = (NOMINAL, *self.faults)
        # Whether policies stay in the order in which they came, or are sorted by name.
        self.keeps_order = False
        self.sources: list[Source] = []
        self.notes: list[Note] = []
        self.whole_rows: dict[str, list[Row]] = {}
        # The policies whose sources say which episodes are missing.
        self.planned: set[str] = set()
        # By policy and suite, and then by `[axis, level, task, start]`.
        self._states: dict[str, dict[str, np.ndarray]] = {}
        # Each task's starts in those arrays, by its names as the source spells them.
        self._cells: dict[tuple, memoryview] = {}
        self._origins: dict[str, dict[str, np.ndarray]] = {}

    @property
    def suites(self) -> set[str]:
        """The suites of the episodes so far."""
        return {suite for own in self._states.values() for suite in own}

    def plan(self, policy: str, cell: tuple[str, int, str, int], starts: list[int]) -> None:
        """Count these starts of a suite, task, axis and level as missing until they are added."""
        self._cells[policy, *cell] = self._cell(policy, *cell)
        states = np.asarray(self._cells[policy, *cell])
        starts = [start for start in starts if start < len(states)]
        states[starts] = np.maximum(states[starts], np.uint8(State.MISSING))
        self.planned.add(policy_name(policy))

    def add(self, episodes: Iterable[Sequence[Any]]) -> None:
        """Add episodes, each with its values in the order of `COLUMNS`."""
        # Each distinct value is checked once, which leaves three look-ups a row.
        cells = self._cells
        starts: dict[Any, int] = {}
        states: dict[Any, int] = {}
        failure = int(State.FAILURE)
        for policy, suite, task, axis, level, start, success in episodes:
            key = (policy, suite, task, axis, level)
            try:
                cell, index, state = cells[key], starts[start], states[success]
                earlier = cell[index]
            except LookupError:
                cell = cells[key] = cells.get(key) or self._cell(*key)
                index = starts[start] = _index("start", start, range(len(cell)))
                state = states[success] = int(state_of(success))
                earlier = cell[index]
            if earlier >= failure and state >= failure:
                raise InputError(
                    f"Duplicate episode: policy {policy!r}, {suite}, task {task}, {axis}, "
                    f"level {level}, start {start}. Keep one, or give the policies two names, "
                    "as in NAME=SOURCE."
                )
            if state > earlier:
                cell[index] = state

    def credit(self, source: Source) -> None:
        """Name the source of the episodes that were added since the last one."""
        for policy, by_suite in self._states.items():
            origins = self._origins.setdefault(policy, {})
            for suite, states in by_suite.items():
                own = origins.setdefault(suite, np.zeros(states.shape, np.int32))
                own[(own == 0) & is_failure(states)] = len(self.sources) + 1
        self.sources.append(source)

    def arrays(self) -> tuple[tuple[str, ...], tuple[str, ...], np.ndarray, np.ndarray | None]:
        """Return the policies, suites, states and origins, as `Outcomes` holds them."""
        names = self._states
        policies = tuple(names if self.keeps_order else sorted(names, key=natural_order))
        suites = suites_holding(self.suites)
        shape = (len(policies), len(self.axes), LEVELS.stop, *grid_shape(suites))

        def joined(parts: dict[str, dict[str, np.ndarray]]) -> np.ndarray:
            return np.array([side_by_side(parts[p], suites) for p in policies]).reshape(shape)

        states = joined(self._states)
        for policy, own in zip(policies, states, strict=True):
            if policy not in self.planned and not (own == State.MISSING).any():
                self._mark_gaps(own, suites)
        return policies, suites, states, joined(self._origins) - 1 if self.sources else None

    def _mark_gaps(self, states: np.ndarray, suites: Sequence[str]) -> None:
        """With no plan, expect each condition, task and start that occurs, in all combinations."""
        apart = (slice(index, index + 1) for index in range(len(SUITES), len(suites)))
        for group in (slice(len(SUITES)), *apart):
            own, exists = states[:, :, group], exists_on(self.axes, self.faults, suites[group])
            conditions = own.any((2, 3, 4), keepdims=True) & exists[:, None, :, None, None]
            tasks, starts = own.any((0, 1, 4), keepdims=True), own.any((0, 1, 2, 3))
            np.maximum(own, conditions & tasks & starts, out=own)

    def _cell(self, policy: Any, suite: Any, task: Any, axis: Any, level: Any) -> memoryview:
        if not str(suite).strip():
            raise InputError("A row has no suite. If it holds a total or a note, remove it.")
        suite = suite_named(suite_name(suite)).name
        axis = require_name("axis", identifier(axis), self.axes)
        if axis == NOMINAL and whole_number(level) != 0:
            raise InputError(f"The axis {NOMINAL} can't have level {level!r}. Give it level 0.")
        if axis != NOMINAL and not is_among(suite, self.faults[axis].suites):
            raise InputError(f"The axis {axis} doesn't exist on {suite}. Remove those episodes.")
        by_suite = self._states_of(policy_name(policy))
        if suite not in by_suite:
            shape = (len(self.axes), LEVELS.stop, *grid_shape([suite])[1:])
            by_suite[suite] = np.zeros(shape, np.uint8)
        return by_suite[suite][
            self.axes.index(axis),
            0 if axis == NOMINAL else _index(f"{axis} level", level, LEVELS),
            _index("task", task, KNOWN_SUITES[suite].tasks),
        ].data

    def _states_of(self, policy: str) -> dict[str, np.ndarray]:
        if policy not in self._states:
            if not 0 < len(policy) <= MAX_NAME_LENGTH:
                raise InputError(f"Give each policy a name of 1 to {MAX_NAME_LENGTH} characters.")
            if len(self._states) == MAX_POLICIES:
                raise InputError(f"There are over {MAX_POLICIES} policies. Report fewer at once.")
            for other in self._states:
                if folded(other) == folded(policy):
                    raise InputError(
                        f"Are {other!r} and {policy!r} one policy? Spell them alike, "
                        "or give them names that differ by more."
                    )
        return self._states.setdefault(policy, {})


def _index(kind: str, value: Any, allowed: range) -> int:
    return require_index(kind, whole_number(value), allowed)
