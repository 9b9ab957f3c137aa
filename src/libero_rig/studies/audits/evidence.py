"""What users' own runs add to the audits: a success proves that an episode can be solved."""

from collections.abc import Iterator

import numpy as np

from libero_rig.errors import InputError
from libero_rig.faults.ladders import Ladders, LadderTable
from libero_rig.outcomes import Outcomes, State
from libero_rig.spec import Cell
from libero_rig.suites import KNOWN_SUITES


def proofs(outcomes: Outcomes, ladders: Ladders) -> list[tuple]:
    """Return the episodes that the policies solved, if they count for an audit of `ladders`."""
    cells = faulted_cells(outcomes)
    if other := cells - faulted_cells(outcomes, ladders.table):
        raise InputError(
            f"The sources have another ladder for {min(other)[2]}. Give it with `ladders`."
        )
    if any(_had_longer(outcomes, suite) for suite in outcomes.budget_s):
        raise InputError("A source had more time than the benchmark allows. Leave it out.")
    if _had_other_collider(outcomes):
        raise InputError("The sources ran with another collider than LIBERO's. Leave them out.")
    return list(successes(outcomes, cells))


def faulted_cells(outcomes: Outcomes, ladders: LadderTable | None = None) -> set[Cell]:
    """Return each suite, task, axis and level that ran; with `ladders`, only at those sizes."""
    ours, axes = outcomes.ladders.table, outcomes.axes
    return {
        (outcomes.suites[suite], task, axes[axis], level)
        for axis, level, suite, task in np.argwhere(outcomes.episodes.any(0)).tolist()
        if level and (ladders is None or ladders.get(axes[axis]) == ours.get(axes[axis]))
    }


def successes(outcomes: Outcomes, cells: set[Cell]) -> Iterator[tuple]:
    """Yield the cells' solved episodes. One with more time or other physics proves nothing."""
    if _had_other_collider(outcomes):
        return
    for suite, task, axis, level in cells:
        if not _had_longer(outcomes, suite):
            own = outcomes.states[:, outcomes.axes.index(axis), level, outcomes.suites.index(suite)]
            for start in np.flatnonzero((own[:, task] == State.SUCCESS).any(0)).tolist():
                yield suite, task, axis, level, start


def _had_other_collider(outcomes: Outcomes) -> bool:
    return "native" in outcomes.terms.get("collider", {}).values()


def _had_longer(outcomes: Outcomes, suite: str) -> bool:
    return outcomes.budget_s[suite] > KNOWN_SUITES[suite].time_limit_s
