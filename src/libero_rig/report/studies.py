"""What `audit` and `preflight` print."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import RenderableType

from libero_rig.analysis.phrases import with_interval
from libero_rig.report.advice import UNSEEN_CAUSES
from libero_rig.report.terminal import new_table, text_table
from libero_rig.studies.audits.results import PAPER_BLIND, Solvability, Trial, Visibility

if TYPE_CHECKING:
    from libero_rig.studies.preflight import Preflight

MAX_LISTED = 30


def solvability_summary(
    found: Solvability, verdicts: Mapping[Trial, str]
) -> Iterator[RenderableType]:
    """Yield how many of each axis's trials were solved, then the ones that were not."""
    counts = Counter((trial.axis, verdict) for trial, verdict in verdicts.items())
    yield text_table(
        ["Axis", "Solved by the witness", "Solved by a run", "Unproven"],
        (
            [axis, *(counts[axis, verdict] for verdict in ("witness", "run", "unproven"))]
            for axis in found.ladders
            if any(name == axis for name, _ in counts)
        ),
    )
    proven = {trial.cell for trial, verdict in verdicts.items() if verdict != "unproven"}
    unproven = defaultdict(list)
    for trial, verdict in verdicts.items():
        if verdict == "unproven":
            unproven[trial.cell].append(str(trial.direction))
    yield (
        "Each count is of a task, a level and a direction. Of the tasks at each axis and level, "
        f"{len(proven):,} of {len(proven | set(unproven)):,} are solved in some direction."
    )
    for (suite, task, axis, level), ways in list(unproven.items())[:MAX_LISTED]:
        yield f"Unproven: {suite} task {task}, {axis} level {level}, direction {', '.join(ways)}"
    if len(unproven) > MAX_LISTED:
        yield f"And {len(unproven) - MAX_LISTED:,} more; `csv` lists them all."


def visibility_summary(found: Visibility) -> Iterator[RenderableType]:
    """Yield how many of each axis's episodes begin with a goal out of sight."""
    levels = sorted({seen.level for seen in found.sightings} - {0})
    blind = Counter((loss.axis, loss.level) for loss in found.blind())
    lost = Counter(loss.axis for loss in found.losses)
    rows: list[list[str | int]] = []
    for axis, episodes in found.episodes.items():
        by_level = [blind[axis, level] for level in levels]
        rows.append([axis, episodes, lost[axis], sum(by_level), *by_level])
    yield text_table(["Axis", "Episodes", "Lost", "Blind", *(f"L{n}" for n in levels)], rows)
    yield (
        "Lost: the faulted camera no longer sees a goal object or region. Blind, also by level: "
        "the other camera doesn't see it either.\n"
        f"Blind episodes are scored all the same: {blind.total():,} of "
        f"{sum(found.episodes.values()):,}. The paper, with its own ladders and rule, counts "
        f"{PAPER_BLIND:,} of 40,000."
    )


def preflight_summary(result: "Preflight", guideline: float) -> Iterator[RenderableType]:
    """Yield each suite's success beside its published rate, then the likely causes of a gap."""
    table = new_table("Suite", "Step limit", "Successes", "Rate", "Published", "")
    for suite in result.suites:
        most = (suite.successes + suite.undecided) / suite.episodes
        table.add_row(
            suite.suite,
            str(suite.max_steps),
            f"{suite.successes} of {suite.episodes}",
            f"{suite.rate:.1%}" + f" to {most:.1%}" * bool(suite.undecided),
            "none" if suite.published is None else f"{suite.published:.1%}",
            "falls short" if suite.falls_short else "no gap shown",
        )
    yield table
    yield (
        f"Overall success is {with_interval(result.success)}, with its 95% interval. "
        f"The paper's guideline is {guideline:.0%}."
    )
    if late := sum(suite.late for suite in result.suites):
        yield f"{late} successes came after the benchmark's own, shorter time limit."
    fine, causes = [s.suite for s in result.suites if not s.falls_short], list(result.symptoms)
    if len(fine) == len(result.suites):
        return
    if fine:
        causes.append(
            f"It works on {', '.join(fine)}, so the other suites may need a checkpoint or action "
            "statistics of their own: give each a `server` SUITE=URL."
        )
    yield "\n- ".join(["Likely causes:", *(causes or UNSEEN_CAUSES)])
