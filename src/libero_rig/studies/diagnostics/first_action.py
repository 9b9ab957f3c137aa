"""Does a policy read its state? Ask it twice with the same images, once with the state corrupted.

A policy that samples its actions answers differently anyway, so it is also asked twice with
nothing changed.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats

from libero_rig.analysis import Estimate
from libero_rig.conditions import Condition
from libero_rig.errors import RigError
from libero_rig.execution.runner import Runner
from libero_rig.faults.control import ProprioNoise
from libero_rig.studies.diagnostics.diagnosis import Diagnosis
from libero_rig.studies.diagnostics.subject import Subject
from libero_rig.suites import NOMINAL

SIGNIFICANCE = 0.01
# With fewer, no outcome of the signed-rank test is significant.
MIN_EPISODES = 7
# Changes below this are rounding.
ROUNDING = 1e-9

Dependence = Literal["reads", "ignores", "not_shown"]


@dataclass(frozen=True)
class FirstActionDiagnosis(Diagnosis):
    """How far a policy's first action moves when the arm's reported pose is corrupted."""

    verdict: Dependence
    # Of the signed-rank test, where the policy is random and there are starts enough for it.
    p: float | None
    # The mean norm of the change at each level. Level 0 asks again with nothing changed.
    changes: dict[int, Estimate]
    # Of the first action's six motion values.
    mean_norm: float
    starts: int

    @property
    def findings(self) -> dict[str, Any]:
        """The verdict, its p, and whether the policy samples its actions."""
        return {"verdict": self.verdict, "p": self.p, "is_random": self.changes[0].value > 0}


def diagnose_first_action(subject: Subject, runner: Runner) -> FirstActionDiagnosis:
    """Find out whether the policy's first action depends on the arm's reported pose."""
    actions = _first_actions(subject, runner)
    # Column 0 is the repeat, and the others are the levels.
    changes = np.linalg.norm(actions[:, 1:] - actions[:, :1], axis=2)
    changes[changes < ROUNDING] = 0.0
    # The harshest level alone decides, so that several tests don't add up to a false alarm.
    verdict, p = judge_dependence(changes[:, 0], changes[:, -1])
    return FirstActionDiagnosis(
        runner.policy.spec.name,
        subject.plan.manifest.ladders,
        verdict,
        p,
        changes=dict(zip([0, *subject.levels], map(_mean, changes.T), strict=True)),
        mean_norm=float(np.linalg.norm(actions[:, 0], axis=1).mean()),
        starts=len(actions),
    )


def judge_dependence(
    repeated: np.ndarray, corrupted: np.ndarray
) -> tuple[Dependence, float | None]:
    """Return the verdict and its p, from the changes on asking again and on corrupting."""
    if not repeated.any():
        return ("reads" if corrupted.any() else "ignores"), None
    if len(repeated) < MIN_EPISODES:
        return "not_shown", None
    # If the state is ignored, either change is as likely to be the larger.
    differences = (corrupted - repeated)[corrupted != repeated]
    if not len(differences):
        return "not_shown", 1.0
    p = float(stats.wilcoxon(differences, alternative="greater").pvalue)
    return ("reads" if p < SIGNIFICANCE else "not_shown"), p


def _first_actions(subject: Subject, runner: Runner) -> np.ndarray:
    """Return each start's actions for the clean state, the clean state again, and each level."""
    starts = subject.keys(runner, NOMINAL)
    conditions = [Condition()] * 2 + [Condition(ProprioNoise.axis, n) for n in subject.levels]
    # A fresh order at each start, so that a server which drifts favours no condition.
    shuffle = np.random.default_rng(0).permutation
    places = [(row, int(c)) for row in range(len(starts)) for c in shuffle(len(conditions))]
    asked = [(starts[row].under(conditions[column]), column) for row, column in places]
    actions = np.empty((len(starts), len(conditions), 6))
    for place, chunk in zip(places, runner.first_chunks(asked, "Queries"), strict=True):
        actions[place] = chunk[0, :6]
    if not np.isfinite(actions).all():
        raise RigError(
            "The policy's first action isn't finite. Look into it with `libero-rig check`."
        )
    return actions


def _mean(values: np.ndarray) -> Estimate:
    mean = float(values.mean())
    reach = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else 0
    return Estimate(mean, max(mean - reach, 0.0), mean + reach)
