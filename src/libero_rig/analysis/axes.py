"""Which faults hurt most, and whether the differences between them are real."""

import itertools
from dataclasses import dataclass

import numpy as np

from libero_rig.analysis.intervals import difference, rate
from libero_rig.analysis.panel import Panel
from libero_rig.analysis.permutation import (
    compact_letters,
    corrected_sign_flips,
    nearest_zero,
    paired_p,
    require_blocks,
    spread_p,
)
from libero_rig.analysis.samples import (
    ALPHA,
    DEFAULT,
    Estimate,
    Method,
    UnsupportedError,
    divide,
)
from libero_rig.errors import require_type


@dataclass(frozen=True)
class AxisRank:
    """One axis's success rate, and how much that is below nominal."""

    axis: str
    rate: Estimate
    # The nominal rate on the same tasks, less this rate.
    loss: Estimate | None


@dataclass(frozen=True)
class AxisSpread:
    """The result of testing whether the axes differ at all."""

    # The best axis's mean less the worst's.
    spread: float
    p: float
    blocks: int
    unit: str


@dataclass(frozen=True)
class AxisPair:
    """The mean difference in success between two axes, with its raw and its corrected p."""

    first: str
    second: str
    difference: float
    p: float
    p_adjusted: float


@dataclass(frozen=True)
class AxisGroups:
    """The result of testing every pair of axes."""

    pairs: list[AxisPair]
    # Axes that share a letter were not told apart. They are groups, not ranks.
    letters: dict[str, str]
    unit: str
    correction: str


@dataclass(frozen=True)
class ObservableGap:
    """Success under the faults that a camera shows, set against that under latent ones."""

    observable: Estimate
    latent: Estimate
    difference: Estimate
    p: float


def rank_axes(panel: Panel, method: Method = DEFAULT) -> list[AxisRank]:
    """Rank the axes, worst first. They are ordered by loss, since not all exist on all suites."""
    require_type(Panel, "what `balance` makes of it", panel=panel)
    sample = panel.rates("axis")
    rates, baseline = rate(sample, method), panel.baseline(sample)
    losses = difference(baseline, sample, method) if baseline else None
    ranks = [AxisRank(axis, rates[i], losses and losses[i]) for i, axis in enumerate(panel.axes)]
    return sorted(ranks, key=lambda rank: -rank.loss.value if rank.loss else rank.rate.most)


def axis_spread(panel: Panel, method: Method = DEFAULT) -> AxisSpread:
    """Test whether the axes differ, by shuffling their labels within each block."""
    rates, most, present, unit = _blocks(panel, method)
    # The range is the same under any one relabelling of all blocks, so few blocks show nothing.
    if len(panel.axes) ** (len(rates) - 1) * ALPHA < 1:
        raise UnsupportedError(f"it needs more {unit}s, and the data has {len(rates)}")
    most_if_open = None if panel.cells.doubt is None else most
    return AxisSpread(*spread_p(rates, present, method.seed, most_if_open), len(rates), unit)


def axis_groups(panel: Panel, method: Method = DEFAULT) -> AxisGroups:
    """Test which axes differ, by flipping the sign of each pair's difference in each block."""
    rates, most, present, unit = _blocks(panel, method)
    first, second = np.array(list(itertools.combinations(range(len(panel.axes)), 2))).T
    shared = present[:, first] & present[:, second]
    differences = nearest_zero(
        (rates[:, first] - most[:, second]) * shared, (most[:, first] - rates[:, second]) * shared
    )
    means = divide(differences.sum(0), shared.sum(0))
    p, adjusted, correction = corrected_sign_flips(differences, unit, method.seed)
    pairs = [
        AxisPair(panel.axes[a], panel.axes[b], *map(float, values))
        for a, b, *values in zip(first, second, means, p, adjusted, strict=True)
    ]
    separated = [(pair.first, pair.second) for pair in pairs if pair.p_adjusted <= ALPHA]
    worst_first = [rank.axis for rank in rank_axes(panel)]
    return AxisGroups(pairs, compact_letters(worst_first, separated), unit, correction)


def observable_gap(panel: Panel, method: Method = DEFAULT) -> ObservableGap:
    """Compare success under faults that a camera shows with that under latent ones, by task."""
    seen = panel.rates(axes=[axis for axis in panel.axes if panel.faults[axis].observable])
    unseen = panel.rates(axes=[axis for axis in panel.axes if not panel.faults[axis].observable])
    both = seen.present & unseen.present
    if not both.any():
        raise UnsupportedError("it needs an observable axis and a latent one")
    require_blocks(int(both.sum()), "task")
    seen, unseen = (
        s.mapped(lambda rates: rates * both, 1.0 * both, s.episodes * both) for s in (seen, unseen)
    )
    return ObservableGap(
        observable=rate(seen, method),
        latent=rate(unseen, method),
        difference=difference(seen, unseen, method),
        p=float(paired_p(seen, unseen, method.seed)),
    )


def _blocks(panel: Panel, method: Method) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """The least and the most rates and their presence by `[block, axis]`, and what a block is."""
    if len(panel.axes) < 2:
        raise UnsupportedError("it needs two axes at the same levels and on the same tasks")
    if method.blocks == "policy-suite" and len(panel.policies) > 1:
        sample, unit = panel.rates("policy", "axis"), "policy-suite block"
        tasks = sample.present.sum(-1).swapaxes(0, 1)
        arrays = [divide(s.rates.sum(-1).swapaxes(0, 1), tasks, 0) for s in (sample, sample.best)]
        arrays.append(tasks > 0)
    else:
        sample, unit = panel.rates("axis"), "task"
        arrays = [sample.rates, sample.best.rates, sample.present]
    least, most, present = (array.reshape(len(panel.axes), -1).T for array in arrays)
    used = present.any(1)
    return least[used], most[used], present[used], unit
