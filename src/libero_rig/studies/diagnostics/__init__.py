"""Experiments on what a policy depends on."""

from libero_rig.errors import require_name
from libero_rig.execution.runner import opened
from libero_rig.studies.diagnostics.control_rate import diagnose_control_rate
from libero_rig.studies.diagnostics.diagnosis import Diagnosis
from libero_rig.studies.diagnostics.first_action import diagnose_first_action
from libero_rig.studies.diagnostics.subject import Subject
from libero_rig.studies.diagnostics.unscored import diagnose_controller_noise, diagnose_latency
from libero_rig.suites import NOMINAL

__all__ = ["DIAGNOSTICS", "Diagnosis", "Subject", "diagnose"]

DIAGNOSTICS = {
    "control-rate": diagnose_control_rate,
    "first-action": diagnose_first_action,
    "controller-noise": diagnose_controller_noise,
    "latency": diagnose_latency,
}


def diagnose(kind: str, subject: Subject) -> Diagnosis:
    """Run a diagnostic. If the subject's plan has a folder, the episodes are kept there."""
    study = DIAGNOSTICS[require_name("diagnostic", kind, DIAGNOSTICS)]
    with opened(subject.source, subject.plan) as runner:
        runner.policy.spec.require_suites({key.suite for key in subject.keys(runner, NOMINAL)})
        return study(subject, runner)
