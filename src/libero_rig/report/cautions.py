"""What a reader must know before trusting a report's numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from libero_rig._support.text import listing, printable
from libero_rig.faults import load_ladders
from libero_rig.outcomes import Outcomes, State
from libero_rig.report import words
from libero_rig.report.view import View
from libero_rig.report.words import counted
from libero_rig.suites import DIRECTIONS, KNOWN_SUITES, SUITES


def cautions(outcomes: Outcomes, views: Sequence[View], left_out: Sequence[str] = ()) -> list[str]:
    """Return the cautions about these views, and about what the pooled rates leave out."""
    policies = {view.policy for view in views}
    notes = [
        f"{view.name} is incomplete: {words.tally(view.count)}."
        + " Missing episodes are in no rate." * bool(view.count.missing)
        for view in views
        if view.count.missing or view.count.errors
    ]
    if undecided := sum(view.count.errors + view.count.resampled for view in views):
        notes.append(
            f"Errors took away or may have changed the outcome of {counted(undecided, 'episode')}. "
            "Rates are given as bounds that count these both ways, and tests, rankings and "
            "verdicts claim only what holds either way."
        )
    notes += [note.text for note in outcomes.notes if policies.intersection(note.policies)]
    if left_out:
        notes.append(f"To stay balanced, pooled rates leave out {listing(left_out)}.")
    if privileged := [name for name in outcomes.privileged if name in policies]:
        notes.append(
            f"Privileged: {listing(privileged)} read the simulator's state and not only the "
            "cameras, so such rates say nothing of a vision policy."
        )
    notes += [
        f"{counted(source.flagged, 'failure')} in {source.path} came from a NaN action or a "
        "diverged simulation."
        for source in outcomes.sources
        if source.flagged and source.policy in policies
    ]
    notes += [
        f"{words.title(suite)} is not part of the benchmark. It is reported apart from the score."
        for suite in outcomes.suites[len(SUITES) :]
        if any(suite in view.suites for view in views)
    ]
    allowed = outcomes.budget_s.items()
    if any(seconds != KNOWN_SUITES[suite].time_limit_s for suite, seconds in allowed):
        budgets = listing([f"{seconds:g} s on {suite}" for suite, seconds in allowed])
        notes.append(f"The time allowed was not the benchmark's: {budgets}.")
    if outcomes.ladders.digest != load_ladders().digest:
        notes.append("The ladders are not the built-in ones, so levels mean other sizes.")
    if "native" in outcomes.terms.get("collider", {}).values():
        notes.append("The collider was MuJoCo 3.3's and not LIBERO's, so contacts differ.")
    notes += dict.fromkeys(note for view in views for note in _coverage(view))
    return [printable(note) for note in notes]


def _coverage(view: View) -> Iterator[str]:
    evidence = view.verdicts.evidence
    if not evidence.generalises:
        tasks = int(evidence.tasks.sum())
        yield (
            f"With only {counted(tasks, 'task')}, the verdicts and their intervals say nothing of "
            "other tasks."
            + " The other tables do allow for other tasks, so their intervals are wider."
            * (tasks > 1)
        )
    if view.rig:
        return
    lacking = []
    for axis in view.faults:
        kinds = len(view.outcomes.faults[axis].directions)
        for size in (size for sizes in view.faults[axis].values() for size in sizes):
            starts = np.flatnonzero((evidence.states[size.condition] >= State.ERROR).any((0, 1)))
            lacking.append(len(set(starts % len(DIRECTIONS) % kinds)) < kinds)
    if any(lacking):
        yield (
            "Some faults have run in only some of their directions. "
            f"It takes {len(DIRECTIONS)} initial states of a task to meet them all."
        )
