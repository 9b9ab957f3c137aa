"""The findings about one policy, one policy on a rig, or the pool, arranged for showing."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from libero_rig.analysis import Findings, Rate
from libero_rig.analysis.findings import Count, count_of
from libero_rig.analysis.forecast import Forecast, forecast
from libero_rig.analysis.harm import Harm
from libero_rig.analysis.sizes import sides_of
from libero_rig.analysis.verdicts import BREAKS, SizeVerdict, Verdicts
from libero_rig.conditions import TOGETHER
from libero_rig.outcomes import Outcomes
from libero_rig.report import words
from libero_rig.suites import SUITES

WORST_SHOWN = 3
# Rates by axis, then by level.
Grid = dict[str, dict[int, Rate]]


@dataclass(frozen=True, eq=False)
class View:
    """One policy on the benchmark, on a suite that is reported apart, or on a rig."""

    outcomes: Outcomes
    verdicts: Verdicts
    # Its name in the page's address.
    key: str

    @property
    def policy(self) -> str:
        """The policy's own name."""
        return self.verdicts.evidence.policy

    @property
    def suites(self) -> tuple[str, ...]:
        """The suites that it covers."""
        return self.verdicts.evidence.suites

    @property
    def suite(self) -> str | None:
        """The suite, if it is one that is reported apart."""
        return self.verdicts.evidence.suite

    @property
    def rig(self) -> str:
        """The variant of the rig's episodes, or nothing if it is not about a rig."""
        return next((size.variant for size in self.verdicts.evidence.sizes), "")

    @property
    def is_main(self) -> bool:
        """Whether it is about the suites that the rankings and tests take."""
        return not (self.rig or self.suite)

    @property
    def scope(self) -> str:
        """What the policy ran on: a rig, a suite that is reported apart, or the benchmark."""
        if self.rig:
            return f"the rig “{self.verdicts.evidence.rig}”"
        return "the benchmark" if set(self.suites) <= set(SUITES) else words.suites(self.suites)

    @property
    def name(self) -> str:
        """The policy, with its scope if that is not the main one."""
        name = words.marked_name(self.policy, self.outcomes.privileged)
        return name if self.is_main else f"{name} on {self.scope}"

    @property
    def sizes(self) -> list[SizeVerdict]:
        """Every size that ran, worst fault first."""
        return self.verdicts.sizes

    @property
    def is_miswired(self) -> bool:
        """Whether the policy fails even with no fault."""
        return self.verdicts.is_miswired

    @cached_property
    def count(self) -> Count:
        """What became of its episodes."""
        return count_of(self.policy, np.array([*self.verdicts.evidence.states.values()]))

    @cached_property
    def faults(self) -> dict[str, dict[str, list[SizeVerdict]]]:
        """The sizes by axis and side, mildest first. A side that never ran has none."""
        found: dict[str, dict[str, list[SizeVerdict]]] = {}
        for size in self.sizes:
            sides = ("",) if self.rig else sides_of(self.outcomes.faults[size.axis])
            found.setdefault(size.axis, {side: [] for side in sides})[size.side].append(size)
        return found

    @property
    def harmful(self) -> dict[str, Harm]:
        """The faults that are shown to hurt, by axis, worst first."""
        return {harm.axis: harm for harm in self.verdicts.harmful}

    @cached_property
    def worst(self) -> list[SizeVerdict]:
        """For each harmful fault, the mildest size that breaks the policy, or else its lowest."""
        found = []
        for axis in self.harmful:
            own = self.breaks(axis) or [size for size in self.sizes if size.axis == axis]
            found.append(min(own, key=lambda size: size.rate.most))
        return found

    def breaks(self, axis: str) -> list[SizeVerdict]:
        """Return the mildest size that breaks the policy on each side of a fault."""
        broken = ([s for s in own if s.verdict == BREAKS] for own in self.faults[axis].values())
        return [sizes[0] for sizes in broken if sizes]

    def title(self, axis: str) -> str:
        """Return what a fault is called here. A rig's faults together have a name of their own."""
        if axis != TOGETHER:
            return words.title(axis)
        axes = self.sizes[0].condition.rig_faults
        return "All faults together" if len(axes) > 1 else words.title(next(iter(axes)))

    @cached_property
    def forecast(self) -> Forecast:
        """The runs that would most likely settle what is not yet known."""
        return forecast(self.verdicts, self.outcomes.faults)


def views_of(outcomes: Outcomes, judged: Iterable[Verdicts]) -> list[View]:
    """Return a view of each set of verdicts, with keys that differ."""
    views: dict[str, View] = {}
    for verdicts in judged:
        about = verdicts.evidence
        key = "@".join(filter(None, [about.policy, about.suite, about.rig]))
        while key in views:
            key += "'"
        views[key] = View(outcomes, verdicts, key)
    return list(views.values())


def file_stems(views: list[View]) -> Iterator[tuple[View, str]]:
    """Yield each view with a safe and distinct end for the names of its files."""
    taken = set()
    for view in views:
        about, policies = view.verdicts.evidence, view.outcomes.policies
        parts = [f"{policies.index(view.policy) + 1}-{view.policy}"] * (len(policies) > 1)
        parts += [about.suite or about.rig or ""] * (not view.is_main)
        stem = "".join(
            "-" + re.sub(r"[^a-z0-9]+", "-", part.lower()).strip("-")[:60] for part in parts
        )
        while (stem := stem.rstrip("-") or "-other" * bool(parts)) in taken:
            stem += "-again"
        taken.add(stem)
        yield view, stem


def grids(findings: Findings, view: View) -> dict[str, Grid]:
    """Return a view's rates over all its suites ("all"), and on each if it has several."""
    own = [r for r in findings.conditions + findings.conditions_by_suite if r.policy == view.policy]
    scopes = {"all": view.suite} | {suite: suite for suite in view.suites if len(view.suites) > 1}
    return {
        name: grid_of((row for row in own if row.suite == suite), view.faults)
        for name, suite in scopes.items()
    }


def grid_of(rows: Iterable[Rate], axes: Iterable[str]) -> Grid:
    """Arrange the rates of these axes, in their order."""
    grid: Grid = {axis: {} for axis in axes}
    for row in rows:
        if row.level and row.axis in grid:
            grid[row.axis][row.level] = row
    return {axis: by_level for axis, by_level in grid.items() if by_level}


def pooled(findings: Findings, policy: str | None) -> Grid:
    """Return the rates over all scored faults by suite and level, of a policy or of the pool."""
    grid: Grid = {}
    for row in (
        findings.pooled + findings.by_policy + findings.by_suite + findings.by_policy_and_suite
    ):
        if row.policy == policy:
            grid.setdefault(row.suite or "all", {})[row.level] = row
    return {suite: rows for suite, rows in grid.items() if suite != "all" or len(grid) != 2}


def axes_by_harm(views: Iterable[View]) -> list[str]:
    """Return every axis that ran, beginning with those that break or hurt the most policies."""
    marks: dict[str, list[tuple[bool, bool, int]]] = {}
    for view in views:
        for place, axis in enumerate(view.faults):
            marks.setdefault(axis, []).append((any(view.breaks(axis)), axis in view.harmful, place))
    return sorted(marks, key=lambda a: (*-np.sum(marks[a], 0)[:2], np.mean(marks[a], 0)[2]))
