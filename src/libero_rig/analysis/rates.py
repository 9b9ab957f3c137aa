"""Success rates by policy, suite, axis and level, each beside its ratio to nominal."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from libero_rig.analysis.intervals import rate, ratio
from libero_rig.analysis.outcomes import Outcomes, State, as_success, exists_on
from libero_rig.analysis.panel import Panel, balance
from libero_rig.analysis.samples import (
    DEFAULT,
    OVER_TASKS,
    Estimate,
    Method,
    TaskRates,
    UnsupportedError,
)
from libero_rig.errors import require_name
from libero_rig.faults import FAULTS
from libero_rig.suites import NOMINAL, SUITES

# A level is harmless if the interval of its ratio to nominal lies above this.
HARMLESS_RATIO = 0.95


@dataclass(frozen=True)
class Rate:
    """One rate with its 95% interval. A key that is None is pooled over."""

    policy: str | None
    suite: str | None
    axis: str | None
    level: int
    rate: float
    low: float
    high: float
    episodes: int
    tasks: int
    ratio: Estimate | None
    harmless: bool | None
    # Whether it lacks tasks that the policy ran elsewhere.
    partial: bool = False


def pooled_rates(outcomes: Outcomes, *by: str, method: Method = DEFAULT) -> list[Rate]:
    """The rate at each level, apart for each of `by`: "policy", "suite" and "axis".

    Each group is pooled over its own complete grid of the rest (see `balance`).
    """
    choices = {
        "policy": outcomes.policies,
        "suite": SUITES,
        "axis": [axis for axis in outcomes.axes[1:] if FAULTS[axis].scored],
    }
    for key in by:
        require_name("grouping", key, choices)
    rows: list[Rate] = []
    for policy, suite, axis in itertools.product(
        *(values if key in by else [None] for key, values in choices.items())
    ):
        with suppress(UnsupportedError):
            panel = balance(outcomes, _only(policy), _only(axis), suites=_only(suite))
            if panel.axes or axis is None:
                rows += _level_rates(panel, (policy, suite, axis), method)
    return rows


def condition_rates(
    outcomes: Outcomes, suite: str | None = None, method: Method = DEFAULT
) -> list[Rate]:
    """Each policy's rate at each axis and level, from all its episodes, with equal tasks.

    The ratio to nominal takes the episodes whose nominal twin was scored.
    """
    on_suite = np.isin(SUITES, SUITES if suite is None else require_name("suite", suite, SUITES))
    rows = []
    for policy, all_states in zip(outcomes.policies, outcomes.states, strict=True):
        states = all_states * on_suite[:, None, None]
        axes, levels = np.nonzero((states >= State.FAILURE).any((2, 3, 4)))
        if not len(axes):
            continue
        success = as_success(states[axes, levels])
        nominal = as_success(states[0, 0])
        sample = TaskRates.from_episodes(success)
        rates = rate(sample, method)
        ratios = ratio(*TaskRates.paired(success, np.broadcast_to(nominal, success.shape)), method)
        planned = states.any((0, 1, 4)) & exists_on(outcomes.axes)[axes, :, None]
        partial = sample.tasks < planned.sum(OVER_TASKS)
        for i, (axis, level) in enumerate(zip(axes.tolist(), levels.tolist(), strict=True)):
            keys = (policy, suite, outcomes.axes[axis])
            kept = ratios[i] if level else None
            rows.append(_row(keys, level, sample[i], rates[i], kept, bool(partial[i])))
    return rows


def _level_rates(panel: Panel, keys: tuple, method: Method) -> Iterator[Rate]:
    if (nominal := panel.pooled_nominal()) is not None:
        axis = keys[2] or NOMINAL
        yield _row((*keys[:2], axis), 0, nominal, rate(nominal, method), None)
    if not panel.axes:
        return
    sample = panel.rates("level")
    rates, baseline = rate(sample, method), panel.baseline(sample)
    ratios = ratio(sample, baseline, method) if baseline else None
    for i, level in enumerate(panel.levels):
        yield _row(keys, level, sample[i], rates[i], ratios and ratios[i])


def _row(
    keys: tuple,
    level: int,
    sample: TaskRates,
    success: Estimate,
    kept: Estimate | None,
    partial: bool = False,
) -> Rate:
    if kept and math.isnan(kept.value):
        kept = None
    policy, suite, axis = keys
    return Rate(
        *(policy, suite, axis, level),
        *(success.value, success.low, success.high),
        episodes=int(sample.episodes.sum()),
        tasks=int(sample.tasks),
        ratio=kept,
        harmless=kept.low > HARMLESS_RATIO if kept else None,
        partial=partial,
    )


def _only(name: str | None) -> list[str] | None:
    return None if name is None else [name]
