"""Reads a run folder's outcomes, what it still lacks, and where it came from."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from libero_rig.analysis.outcomes import Tally
from libero_rig.report.terms import Terms
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import short_digest
from libero_rig.suites import TASKS
from libero_rig.text import one_line

CAUSES_SHOWN = 5


@dataclasses.dataclass
class Incidents:
    """Counts by cause."""

    errors: Counter[str] = dataclasses.field(default_factory=Counter)
    # Failures that came at once, from a NaN action or a diverged simulation.
    flagged: Counter[str] = dataclasses.field(default_factory=Counter)


def add_run(folder: RunFolder, tally: Tally, terms: Terms) -> Incidents:
    run, manifest, incidents = folder.provenance, folder.manifest, Incidents()
    suites: dict[str, None] = {}
    for selection in {repr(s.selection): s.selection for s in folder.sessions()}.values():
        if selection:
            starts = [selection.starts_of(task) for task in TASKS]
            for key in manifest.keys(dataclasses.replace(selection, starts=1)):
                tally.plan(run.policy, key[:4], starts[key.task])
                suites[key.suite] = None
    stated = {
        "ladders_digest": terms.know(manifest.ladders),
        "manifest_version": run.manifest_version,
        "policy_digest": short_digest(run.identity),
        "renderer": run.renderer,
        "privileged": run.privileged,
    }
    for suite in suites or run.budget_s:
        budget = {"budget_s": run.budget_s.get(suite)}
        terms.declare(str(folder.path), run.policy, suite, stated | budget)
    tally.add(_episodes(folder, incidents))
    return incidents


def _episodes(folder: RunFolder, incidents: Incidents) -> Iterator[tuple]:
    policy = folder.provenance.policy
    for suite, task, axis, level, start, outcome, flag, cause in folder.outcomes():
        if outcome == "error":
            incidents.errors[one_line(str(cause), 200)] += 1
        elif flag:
            incidents.flagged[one_line(str(flag))] += 1
        yield policy, suite, task, axis, level, start, outcome


def provenance(folder: RunFolder, incidents: Incidents) -> dict[str, str]:
    """Servers' addresses and the policy's arguments are left out: a page gets passed around."""
    run = folder.provenance
    starts = [datetime.fromtimestamp(s.started_at, UTC) for s in folder.sessions()]
    facts = {
        "Policy": f"{run.policy}, digest {short_digest(run.identity)}",
        "Manifest": f"version {run.manifest_version}, SHA-256 {run.manifest_digest}",
        "Budget": ", ".join(f"{suite} {seconds:g} s" for suite, seconds in run.budget_s.items()),
        "Settings": _pairs({k: v for k, v in run.settings.items() if v is not None}),
        "Started": f"{starts[0]:%Y-%m-%d %H:%M} UTC" if starts else "",
        "Platform": "; ".join(map(_pairs, folder.platforms().values())),
        "Errors": _causes(incidents.errors),
        "Flagged failures": _causes(incidents.flagged),
    }
    return {name: text for name, text in facts.items() if text}


def _pairs(values: dict) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _causes(counts: Counter[str]) -> str:
    return "; ".join(f"{count:,} × {cause}" for cause, count in counts.most_common(CAUSES_SHOWN))
