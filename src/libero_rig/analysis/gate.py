"""Whether a policy has got worse, or falls short of what is required of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from libero_rig._support.text import listing
from libero_rig.analysis.intervals import difference, rate
from libero_rig.analysis.permutation import TIE, holm, sign_flip_p, task_differences
from libero_rig.analysis.samples import ALPHA, Estimate, TaskRates, UnsupportedError, divide
from libero_rig.analysis.sizes import SIGNS, Size, ladder_sizes
from libero_rig.analysis.verdicts import UNKNOWN, SizeVerdict, Verdicts
from libero_rig.errors import InputError, require_name
from libero_rig.faults import Ladders
from libero_rig.outcomes import Outcomes, State
from libero_rig.outcomes.states import as_success, side_by_side, suites_holding
from libero_rig.suites import LEVELS, NOMINAL

ALL_FAULTS = "all faults"
# A test over tasks can't see errors that take a few whole tasks, so their share is limited too.
MAX_UNDECIDED_SHARE = 0.05
# The standard errors over episodes past which a loss is not chance, in any of a dozen checks.
PLAIN_LOSS = 4


class Gap(NamedTuple):
    """A reason why a check can't pass, though it may not have failed. The report words it."""

    kind: str
    # The check's name, and the numbers and names that this kind of gap quotes.
    name: str
    facts: tuple[object, ...] = ()


@dataclass(frozen=True)
class Demand:
    """What was measured, and what it must not fall below."""

    name: str
    measured: TaskRates
    required: TaskRates
    # The evidence that it lacks, if any.
    gap: Gap | None = None


@dataclass(frozen=True)
class Check:
    """The result of testing one demand."""

    name: str
    rate: Estimate
    required: Estimate
    change: Estimate
    # One-sided, by sign flips over tasks, with Holm's correction over all the checks. Undecided
    # episodes count in the policy's favour.
    p: float
    # Why it can't pass though it hasn't failed, if that is so.
    doubt: Gap | None

    @property
    def failed(self) -> bool:
        """Whether a loss is shown, however the undecided episodes would have ended."""
        return self.p <= ALPHA


def against_earlier(now: Outcomes, earlier: Outcomes) -> list[Demand]:
    """Demand no loss at nominal, on each scored axis or on all, in the episodes that both ran."""
    suites = suites_holding({*now.suites, *earlier.suites})
    both = np.array([_on_suites(side, suites) for side in (now, earlier)])
    scored = [axis != NOMINAL and now.faults[axis].scored for axis in now.axes]
    chosen = {a: [i] for i, a in enumerate(now.axes) if a == NOMINAL or scored[i]}
    chosen = {name: axes for name, axes in chosen.items() if both[1, axes].any()}
    if len(faults := [axes[0] for name, axes in chosen.items() if name != NOMINAL]) > 1:
        chosen[ALL_FAULTS] = faults
    demands = []
    for name, axes in chosen.items():
        states = both[:, axes]
        gap = _unfinished(name, *states) or _lacking([now.axes[i] for i in axes], suites, *states)
        measured, required = TaskRates.paired(*map(_by_task, as_success(states)))
        if name == (NOMINAL if NOMINAL in chosen else [*chosen][-1]) and measured.tasks:
            gap = gap or _never_succeeds(name, measured)
        demands.append(Demand(name, measured, required, gap))
    if not any(demand.measured.tasks for demand in demands):
        raise InputError("The two runs have no scored episode in common. Run the same filters.")
    return demands


def against_sizes(
    now: Outcomes, verdicts: Verdicts, sizes: Mapping[str, float]
) -> tuple[list[SizeVerdict], list[Gap]]:
    """Return the verdicts from nominal up to each axis's size, and the evidence that they lack.

    A size stands for both its signs, unless it is negative.
    """
    found, gaps = list[SizeVerdict](), list[Gap | None]()
    for axis, size in sizes.items():
        needed, stated, advice = _up_to(now.ladders, axis, size)
        keys = {each.key for each in needed}
        if not (ran := [each for each in verdicts.sizes if each.key in keys]):
            raise InputError(f"The run has no level of {axis} up to {size:g}. {advice}")
        gaps += (_gap_at(each, verdicts) for each in ran)
        absent = [each.size for each in stated if each.key not in {other.key for other in ran}]
        if absent or not stated:
            gaps.append(Gap("never ran", axis, (listing(absent) or f"{size:g}", advice)))
        found += ran
    return found, list(filter(None, gaps))


def run_checks(demands: Sequence[Demand], seed: int = 0) -> list[Check]:
    """Test the demands that have episodes, as one family."""
    tested = [demand for demand in demands if demand.measured.tasks]
    tasks = min(int(demand.measured.tasks) for demand in tested)
    if len(tested) / 2**tasks > ALPHA:
        raise UnsupportedError(
            f"No loss could fail these checks on so few tasks ({tasks}). Run more tasks."
        )
    kind = harsh = holm(
        np.array([_p_of_loss(d.measured.best, d.required.worst, seed) for d in tested])
    )
    if any(d.measured.bounds or d.required.bounds for d in tested):
        harsh = holm(
            np.array([_p_of_loss(d.measured.worst, d.required.best, seed) for d in tested])
        )
    return [
        Check(
            *(d.name, rate(d.measured), rate(d.required), difference(d.measured, d.required)),
            p=float(p),
            doubt=_doubt(d, harsh_p) if p > ALPHA else None,
        )
        for d, p, harsh_p in zip(tested, kind, harsh, strict=True)
    ]


