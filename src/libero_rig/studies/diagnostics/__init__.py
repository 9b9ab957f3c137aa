"""Studies that explain a policy's failures; see docs/diagnostics.md."""

from collections.abc import Callable
from dataclasses import replace

from libero_rig.errors import require_name
from libero_rig.studies.diagnostics.control_rate import diagnose_control_rate
from libero_rig.studies.diagnostics.diagnosis import Diagnosis
from libero_rig.studies.diagnostics.first_action import diagnose_first_action
from libero_rig.studies.diagnostics.subject import Subject
from libero_rig.studies.diagnostics.unscored import diagnose_controller_noise, diagnose_latency

__all__ = ["DIAGNOSTICS", "Diagnosis", "Subject", "diagnose"]

DIAGNOSTICS: dict[str, Callable[[Subject], Diagnosis]] = {
    "control-rate": diagnose_control_rate,
    "first-action": diagnose_first_action,
    "controller-noise": diagnose_controller_noise,
    "latency": diagnose_latency,
}


def diagnose(kind: str, subject: Subject) -> Diagnosis:
    """Run a diagnostic. With a folder, its episodes are kept there and its result is saved."""
    study = DIAGNOSTICS[require_name("diagnostic", kind, DIAGNOSTICS)]
    with subject.source.started() as source:
        subject = replace(subject, source=source)
        source.traits().require_suites(subject.suites)
        # With no episodes this only makes the folder, or refuses another policy's.
        subject.run([])
        diagnosis = study(subject)
    if subject.folder:
        diagnosis.save(subject.folder / kind)
    return diagnosis
