"""Whether a policy has got worse, or falls short of what is required of it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from libero_rig.analysis.intervals import difference
from libero_rig.analysis.outcomes import Outcomes, as_success
from libero_rig.analysis.permutation import holm, sign_flip_p, task_differences
from libero_rig.analysis.samples import ALPHA, Estimate, TaskRates, UnsupportedError
from libero_rig.errors import InputError, require_name
from libero_rig.faults import FAULTS, Ladders
from libero_rig.suites import LEVELS, NOMINAL

ALL_FAULTS = "all faults"
# What was measured, and what it must not fall below.
Pair = tuple[TaskRates, TaskRates]


@dataclass(frozen=True)
class Check:
    name: str
    rate: float
    required: float
    change: Estimate
    # One-sided, by sign flips over tasks, with Holm's correction over all the checks.
    p: float

    @property
    def failed(self) -> bool:
        return self.p <= ALPHA


def against_earlier(now: Outcomes, earlier: Outcomes) -> dict[str, Pair]:
    """Nominal, each scored axis and all of them, on the episodes that both runs scored."""
    both = np.array([_success(now), _success(earlier)])
    scored = [axis != NOMINAL and FAULTS[axis].scored for axis in now.axes]
    chosen = {a: [i] for i, a in enumerate(now.axes) if a == NOMINAL or scored[i]}
    chosen[ALL_FAULTS] = np.flatnonzero(scored).tolist()
    pairs = {name: TaskRates.paired(*map(_by_task, both[:, axes])) for name, axes in chosen.items()}
    pairs = {name: pair for name, pair in pairs.items() if pair[0].tasks}
    if not pairs:
        raise InputError("The two runs have no scored episode in common. Run the same filters.")
    if len(pairs.keys() - {NOMINAL, ALL_FAULTS}) == 1:
        del pairs[ALL_FAULTS]
    return pairs


def against_tolerances(
    now: Outcomes, ladders: Ladders, sizes: Mapping[str, float], share: float
) -> dict[str, Pair]:
    """Each level from nominal up to an axis's size must keep `share` of nominal success."""
    if not 0 < share <= 1:
        raise InputError(f"A policy can't be held to {share} of nominal. Give a share such as 0.8.")
    success = _success(now)
    pairs: dict[str, Pair] = {}
    for axis, size in sizes.items():
        fault = FAULTS[require_name("axis", axis, ladders.table)]
        field = next(iter(fault.limits))
        low, high = sorted((getattr(fault(), field), size))
        found = {}
        for level in LEVELS:
            faulty, nominal = TaskRates.paired(success[now.axes.index(axis), level], success[0, 0])
            if faulty.tasks and low <= ladders.magnitudes(axis, level)[field] <= high:
                required = TaskRates(share * nominal.rates, nominal.weights, nominal.episodes)
                found[f"{axis} at {ladders.label(axis, level)}"] = faulty, required
        if not found:
            raise InputError(
                f"The run has no level of {axis} up to {field} = {size:g}. "
                "Run one, or state a larger size."
            )
        pairs |= found
    return pairs


def run_checks(pairs: Mapping[str, Pair], seed: int = 0) -> list[Check]:
    tasks = min(int(measured.tasks) for measured, _ in pairs.values())
    if len(pairs) / 2**tasks > ALPHA:
        raise UnsupportedError(
            f"With {tasks} tasks, no loss could fail these {len(pairs)} checks. Run more tasks."
        )
    p = holm(np.array([_p_of_loss(*pair, seed) for pair in pairs.values()]))
    return [
        Check(name, float(pair[0].mean), float(pair[1].mean), difference(*pair), float(corrected))
        for (name, pair), corrected in zip(pairs.items(), p, strict=True)
    ]


def _p_of_loss(measured: TaskRates, required: TaskRates, seed: int) -> float:
    differences = task_differences(measured, required)
    return float(sign_flip_p(differences, seed)[0]) / 2 if differences.sum() < -1e-9 else 1.0


def _success(outcomes: Outcomes) -> np.ndarray:
    if len(outcomes.policies) != 1:
        raise InputError(
            f"A gate takes one policy a side, not {len(outcomes.policies)}. Split them."
        )
    return as_success(outcomes.states[0])


def _by_task(success: np.ndarray) -> np.ndarray:
    """From `[axis, level, suite, task, start]` to `[suite, task, episode]`."""
    moved = np.moveaxis(success, (2, 3), (0, 1))
    return moved.reshape(*moved.shape[:2], -1)
