"""Two faults that run like any other, and never enter the score."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from libero_rig.analysis import Estimate, difference
from libero_rig.execution.runner import Runner
from libero_rig.faults.control import ActuationLatency, ControllerNoise, ProprioNoise
from libero_rig.studies.diagnostics.diagnosis import Diagnosis
from libero_rig.studies.diagnostics.subject import RatesByLevel, Subject, by_level


@dataclass(frozen=True)
class SweepDiagnosis(Diagnosis):
    """A policy's success at each level of the axis under study, and of any set beside it."""

    success: dict[str, RatesByLevel]

    def change(self, axis: str, level: int) -> Estimate:
        """Return how much more the policy succeeds at this level than with no fault."""
        return difference(self.success[axis][level], self.success[axis][0])

    def first_harmful_level(self, axis: str) -> int | None:
        """Return the mildest level that is shown to cost success, as every harsher one is.

        Testing down from the harshest gives five levels no more false alarms than one.
        """
        levels = reversed(self.success[axis])
        return min(takewhile(lambda n: self.change(axis, n).high < 0, levels), default=None)

    @property
    def findings(self) -> dict[str, Any]:
        """The first harmful level of each axis."""
        return {"first_harmful_level": {a: self.first_harmful_level(a) for a in self.success}}


def diagnose_controller_noise(subject: Subject, runner: Runner) -> SweepDiagnosis:
    """Compare noise in the controller with the benchmark's, which only the policy is told."""
    return _sweep(subject, runner, ControllerNoise.axis, ProprioNoise.axis)


def diagnose_latency(subject: Subject, runner: Runner) -> SweepDiagnosis:
    """Find the least delay of the commands that costs the policy success."""
    return _sweep(subject, runner, ActuationLatency.axis)


def _sweep(subject: Subject, runner: Runner, *axes: str) -> SweepDiagnosis:
    keys = list(dict.fromkeys(key for axis in axes for key in subject.keys(runner, axis)))
    rows = runner.run_specs([runner.spec_for(key) for key in keys])
    success = {axis: by_level([r for r in rows if r.axis == axis or not r.level]) for axis in axes}
    return SweepDiagnosis(runner.policy.spec.name, subject.plan.manifest.ladders, success)
