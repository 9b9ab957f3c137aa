"""The report as a terminal shows it."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from libero_rig.analysis import Outcomes, Rate, Tolerance, condition_rates, counts, tolerances
from libero_rig.analysis.findings import Count
from libero_rig.analysis.tolerance import passes
from libero_rig.faults import FAULTS, Ladders
from libero_rig.report import words


def profile_table(outcomes: Outcomes, ladders: Ladders | None = None) -> RenderableType:
    """Each policy's success by axis and level, and what it tolerates: what a run ends on."""
    conditions = condition_rates(outcomes)
    limits = tolerances(conditions, ladders)
    return Group(*(part for c in counts(outcomes) for part in profile(c, conditions, limits)))


def profile(
    count: Count, conditions: Sequence[Rate], limits: Sequence[Tolerance], mark: str = ""
) -> Iterator[RenderableType]:
    rows = {(row.axis, row.level): row for row in conditions if row.policy == count.policy}
    nominal = next((row for row in rows.values() if not row.level), None)
    yield Text.assemble((words.printable(count.policy), "bold"), f"{mark}: {words.tally(count)}")
    if nominal:
        yield Text(f"Nominal success: {words.with_interval(nominal)}, with its 95% interval")
    levels = sorted({level for _, level in rows if level})
    if not levels:
        return
    criterion = "relative" if nominal and nominal.rate else "absolute"
    table = Table("Success, %", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for level in levels:
        table.add_column(f"L{level}", justify="right")
    table.add_column("Tolerates")
    own = [t for t in limits if (t.policy, t.criterion) == (count.policy, criterion)]
    for axis in dict.fromkeys(str(axis) for axis, level in rows if level):
        cells = (_cell(rows.get((axis, level)), criterion) for level in levels)
        name = axis if FAULTS[axis].scored else f"{axis} (not scored)"
        table.add_row(Text(name), *cells, Text(words.tolerated(own, axis)))
    yield table
    yield Text(f"Tolerates: keeps {words.CRITERIA[criterion]}.", "dim")
    if any(row.partial for row in rows.values()):
        yield Text("* From only some of the tasks.", "dim")


def _cell(row: Rate | None, criterion: str) -> Text:
    if row is None:
        return Text("·", "dim")
    return Text(
        "*" * row.partial + words.percent(row.rate), "" if passes(row, criterion) else "bold red"
    )
