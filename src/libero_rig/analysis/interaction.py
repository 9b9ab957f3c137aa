"""Several faults together, set against the nominal rig and against each fault alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from libero_rig.analysis.intervals import difference, rate
from libero_rig.analysis.samples import DEFAULT, Estimate, Method, TaskRates, divide


@dataclass(frozen=True)
class Effect:
    rate: Estimate
    against_nominal: Estimate


@dataclass(frozen=True)
class Combination:
    # How many starts were scored in every condition; nothing else is counted.
    episodes: int
    nominal: Estimate
    together: Effect
    alone: dict[str, Effect]
    # Success if each fault kept its own share of each task's nominal success, whatever the others.
    independent: float | None
    # `together` less that. It is negative where the faults are worse together.
    interaction: Estimate | None


def combination(
    nominal: np.ndarray,
    together: np.ndarray,
    alone: Mapping[str, np.ndarray],
    method: Method = DEFAULT,
) -> Combination:
    """Each array holds 1, 0 or NaN (not scored), by `[task, start]` or `[suite, task, start]`."""
    success = np.array([nominal, together, *alone.values()], float)
    success[:, np.isnan(success).any(0)] = np.nan
    base, joint, *singles = map(TaskRates.from_episodes, success)

    def effect(sample: TaskRates) -> Effect:
        return Effect(rate(sample, method), difference(sample, base, method))

    independent = interaction = None
    if len(singles) > 1:
        # By task, or faults that each hurt the same weak tasks would seem to help one another.
        kept = np.prod([divide(single.rates, base.rates, 0) for single in singles], axis=0)
        expected = TaskRates(np.minimum(base.rates * kept, 1), base.weights, base.episodes)
        independent, interaction = float(expected.mean), difference(joint, expected, method)
    return Combination(
        episodes=int(base.episodes.sum()),
        nominal=rate(base, method),
        together=effect(joint),
        alone={name: effect(single) for name, single in zip(alone, singles, strict=True)},
        independent=independent,
        interaction=interaction,
    )
