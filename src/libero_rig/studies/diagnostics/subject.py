"""The policy under study, and the episodes and folder that it is studied with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from libero_rig.analysis import TaskRates
from libero_rig.analysis.rows import rates_by_condition
from libero_rig.errors import InputError
from libero_rig.execution.plan import Plan
from libero_rig.execution.runner import Runner
from libero_rig.manifest import Selection
from libero_rig.policies.base import Policy
from libero_rig.run.records import Row
from libero_rig.spec import EpisodeKey
from libero_rig.suites import LEVELS, NOMINAL

# The nominal rig is at level 0.
RatesByLevel = dict[int, TaskRates]


@dataclass(frozen=True)
class Subject:
    """What to diagnose: a policy, on some tasks and starts, with a folder or without."""

    source: Policy
    # Its axes are ignored: each diagnostic has its own.
    selection: Selection = field(default_factory=lambda: Selection(starts=8))
    # Episodes that its folder already holds are not run again.
    plan: Plan = field(default_factory=Plan)

    def __post_init__(self) -> None:
        self.plan.manifest.check(replace(self.selection, axes=[NOMINAL]))
        if 0 in self.selection.levels:
            raise InputError("A diagnostic always runs the nominal rig. Give `level` from 1 to 5.")

    @property
    def levels(self) -> list[int]:
        """The levels to study, from the mildest."""
        return sorted({int(level) for level in self.selection.levels or LEVELS})

    def keys(self, runner: Runner, axis: str) -> list[EpisodeKey]:
        """Return the episodes of an axis, and the nominal ones."""
        return runner.keys(replace(self.selection, axes=[axis]))


def by_level(rows: Sequence[Row]) -> RatesByLevel:
    """Return the rates of these episodes at each of their levels, from the nominal rig up."""
    rates = rates_by_condition(rows)
    return {condition.level: rates[condition] for condition in sorted(rates, key=lambda c: c.level)}
