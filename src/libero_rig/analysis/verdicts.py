"""The one rule that says whether a policy holds at a size of a fault, breaks, or neither is known.

The terminal, the page, the tables, `tolerance` and `gate` all take their verdicts from here.
"""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np

from libero_rig._support.threshold import SHARE
from libero_rig.analysis.evidence import Evidence, gather
from libero_rig.analysis.harm import Harm, harms
from libero_rig.analysis.samples import OVER_TASKS, Estimate, TaskRates
from libero_rig.analysis.sizes import Size
from libero_rig.conditions import TOGETHER
from libero_rig.errors import InputError
from libero_rig.outcomes import Outcomes, State
from libero_rig.outcomes.states import as_success

HOLDS, BREAKS, UNKNOWN = "holds", "breaks", "not yet known"
# Below this nominal success there is too little left to lose, and the set-up is the likely cause.
MIN_NOMINAL = 0.2


def verdict_of(found: Estimate, needed: float | np.ndarray) -> np.ndarray:
    """Return `HOLDS` where an interval reaches no lower than is needed, and `BREAKS` below it."""
    return np.select([found.low >= needed, found.high < needed], [HOLDS, BREAKS], UNKNOWN)


def require_share(share: float) -> float:
    """Return the share of nominal success that must be kept, if a verdict can be about it."""
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(f"`share` can't be {share!r}. Give one between 0 and 1, such as {SHARE}.")
    return share


@dataclass(frozen=True)
class SizeVerdict(Size):
    """The verdict on one size of a fault, with the figures behind it."""

    policy: str
    suite: str | None
    rig: str | None
    verdict: str
    successes: int
    episodes: int
    tasks: int
    rate: Estimate
    # Success with no fault on the same starts, and the share of it that is kept.
    nominal: Estimate | None
    kept: Estimate | None


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What one policy's episodes show on the benchmark, on another suite, or on a rig."""

    evidence: Evidence = field(repr=False)
    share: float

    @cached_property
    def nominal(self) -> Estimate | None:
        """Success with no fault, if any such episode ran."""
        sample = TaskRates.from_episodes(as_success(self.evidence.nominal[None]))
        return self.evidence.rate(sample).known(0)

    def nominal_for(self, axis: str) -> Estimate | None:
        """Return success with no fault on the tasks that an axis ran on."""
        evidence = self.evidence
        own = evidence.faulty[[size.axis == axis for size in evidence.sizes]]
        sample = TaskRates.from_episodes(
            as_success(evidence.nominal * own.any((0, -1), keepdims=True))
        )
        return evidence.rate(sample).known(0)

    @property
    def nominal_counts(self) -> tuple[int, int]:
        """The successes and the episodes with no fault."""
        states = self.evidence.nominal
        return int((states == State.SUCCESS).sum()), int((states >= State.ERROR).sum())

    @property
    def is_miswired(self) -> bool:
        """Whether the policy fails even with no fault, so that no fault can be judged."""
        found, states = self.nominal, self.evidence.nominal
        only_fails = (states == State.FAILURE).any() and not np.isin(
            states, (State.SUCCESS, State.RESAMPLED_SUCCESS)
        ).any()
        return found is not None and bool(only_fails or found.most < MIN_NOMINAL)

    @cached_property
    def harmful(self) -> list[Harm]:
        """The faults that are shown to hurt, by their mean loss over all sizes, largest first."""
        if self.is_miswired:
            return []
        return sorted(harms(self.evidence), key=lambda harm: self._order[harm.axis])

    @cached_property
    def sizes(self) -> list[SizeVerdict]:
        """The verdict on each size that ran, with the faults that are shown to hurt first."""
        evidence, hurting = self.evidence, {harm.axis for harm in self.harmful}
        if not evidence.sizes:
            return []
        sample = TaskRates.from_episodes(as_success(evidence.faulty))
        rates, nominals = evidence.rate(sample), evidence.rate(evidence.paired[1])
        kept = evidence.kept(*evidence.paired)
        lacks_tasks = (evidence.faulty.any(-1) & ~evidence.paired[0].present).any(OVER_TASKS)
        found = []
        for i, verdict in enumerate(verdict_of(kept, self.share).tolist()):
            size = evidence.sizes[i]
            # Among dozens of sizes one will look broken by chance, so its fault must be harmful.
            is_unproven = size.axis not in hurting if verdict == BREAKS else lacks_tasks[i]
            if sample.tasks[i]:
                found.append(
                    SizeVerdict(
                        **vars(size),
                        policy=evidence.policy,
                        suite=evidence.suite,
                        rig=evidence.rig,
                        verdict=UNKNOWN if is_unproven or self.is_miswired else verdict,
                        successes=int((evidence.faulty[i] == State.SUCCESS).sum()),
                        episodes=int(sample.episodes[i].sum()),
                        tasks=int(sample.tasks[i]),
                        rate=rates[i],
                        nominal=nominals.known(i),
                        kept=kept.known(i),
                    )
                )
        return sorted(
            found, key=lambda s: (s.axis != TOGETHER, s.axis not in hurting, self._order[s.axis])
        )

    @cached_property
    def _order(self) -> dict[str, tuple[float, str]]:
        faulty, nominal = self.evidence.paired
        losses = np.nan_to_num(nominal.mean - faulty.best.mean)
        axes = np.array([size.axis for size in self.evidence.sizes])
        means = {str(axis): float(losses[axes == axis].mean()) for axis in np.unique(axes)}
        return {a: (-np.inf if a == TOGETHER else -round(m, 9), a) for a, m in means.items()}


def judge(outcomes: Outcomes, share: float = SHARE) -> list[Verdicts]:
    """Judge each policy on each of its rigs, on the benchmark, and on each suite apart from it.

    A size holds if the policy is shown to keep `share` of its nominal success there.
    """
    require_share(share)
    return [Verdicts(e, share) for policy in outcomes.policies for e in gather(outcomes, policy)]