def _up_to(ladders: Ladders, axis: str, size: float) -> tuple[list[Size], list[Size], str]:
    """The sizes from nominal up to this one, those that equal it, and how to run those."""
    is_signed = ladders.faults[require_name("axis", axis, ladders.by_axis)].signed
    values = {level: ladders.size(axis, level) for level in LEVELS}
    sizes = ladder_sizes(axis, list(LEVELS), ladders)
    if is_signed:
        sizes = [each for each in sizes if size >= 0 or each.side == SIGNS[1]]
        size, values = abs(size), {level: abs(value) for level, value in values.items()}
    low, high = sorted((ladders.size(axis, 0), size))
    needed = [each for each in sizes if low <= values[each.level] <= high]
    if stated := [each for each in needed if math.isclose(values[each.level], size)]:
        return needed, stated, f"Run it with `axis={axis}` `level={stated[0].level}` `starts=8`."
    return needed, [], f"State one of its sizes: {', '.join(f'{v:g}' for v in values.values())}."


def _gap_at(size: SizeVerdict, verdicts: Verdicts) -> Gap | None:
    evidence, name = verdicts.evidence, f"{size.axis} at {size.size}"
    own = evidence.states[size.condition] * evidence.starts_of(size)
    if gap := _unfinished(name, own, evidence.nominal):
        return gap
    if size.verdict != UNKNOWN:
        return None
    if ((own >= State.ERROR).any(-1) & ~(evidence.nominal >= State.ERROR).any(-1)).any():
        return Gap("no nominal", name)
    if verdicts.is_miswired:
        return Gap("never succeeds", NOMINAL)
    return Gap("errors" if (size.kept or size.rate).bounds else UNKNOWN, name)


def _unfinished(name: str, first: np.ndarray, second: np.ndarray) -> Gap | None:
    """Count the episodes of `first` that were asked for, and their twins, that never ran."""
    count = ((first == State.MISSING) | (first.astype(bool) & (second == State.MISSING))).sum()
    return Gap("unfinished", name, (int(count),)) if count else None


def _lacking(
    axes: Sequence[str], suites: Sequence[str], now: np.ndarray, earlier: np.ndarray
) -> Gap | None:
    """Find the first task and condition that only the earlier run has."""
    shared = ((now >= State.ERROR) & (earlier >= State.ERROR)).any(-1)
    for axis, level, suite, task in np.argwhere(earlier.any(-1) & ~shared)[:1].tolist():
        return Gap("only earlier", axes[axis], (level, suites[suite], task))
    return None


def _never_succeeds(name: str, sample: TaskRates) -> Gap | None:
    return None if sample.best.mean > 0 else Gap("never succeeds", name)


def _doubt(demand: Demand, harsh_p: float) -> Gap | None:
    measured, required = demand.measured, demand.required
    if _is_plain_loss(measured.best, required.worst):
        return Gap("fell on few tasks", demand.name)
    undecided = max(float(side.best.mean - side.mean) for side in (measured, required))
    could_fail = harsh_p <= ALPHA or _is_plain_loss(measured.worst, required.best)
    is_open = could_fail or undecided > MAX_UNDECIDED_SHARE + TIE
    return Gap("errors", demand.name) if is_open else None


def _is_plain_loss(measured: TaskRates, required: TaskRates) -> bool:
    """Whether success is lower on these very tasks, by Cochran, Mantel and Haenszel's variance."""
    pooled = (measured.rates + required.rates) / 2
    variances = divide(4 * pooled * (1 - pooled), 2 * measured.episodes - 1, 0)
    error = np.sqrt((measured.shares**2 * variances).sum())
    return bool(required.mean - measured.mean > PLAIN_LOSS * error + TIE)


def _p_of_loss(measured: TaskRates, required: TaskRates, seed: int) -> float:
    differences = task_differences(measured, required)
    return float(sign_flip_p(differences, seed)[0]) / 2 if differences.sum() < -1e-9 else 1.0


def _on_suites(outcomes: Outcomes, suites: Sequence[str]) -> np.ndarray:
    by_suite = zip(outcomes.suites, np.moveaxis(outcomes.states[0], 2, 0), strict=True)
    return side_by_side(dict(by_suite), suites)


def _by_task(success: np.ndarray) -> np.ndarray:
    """From `[axis, level, suite, task, start]` to `[suite, task, episode]`."""
    moved = np.moveaxis(success, (2, 3), (0, 1))
    return moved.reshape(*moved.shape[:2], -1)
