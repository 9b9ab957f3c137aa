"""What `gate` prints."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from libero_rig._support.text import listing
from libero_rig.analysis.forecast import forecast
from libero_rig.analysis.gate import Gap
from libero_rig.analysis.phrases import percentage, points, with_interval
from libero_rig.analysis.verdicts import UNKNOWN, Verdicts
from libero_rig.report import headline, words
from libero_rig.report.advice import Advice
from libero_rig.report.terminal import STYLES, Unwrapped, new_table
from libero_rig.report.view import View
from libero_rig.studies.gate import GateResult

_RESUME = "Repeat the `libero-rig run` command"
_GAPS = {
    "unfinished": "{name} lacks {0:,} of its episodes. " + _RESUME + ", or merge its shards.",
    "only earlier": "Only the earlier run has {name} level {0} on {1} task {2}. Run the same "
    "filters, or narrow the gate with `suite`, `task`, `axis` or `level`.",
    "no nominal": "Some tasks of {name} have no nominal episodes. Run them with `axis=nominal`.",
    "never ran": "{name} never ran at {0}. {1}",
    "never succeeds": "The policy hardly ever or never succeeds at {name}. Check the wiring with "
    "`libero-rig check`.",
    UNKNOWN: "Whether it holds under {name} is not yet known. Run more starts or tasks.",
    "fell on few tasks": "{name} fell by more than chance, but on too few tasks for the test. See "
    "which with `libero-rig report`, or run more suites.",
    "errors": "Errors leave {name} undecided. " + _RESUME + " once their cause is mended, with a "
    "new `out` if episodes were resampled.",
}


def gap_text(gap: Gap) -> str:
    """Say why a check can't pass, and what would settle it."""
    return _GAPS[gap.kind].format(*gap.facts, name=gap.name)


def gate_summary(result: GateResult, gaps: Sequence[str]) -> Iterator[RenderableType]:
    """Yield the checks, the verdicts, the evidence that they lack, and the decision."""
    if result.checks:
        table = new_table("Check", "Success", "Required", "Points (95% interval)", "Corrected")
        for check in result.checks:
            rates = (
                percentage(found.value, found.bounds) for found in (check.rate, check.required)
            )
            cells = *rates, points(check.change), words.p_value(check.p)
            table.add_row(Text(check.name), *cells, style="bold red" if check.failed else "")
        yield table
    if result.verdicts:
        yield from _sizes(result, result.verdicts)
    yield from (Text(gap, "yellow") for gap in gaps)
    decision = "Undecided." if gaps else "No regression is shown."
    yield Text(
        f"Regression: {listing(result.regressions)}." if result.regressions else decision, "bold"
    )


def _sizes(result: GateResult, verdicts: Verdicts) -> Iterator[RenderableType]:
    table = new_table("Size", "Successes", "Share kept (95% interval)", "Verdict")
    for size in result.sizes:
        table.add_row(
            Text(f"{size.axis} at {size.size}"),
            f"{size.successes:,} of {size.episodes:,}",
            with_interval(size.kept) if size.kept else "",
            Text(size.verdict, STYLES.get(size.verdict, "")),
        )
    yield table
    yield Text(headline.rule(verdicts.share), "dim")
    run = forecast(verdicts, result.outcomes.faults, result.sizes).overall
    open_ = sum(size.verdict == UNKNOWN for size in result.sizes)
    if run and not result.regressions:
        advice = Advice(View(result.outcomes, verdicts, ""))
        yield Text(advice.offer(run, open_))
        yield Unwrapped(advice.command(run))
