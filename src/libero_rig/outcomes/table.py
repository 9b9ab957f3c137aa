"""The episode table: what `evaluate` returns, and what every analysis and report starts from."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from libero_rig.errors import InputError, require_name
from libero_rig.faults import Ladders, load_ladders
from libero_rig.faults.plugins import FaultClasses, known_faults
from libero_rig.outcomes.builder import COLUMNS, Note, Source, TableBuilder
from libero_rig.outcomes.frames import declare_terms, episodes_of_columns, frame_of
from libero_rig.outcomes.states import WORDS, State, is_undecided, row_states
from libero_rig.outcomes.terms import Terms
from libero_rig.run.records import Row
from libero_rig.spec import EpisodeKey
from libero_rig.suites import KNOWN_SUITES, SUITES

if TYPE_CHECKING:
    from libero_rig.analysis import Estimate, Rate


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """A table of episodes, and what became of each.

    `evaluate` returns one, `read_outcomes` reads one from run folders or CSV files, and
    `from_columns` takes a data frame. `Report.of` and the functions of `analysis` take it as it is.

    Example:
        results = libero_rig.evaluate(policy, suite="libero_goal", starts=8)
        results.rate(axis="base_pose", level=3)  # an estimate with its 95% interval
        results.to_dataframe()  # one row for each episode
        wandb.log(results.to_metrics())
    """

    policies: tuple[str, ...]
    # The nominal rig, which has level 0, and then every known axis, whether it ran or not.
    axes: tuple[str, ...]
    # Each episode's `State`, by `[policy, axis, level, suite, task, start]`.
    states: np.ndarray
    faults: FaultClasses = field(default_factory=known_faults)
    # The benchmark's suites, and then any others that the table holds.
    suites: tuple[str, ...] = SUITES
    ladders: Ladders = field(default_factory=load_ladders)
    # What the sources state of how they ran, such as their time limits and seeds.
    terms: Terms = field(default_factory=dict)
    sources: Sequence[Source] = ()
    notes: Sequence[Note] = ()
    # For each failure in `states`, the index of its source.
    origins: np.ndarray | None = None
    # By policy, the rows that are held in full: all of a call of `evaluate`, and those of rigs.
    whole_rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    # How many episodes `evaluate` found stored, and so didn't run.
    reused: int = 0

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]]) -> Outcomes:
        """Take rows in the order of `COLUMNS`. A success of None or "error" is never scored."""
        builder = TableBuilder()
        builder.add(rows)
        return cls.of(builder).with_scores()

    @classmethod
    def from_columns(cls, table: Mapping[str, Iterable[Any]]) -> Outcomes:
        """Take a pandas or Polars data frame, or a dict of columns, with the names in `COLUMNS`."""
        builder = TableBuilder()
        builder.add(episodes_of_columns(table))
        declare_terms(builder, table)
        return cls.of(builder).with_scores()

    @classmethod
    def of(cls, builder: TableBuilder) -> Outcomes:
        """Finish the table that a builder has collected."""
        policies, suites, states, origins = builder.arrays()
        table = cls(policies, builder.axes, states, builder.faults, suites, builder.pooling.ladders)
        kept = {name: getattr(builder, name) for name in ("sources", "notes", "whole_rows")}
        return replace(table, terms=builder.pooling.terms, origins=origins, **kept)

    def with_scores(self) -> Outcomes:
        """Return the table itself, or raise if none of its episodes has a score."""
        if not self.scored.any():
            raise InputError("There is no scored episode to report. Run some first.")
        return self

    @cached_property
    def rows(self) -> list[Row]:
        """A row for each episode that ran. Steps, flags and times are those of `whole_rows`."""
        return [row for policy in self.policies for row in self.rows_of(policy)]

    def rows_of(self, policy: str) -> list[Row]:
        """Return one policy's `rows`."""
        rows = {row.key: row for row in self.whole_rows.get(policy, ())}
        for _, *name, word in self.entries(policy):
            if (key := EpisodeKey(*name)) not in rows and word != WORDS[State.MISSING]:
                prefix, _, outcome = word.rpartition(" ")
                rows[key] = Row.of(key, outcome, resampled=bool(prefix))
        return list(rows.values())

    def entries(self, policy: str) -> Iterator[tuple[Any, ...]]:
        """Yield what `states` holds of a policy, missing episodes too, as `from_rows` takes it."""
        own = self.states[self.policies.index(require_name("policy", policy, self.policies))]
        for place, state in zip(np.argwhere(own).tolist(), own[own > 0].tolist(), strict=True):
            axis, level, suite, task, start = place
            yield policy, self.suites[suite], task, self.axes[axis], level, start, WORDS[state]

    def success_rate(self, **where: str | int) -> float:
        """Return the share of successes among the scored episodes that match, as in `level=3`."""
        having = self._counts(where).sum((1, 2))
        successes = having[State.SUCCESS] + having[State.RESAMPLED_SUCCESS]
        return float(successes / having[State.FAILURE :].sum())

    def rate(self, **where: str | int) -> Estimate:
        """Return the success rate of the episodes that match, with its 95% interval.

        Select by `policy`, `suite`, `task`, `axis`, `level` or `start`; a rig's faults together are
        `axis="together"`. Tasks weigh the same. Where errors could move the rate, it has `bounds`.
        """
        from libero_rig.analysis import TaskRates, rate

        counts = self._counts(where)
        ran = counts[State.ERROR :].sum(0)
        undecided = counts[is_undecided(np.array([*State]))].sum(0)
        return rate(TaskRates.from_counts(counts[State.SUCCESS], ran, undecided))

    def rates(self) -> list[Rate]:
        """Return each policy's rate at each axis and level, with its ratio to nominal."""
        from libero_rig.analysis import condition_rates

        return [row for suite in (None, *self.suites_apart) for row in condition_rates(self, suite)]

    def to_dataframe(self) -> Any:
        """Return `rows` as a pandas data frame, with the column names of `libero-rig export`."""
        rows = {policy: self.rows_of(policy) for policy in self.policies}
        return frame_of(rows, self.whole_rows, self.terms, self.ladders)

    def to_metrics(self) -> dict[str, float]:
        """Return counts, rates and intervals as one flat dict, for an experiment tracker."""
        from libero_rig.report.notebook import metrics

        return metrics(self)

    def _repr_html_(self) -> str:
        from libero_rig.report.notebook import overview

        return overview(self)

    def __repr__(self) -> str:
        ran = sum(bool(row.variant) for rows in self.whole_rows.values() for row in rows)
        names = ", ".join(map(repr, self.policies[:3])) + ", ..." * (len(self.policies) > 3)
        ran += int(self.episodes.sum())
        return f"<Outcomes of {names or 'no policy'}: {ran:,} episode{'s' * (ran != 1)}>"

    @cached_property
    def scored(self) -> np.ndarray:
        """Whether each episode in `states` has a score."""
        return self.states >= State.FAILURE

    @cached_property
    def episodes(self) -> np.ndarray:
        """How many episodes ran, errors included, by `[policy, axis, level, suite, task]`."""
        return (self.states >= State.ERROR).sum(-1)

    @cached_property
    def main_suites(self) -> tuple[str, ...]:
        """The suites that analyses take by default: the benchmark's, or another that ran alone."""
        has_benchmark = self.suites == SUITES or self.episodes[:, :, :, : len(SUITES)].any()
        return SUITES if has_benchmark else (self.suites[len(SUITES)],)

    @property
    def suites_apart(self) -> list[str]:
        """The other suites that it holds, each of which is analysed by itself."""
        return [suite for suite in self.suites[len(SUITES) :] if suite not in self.main_suites]

    @cached_property
    def budget_s(self) -> dict[str, float]:
        """The simulated time that an episode was allowed, by suite."""
        stated = {suite: float(value) for (suite,), value in self.terms.get("budget_s", {}).items()}
        ran = (suite for policy in self.policies for suite in self.suites_of(policy))
        return stated | {s: KNOWN_SUITES[s].time_limit_s for s in ran if s not in stated}

    @property
    def privileged(self) -> list[str]:
        """The policies that were given the simulator's true state."""
        return sorted(name for (name,), v in self.terms.get("privileged", {}).items() if v == "1")

    def suites_of(self, policy: str) -> list[str]:
        """Return the suites on which a policy ran."""
        ran = self.episodes[self.policies.index(policy)].any((0, 1, 3))
        return [suite for suite, did in zip(self.suites, ran, strict=True) if did]

    def _counts(self, where: Mapping[str, Any]) -> np.ndarray:
        """How many of the episodes that match have each `State`, by `[state, suite, task]`."""
        if unknown := where.keys() - {*COLUMNS[:-1], "variant"}:
            raise InputError(f"Can't select by {min(unknown)}. Use {', '.join(COLUMNS[:-1])}.")
        if "policy" in where:
            require_name("policy", where["policy"], self.policies)

        def fits(name: str, value: object) -> bool:
            if name == "suite" and name not in where:
                return value in self.main_suites
            return bool(where.get(name, value) == value)

        def fitting(name: str, values: Iterable[object]) -> list[bool]:
            return [fits(name, value) for value in values]

        *_, levels, _, tasks, starts = map(range, self.states.shape)
        policies, axes = fitting("policy", self.policies), fitting("axis", self.axes)
        states = self.states[np.ix_(policies, axes, fitting("level", levels))]
        states = states.compress(fitting("start", starts), -1) * fits("variant", "")
        counts = np.array([(states == state).sum((0, 1, 2, 5)) for state in State])
        # The episodes of rigs and studies are not in `states`.
        for policy in itertools.compress(self.policies, policies):
            apart = {row.key: row for row in self.whole_rows.get(policy, ()) if row.variant}
            rows = [row for key, row in apart.items() if all(map(fits, key._fields, key))]
            for row, state in zip(rows, row_states(rows), strict=True):
                counts[state, self.suites.index(row.suite), row.task] += 1
        counts *= np.outer(fitting("suite", self.suites), fitting("task", tasks))
        if not counts[State.FAILURE :].any():
            raise InputError(f"No scored episode has {where}. Check it against what was run.")
        return counts
